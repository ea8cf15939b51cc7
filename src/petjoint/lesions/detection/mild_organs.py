"""Organs whose uptake is mild enough to be the background of lesions, as that of the liver is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import ndimage

from petjoint.lesions.detection.outlines import tight
from petjoint.model.patch import Patch, box_start

# In multiples of soft tissue: no organ that can hide a lesion is hotter than this.
MILD_UPTAKE = 7.0
# Between these volumes a mild region may be a liver, and beyond them it is the trunk.
_LEAST_LIVER_ML, LARGEST_LIVER_ML = 400, 5000
# The larger it is, the hotter it may be.
_LIVER_UPTAKE, _LIVER_UPTAKE_PER_L2 = 2.3, 0.9
# Large tumours are uneven, so a region whose upper half varies by less than this share may be hotter still.
_EVEN_SPREAD, _EVEN_LEEWAY = 0.08, 1.5
# An outline is judged whole, and then without its hottest part, which may be a lesion that joined it.
_TRIALS = 2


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
        rest = self.values.copy()
        for focus in foci:
            rest &= ~focus.within(self.box)
        return rest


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
    rest, uptakes = outline.rest, image[outline.box]
    if not rest.any():
        return None
    peak = np.unravel_index(np.where(rest, uptakes, -np.inf).argmax(), rest.shape)
    pieces = ndimage.label(rest & (uptakes >= (uptakes[peak] + np.median(uptakes[rest])) / 2))[0]
    part = pieces == pieces[peak]
    if 2 * np.count_nonzero(rest & ~ndimage.binary_dilation(part, iterations=2)) < outline.count:
        return None
    focus = tight(part, box_start(outline.box))
    return replace(
        outline, foci=(*outline.foci, replace(outline, box=focus.box, values=focus.values, foci=()))
    )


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
        found: dict[Outline, Outline] = {}
        trials = {each: each for each in waiting if each.is_mild}
        for _ in range(_TRIALS):
            found |= compress(trials.items(), are_organs(list(trials.values())))
            rest = (
                (each, _with_hottest_apart(trial, image))
                for each, trial in trials.items()
                if each not in found
            )
            trials = {each: trial for each, trial in rest if trial}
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
