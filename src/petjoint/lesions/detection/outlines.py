"""Drawing one lesion's outline in whole voxels."""

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.model.patch import Patch, box_around, box_start

# In FWHM: how far from an edge its rim is looked for.
_RIM_REACH = 0.96
# A rim fainter than this share of the lesion's median is its halo, and a smaller part than this is a speck.
_FAINTEST_RIM, _SPECK_SHARE = 0.25, 0.1
# In cubic FWHM: a smaller lesion has no room for a hot and a faint side.
_UNEVEN_VOLUME = 12.0


def tight(mask: np.ndarray, start: np.ndarray) -> Patch:
    """The mask in its smallest box, given where its array starts in the image."""
    box = box_around(mask)
    return Patch.at(start + box_start(box), mask[box].copy())


def _rim_excess(excess: np.ndarray, territory: np.ndarray, fwhm_vox: np.ndarray) -> np.ndarray:
    """The highest excess over the background near each voxel: what a blurred edge there falls from."""
    size = 2 * np.maximum(np.round(_RIM_REACH * fwhm_vox), 1).astype(int) + 1
    return np.maximum(ndimage.maximum_filter(excess * territory, size), 1e-6)


def trace(excess: np.ndarray, territory: np.ndarray, fwhm_vox: np.ndarray) -> np.ndarray:
    """The voxels above half of the local rim, with any cold core that they enclose."""
    rim = _rim_excess(excess, territory, fwhm_vox)
    mask = territory & (excess > 0.5 * rim)
    if np.count_nonzero(mask) > _UNEVEN_VOLUME * fwhm_vox.prod():
        # A faint stretch of rim beside a hot one is below half of that, but is still a ridge.
        mask |= territory & (excess > blur(excess, 0.5 * fwhm_vox) + 0.02 * rim)
    if mask.any():
        mask &= excess > _FAINTEST_RIM * np.median(excess[mask])
    return fill_core(mask)


def fill_core(mask: np.ndarray) -> np.ndarray:
    """Add the voxels that have the mask on most of their six sides, as a necrotic rim has wide gaps."""
    for least_sides in (4, 5):
        sides = np.zeros(mask.shape, np.uint8)
        for axis in range(3):
            sides += np.logical_or.accumulate(mask, axis)
            sides += np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        mask = sides >= least_sides
    return mask


def without_specks(mask: np.ndarray) -> np.ndarray:
    parts = ndimage.label(mask)[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return (sizes > _SPECK_SHARE * sizes.max())[parts]
