"""Drawing one lesion's outline in whole voxels."""

import numpy as np

from petjoint.kernels.blur import blurred
from petjoint.kernels.compiling import kernel
from petjoint.kernels.enclosure import blocked_directions
from petjoint.kernels.morphology import extents, highest_near, labelled
from petjoint.model.patch import Patch, box_around, box_between, box_start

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


@kernel
def above_half_height(
    excess: np.ndarray, ridge: np.ndarray, territory: np.ndarray, fwhm_vox: np.ndarray
) -> np.ndarray:
    """The voxels above half of the highest excess near them, from which a blurred edge there falls.

    `ridge` is how far each stands above its own blur.
    """
    reach_vox = np.array([max(round(_RIM_REACH * each), 1) for each in fwhm_vox])
    rim, mask = highest_near(excess * territory, reach_vox), np.empty_like(territory)
    for i in range(mask.size):
        mask.flat[i] = territory.flat[i] & (excess.flat[i] > 0.5 * rim.flat[i])
    if mask.sum() > _UNEVEN_VOLUME * fwhm_vox.prod():
        # A faint stretch of rim beside a hot one is below half of that, but is still a ridge.
        for i in range(mask.size):
            mask.flat[i] |= territory.flat[i] & (ridge.flat[i] > _RIDGE * rim.flat[i])
    return mask


@kernel
def fill_core(mask: np.ndarray) -> np.ndarray:
    """Add the voxels that have the mask in most directions, as a necrotic rim has wide gaps."""
    blocked, filled = blocked_directions(mask), mask.copy()
    if (blocked >= _CORE_DIRECTIONS).sum() > mask.sum():
        # So few directions can all chance on the bars of a cage, but not from the voxels around as well.
        around = blurred(blocked, np.ones(3), _CORE_BLUR_VOX)
        for i in range(mask.size):
            filled.flat[i] |= (blocked.flat[i] >= _CORE_DIRECTIONS) & (around.flat[i] > _CORE_DIRECTIONS - 1)
    return filled


def pieces_of(mask: np.ndarray, start: np.ndarray) -> list[Patch]:
    """The mask's connected parts but for specks, given where its array starts in the image."""
    labels, count = labelled(mask)
    boxes, sizes = extents(labels, count)
    return [
        Patch.at(start + box[:, 0], labels[box_between(*box.T)] == label)
        for label, box in enumerate(boxes, 1)
        if sizes[label - 1] > _SPECK_SHARE * sizes.max()
    ]
