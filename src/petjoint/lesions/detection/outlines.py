"""Drawing one lesion's outline in whole voxels."""

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.kernels.enclosure import blocked_directions
from petjoint.model.patch import Patch, box_around, box_start

# In FWHM: how far from an edge its rim is looked for.
_RIM_REACH = 1.0
# In cubic FWHM: a smaller lesion has no room for a hot and a faint side.
_UNEVEN_VOLUME = 12.0
# As shares of the rim, and of the largest piece.
_RIDGE, _SPECK_SHARE = 0.01, 0.1
# Of 26. So many are blocked in the mouth of a bowl, and far fewer inside a ring, such as a rib.
_CORE_DIRECTIONS, _CORE_BLUR_VOX = 16, 2.5


def tight(mask: np.ndarray, start: np.ndarray) -> Patch:
    """The mask in its smallest box, given where its array starts in the image."""
    box = box_around(mask)
    return Patch.at(start + box_start(box), mask[box].copy())


def above_half_height(
    excess: np.ndarray, ridge: np.ndarray, territory: np.ndarray, fwhm_vox: np.ndarray
) -> np.ndarray:
    """The voxels above half of the highest excess near them, from which a blurred edge there falls.

    `ridge` is how far each stands above its own blur.
    """
    size = 2 * np.maximum(np.round(_RIM_REACH * fwhm_vox), 1).astype(int) + 1
    rim = ndimage.maximum_filter(excess * territory, size)
    mask = territory & (excess > 0.5 * rim)
    if np.count_nonzero(mask) > _UNEVEN_VOLUME * fwhm_vox.prod():
        # A faint stretch of rim beside a hot one is below half of that, but is still a ridge.
        mask |= territory & (ridge > _RIDGE * rim)
    return mask


def fill_core(mask: np.ndarray) -> np.ndarray:
    """Add the voxels that have the mask in most directions, as a necrotic rim has wide gaps."""
    blocked = blocked_directions(np.ascontiguousarray(mask))
    filled = blocked >= _CORE_DIRECTIONS
    if np.count_nonzero(filled) == np.count_nonzero(mask):
        return mask
    # So few directions can all chance on the bars of a cage, but not from the voxels around as well.
    return mask | filled & (blur(blocked, (_CORE_BLUR_VOX,) * 3) > _CORE_DIRECTIONS - 1)


def pieces_of(mask: np.ndarray, start: np.ndarray) -> list[Patch]:
    """The mask's connected parts but for specks, given where its array starts in the image."""
    labels = ndimage.label(mask)[0]
    sizes = np.bincount(labels[mask])
    return [
        Patch.at(start + box_start(box), labels[box] == label)
        for label, box in enumerate(ndimage.find_objects(labels), 1)
        if sizes[label] > _SPECK_SHARE * sizes.max()
    ]
