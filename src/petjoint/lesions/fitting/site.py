"""Where each lesion lies, and which voxels are its to explain."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import distance_from, extents
from petjoint.kernels.threads import parallel_map
from petjoint.model.image import Box
from petjoint.model.patch import Patch, box_between, grow_box
from petjoint.model.psf import FWHM_PER_SIGMA

# Distances from the first outline, in FWHM: how far a lesion may grow and is fitted, and where its spill
# hides the background.
REACH, HIDDEN, _BOX = 1.1, 1.25, 1.3
# Voxels blur too, so those distances take the FWHM to be at least this.
_LEAST_FWHM_VOX = 2.0


@dataclass(frozen=True, eq=False)
class Site:
    """Arrays over a lesion's box.

    Attributes
    ----------
    outline, away
        The first outline, and the distance from it in FWHM.
    own
        The voxels that no other outline is nearer to.
    room, inner
        All that the lesion may fill, and the part of the box that holds it.
    layout
        For each axis, the box's length, and the inner one's start and stop in it.
    is_fixed
        Whether the outline is the lesion's surface, and only the uptake is fitted.
    """

    box: Box
    outline: np.ndarray
    away: np.ndarray
    own: np.ndarray
    room: np.ndarray
    inner: Box
    layout: np.ndarray
    is_fixed: bool

    def flat(self, image: np.ndarray) -> np.ndarray:
        """An image of the box as a flat one of the inner box."""
        return image[self.inner].flatten()

    def patch(self, inner_values: np.ndarray) -> Patch:
        """A flat image of the inner box, as a patch of the whole box."""
        values = np.zeros(self.outline.shape, inner_values.dtype)
        values[self.inner] = inner_values.reshape(values[self.inner].shape)
        return Patch(self.box, values)


def sites_of(
    outlines: list[Patch], fixed: Collection[Patch], sigma_vox: np.ndarray, shape: tuple[int, ...]
) -> list[Site]:
    fwhm_vox = np.maximum(sigma_vox * FWHM_PER_SIGMA, _LEAST_FWHM_VOX)
    margin, outlined, held = (_BOX * fwhm_vox).astype(int) + 1, np.zeros(shape, bool), set(fixed)
    for outline in outlines:
        outlined[outline.box] |= outline.values

    def site_of(outline: Patch) -> Site:
        box = grow_box(outline.box, margin, shape)
        mask = outline.within(box)
        away, own, room, layout = _surroundings(mask, outlined[box] & ~mask, margin, 1 / fwhm_vox)
        return Site(
            box, mask, away, own, room, box_between(layout[:, 1], layout[:, 2]), layout, outline in held
        )

    return parallel_map(site_of, outlines, lambda outline: outline.values.size)


@kernel
def _surroundings(
    mask: np.ndarray, others: np.ndarray, margin_vox: np.ndarray, fwhms_per_voxel: np.ndarray
) -> tuple[np.ndarray, ...]:
    away, own, room = distance_from(mask, margin_vox, fwhms_per_voxel), mask.copy(), mask.copy()
    for i, rival in enumerate(distance_from(others, margin_vox, fwhms_per_voxel).ravel()):
        own.flat[i] = (away.flat[i] < rival) | (rival == np.inf)
        room.flat[i] = own.flat[i] & (away.flat[i] < REACH)
    inner, layout = extents(room, np.int64(1))[0][0], np.empty((3, 3), np.int64)
    for axis in range(3):
        layout[axis, 0], layout[axis, 1], layout[axis, 2] = mask.shape[axis], inner[axis, 0], inner[axis, 1]
    return away, own, room, layout
