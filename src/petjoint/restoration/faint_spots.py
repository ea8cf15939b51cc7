"""Putting back what denoising took that was not noise.

A spot too faint for any one patch to stand out is averaged away with the background around it. It is
then a blob in what was removed, and that has no edges or slopes among which to hide.
"""

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import voxelwise
from petjoint.restoration.noise import Noise

# A blob comes back in part from the first of these standard deviations, and whole from the second.
_DOUBTFUL, _CERTAIN = 3.0, 4.0
# Its significant core stands for a spot this many times as large.
_SPOT_PER_CORE = 12.0
# The blur that finds a spot also lowers it, by about this factor.
_LOWERED = 1.25


def with_faint_spots(
    stabilised: np.ndarray, denoised: np.ndarray, noise: Noise, sigma_vox: np.ndarray
) -> np.ndarray:
    """Both images are in the stabilised domain. Spots are sought at the scale of `sigma_vox`."""
    removed = blur(voxelwise(np.subtract, stabilised, denoised), sigma_vox)
    per_sd = np.float32(noise.variance_after_blur(sigma_vox) ** -0.5)

    def certainty(blob: np.ndarray, local_sd: np.ndarray) -> np.ndarray:
        return np.clip((np.abs(blob) * per_sd / local_sd - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL), 0, 1)

    cores = blur(voxelwise(certainty, removed, noise.local_sd), sigma_vox)
    return voxelwise(
        lambda image, blob, core: image + _LOWERED * blob * np.minimum(_SPOT_PER_CORE * core, 1),
        denoised,
        removed,
        cores,
        out=cores,
    )
