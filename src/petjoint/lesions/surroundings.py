"""What lies around a lesion, and what would lie in its place without it."""

import numpy as np

from petjoint.kernels.blur import blurred
from petjoint.kernels.compiling import kernel
from petjoint.kernels.picking import picked, ranked

# In PSF widths: a coarse average reaches a lesion's middle, and a finer one takes over near known voxels.
_SCALES, _LEAST_SIGMA_VOX = (2.5, 1.0), 0.8
# Where known voxels weigh less than this, the coarser guess stands.
_FAINT_WEIGHT = np.float32(0.003)


@kernel
def continue_inwards(image: np.ndarray, known: np.ndarray, sigma_vox: np.ndarray) -> np.ndarray:
    """Give each voxel the uptake of the nearest known ones, so that an organ's edge carries on."""
    given, filled, weights, weighted = picked(image, known), image.copy(), image.copy(), image.copy()
    filled[:] = ranked(given, 0.5) if given.size else ranked(filled.ravel(), 0.0)
    for i in range(image.size):
        weights.flat[i], weighted.flat[i] = known.flat[i], image.flat[i] * known.flat[i]
    sigma_vox = np.maximum(sigma_vox, _LEAST_SIGMA_VOX)
    for scale in _SCALES:
        sums, totals = blurred(weighted, sigma_vox, scale), blurred(weights, sigma_vox, scale)
        for i in range(image.size):
            filled.flat[i] = (sums.flat[i] + _FAINT_WEIGHT * filled.flat[i]) / (
                totals.flat[i] + _FAINT_WEIGHT
            )
    return filled
