"""Organs whose uptake is mild enough to be the background of lesions, as that of the liver is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import distance_from, flood, voxels_of
from petjoint.kernels.picking import picked, ranked
from petjoint.lesions.detection.outlines import tight
from petjoint.model.patch import Patch, box_start, union_in

# In multiples of soft tissue: no organ that can hide a lesion is hotter than this.
MILD_UPTAKE = 7.0
# Between these volumes a mild region may be a liver, and beyond them it is the trunk.
_LEAST_LIVER_ML, LARGEST_LIVER_ML = 400, 5000
# The larger it is, the hotter it may be.
_LIVER_UPTAKE, _LIVER_UPTAKE_PER_L2 = 2.3, 0.9
# Large tumours are uneven, so a region whose upper half varies by less than this share may be hotter still.
_EVEN_SPREAD, _EVEN_LEEWAY = 0.08, 1.5
_FLANK_VOX = 2


@dataclass(frozen=True, eq=False)
class Outline(Patch):
    """A mask, with what is needed to tell whether it is a lesion or an organ with lesions in it.

    Attributes
    ----------
    contrast
        That of its edge. Where outlines overlap, the highest takes the voxel.
    mean
        Its uptake, in multiples of soft tissue.
    is_mild, may_be_liver
        Whether its uptake is low enough for an organ that can hide a lesion, and its size also a liver's.
    foci
        The lesions that it holds if it is an organ.
    """

    contrast: float = 0.0
    mean: float = 0.0
    is_mild: bool = False
    may_be_liver: bool = False
    foci: tuple["Outline", ...] = ()

    @property
    def rest(self) -> np.ndarray:
        """The mask without its foci. Those that fill most of it are it again, and their own foci count."""
        foci = self.foci
        while 2 * sum(focus.count for focus in foci) > self.count:
            largest = max(foci, key=lambda focus: focus.count)
            foci = (*(focus for focus in foci if focus is not largest), *largest.foci)
        return ~union_in(self.box, foci) & self.values


def is_even(uptakes: np.ndarray) -> bool:
    """Its edge and a few foci aside."""
    lower, upper = np.quantile(uptakes, [0.55, 0.85])
    return bool(upper < (1 + _EVEN_SPREAD) * lower)


def is_like_a_liver(mean: float, volume_ml: float, *, is_even: bool) -> bool:
    """`mean` is the region's uptake, in multiples of soft tissue."""
    if volume_ml < _LEAST_LIVER_ML or mean > MILD_UPTAKE:
        return False
    return bool(
        mean < _LIVER_UPTAKE + _LIVER_UPTAKE_PER_L2 * (volume_ml / 1000) ** 2 + _EVEN_LEEWAY * is_even
    )


def _with_hottest_apart(outline: Outline, image: np.ndarray) -> Outline | None:
    """The outline with its hottest part as one more focus, unless that is all that there is to it."""
    part, left = _hottest_part(outline.rest.copy(), image[outline.box].copy())
    if 2 * left < outline.count or not left:
        return None
    focus = tight(part, box_start(outline.box))
    return replace(
        outline, foci=(*outline.foci, replace(outline, box=focus.box, values=focus.values, foci=()))
    )


@kernel
def _hottest_part(mask: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, int]:
    """The peak, down to halfway to the median, and how many of the mask's voxels lie clear of that."""
    uptakes, above, part = picked(image, mask), mask.copy(), np.zeros_like(mask)
    if not uptakes.size:
        return part, 0
    voxels, top = voxels_of(mask), uptakes.argmax()
    peak = np.int64(voxels[top, 0]), np.int64(voxels[top, 1]), np.int64(voxels[top, 2])
    level = (image[peak] + ranked(uptakes, 0.5)) / 2
    for i in range(mask.size):
        above.flat[i] &= image.flat[i] >= level
    for x, y, z in flood(above, peak, voxels):
        part[x, y, z] = True
    away = picked(distance_from(part, np.full(3, _FLANK_VOX), np.ones(3)), mask)
    return part, (away > _FLANK_VOX).sum()


def _by_size(outlines: Sequence[Outline]) -> list[bool]:
    return [outline.may_be_liver for outline in outlines]


def without_organs(
    outlines: Sequence[Patch],
    image: np.ndarray,
    are_organs: Callable[[Sequence[Outline]], Sequence[bool]] = _by_size,
) -> tuple[list[Patch], list[Outline]]:
    """The lesions, of which no two overlap, and the mild organs. The foci in those take their place.

    Such an organ is not fitted, but is the background of its foci.
    """
    waiting = [each if isinstance(each, Outline) else Outline(each.box, each.values) for each in outlines]
    lesions: list[Outline] = []
    organs: list[Outline] = []
    while waiting:
        mild = [each for each in waiting if each.is_mild]
        found = {each: each for each in compress(mild, are_organs(mild))}
        # The hottest part of the others may be a lesion that has joined an organ.
        peeled = {
            each: rest for each in mild if each not in found and (rest := _with_hottest_apart(each, image))
        }
        found |= compress(peeled.items(), are_organs(list(peeled.values())))
        lesions += [each for each in waiting if each not in found]
        organs += found.values()
        waiting = [focus for organ in found.values() for focus in organ.foci]
    # An outline that loses most of itself was part of the other.
    taken, kept = np.zeros(image.shape, bool), list[Patch]()
    for outline in sorted(lesions, key=lambda outline: -outline.contrast):
        free = replace(outline, values=outline.values & ~taken[outline.box])
        if 2 * free.count > outline.count:
            taken[free.box] |= free.values
            kept.append(free)
    return kept, organs
