"""Where each lesion lies, and which voxels are its to explain."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petjoint.kernels.threads import parallel_map
from petjoint.lesions.surroundings import distance_from
from petjoint.model.image import Box
from petjoint.model.patch import Patch, box_around, grow_box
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
    is_fixed
        Whether the outline is the lesion's surface, and only the uptake is fitted.
    """

    box: Box
    outline: np.ndarray
    away: np.ndarray
    own: np.ndarray
    is_fixed: bool

    @cached_property
    def room(self) -> np.ndarray:
        """All that the lesion may fill."""
        return self.own & (self.away < REACH)

    @cached_property
    def inner(self) -> Box:
        """The part of the box that holds `room`."""
        return box_around(self.room)

    @cached_property
    def layout(self) -> np.ndarray:
        sides = zip(self.outline.shape, self.inner, strict=True)
        return np.array([(length, side.start, side.stop) for length, side in sides])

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
        away, others = distance_from(mask, 1 / fwhm_vox), outlined[box] & ~mask
        own = away < (distance_from(others, 1 / fwhm_vox) if others.any() else np.inf)
        return Site(box, mask, away, own, outline in held)

    return parallel_map(site_of, outlines, lambda outline: outline.values.size)
