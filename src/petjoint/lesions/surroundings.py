"""What lies around a lesion, and what would lie in its place without it."""

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur

# In PSF widths: a coarse average reaches a lesion's middle, and a finer one takes over near known voxels.
_SCALES, _LEAST_SIGMA_VOX = (2.5, 1.0), 0.8
# Where known voxels weigh less than this, the coarser guess stands.
_FAINT_WEIGHT = np.float32(0.003)


def distance_from(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """From each voxel to the nearest voxel of the mask, in the unit of `spacing`."""
    return ndimage.distance_transform_edt(~mask, spacing).astype(np.float32)


def continue_inwards(image: np.ndarray, known: np.ndarray, sigma_vox: np.ndarray) -> np.ndarray:
    """Give each voxel the uptake of the nearest known ones, so that an organ's edge carries on."""
    if not known.any():
        return np.full(image.shape, image.min())
    weighted = np.stack([image * known, known], dtype=np.float32)
    filled = np.float32(np.median(image[known]))
    for scale in _SCALES:
        sums, weights = blur(weighted, scale * np.maximum(sigma_vox, _LEAST_SIGMA_VOX))
        filled = (sums + _FAINT_WEIGHT * filled) / (weights + _FAINT_WEIGHT)
    return np.asarray(filled)
