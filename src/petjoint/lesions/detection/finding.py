"""Choosing among candidates that lie inside each other: a tumour with hot spots, or foci in an organ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import parallel_map
from petjoint.lesions.detection.candidates import Candidate, find_candidates
from petjoint.lesions.detection.tracing import trace
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# Voxels blur too, and an outline made of them can be no finer.
_LEAST_FWHM_VOXELS = 1.7
# In FWHM. It makes outlines independent of the voxel grid, and of how the scan was resampled.
_SMOOTHING = 0.37
# What has this many times the contrast of a region around it is a lesion of its own. If such lesions fill
# this share of the region, it is only their cluster.
_SHARPER, _CLUSTER_SHARE = 1.2, 0.2
# In multiples of soft tissue: no organ that can hide a lesion is hotter than this.
_MILD_UPTAKE = 7.0
# The larger a region, the hotter it may be and still pass for a liver. Beyond the largest it is a trunk.
_LEAST_LIVER_ML, _LARGEST_LIVER_ML, _LIVER_UPTAKE, _LIVER_UPTAKE_PER_L2 = 400, 5000, 2.5, 1.1
# Large tumours are uneven, so a region whose upper half varies by less than this share may be hotter still.
_EVEN_SPREAD, _EVEN_LEEWAY = 0.08, 1.2
# So fine a FWHM means an animal, whose liver is as large a share of it as that of a person of this volume.
_ANIMAL_FWHM_MM, _PERSON_ML = 2.5, 30_000


@dataclass(frozen=True, eq=False)
class Outline(Patch):
    """A mask, with what is needed to tell whether it is a lesion or an organ with lesions in it.

    Attributes
    ----------
    is_mild, may_be_liver
        Whether its uptake is low enough for an organ that can hide a lesion, and its size also a liver's.
    foci
        The lesions that it holds if it is an organ.
    """

    contrast: float = 0.0
    is_mild: bool = False
    may_be_liver: bool = False
    foci: tuple["Outline", ...] = ()


def find_outlines(scene: Scene, denoised: np.ndarray, psf: Psf) -> list[Patch]:
    """An `Outline` for each lesion and for each organ that stands out. `without_organs` tells them apart."""
    fwhm_vox = (
        np.maximum(psf.fwhm_mm, _LEAST_FWHM_VOXELS * np.cbrt(scene.spacing_mm.prod())) / scene.spacing_mm
    )
    image = blur(denoised, _SMOOTHING * fwhm_vox)
    scale = 1.0
    if psf.mean_fwhm_mm < _ANIMAL_FWHM_MM:
        scale = _PERSON_ML / (np.count_nonzero(image > scene.air) * scene.voxel_ml)

    def outlines_of(candidate: Candidate) -> list[Outline]:
        """It is one lesion with all that it holds, but for what has a better edge or is left outside it."""
        inner = [outline for own in parallel_map(outlines_of, candidate.inner) for outline in own]
        sharper = [each for each in inner if each.contrast > _SHARPER * candidate.contrast]
        is_mild, volume_ml = candidate.mean < _MILD_UPTAKE, scale * candidate.volume_ml
        is_cluster = sum(map(_size, sharper)) > _CLUSTER_SHARE * _size(candidate.mask)
        if is_cluster or (is_mild and volume_ml > _LARGEST_LIVER_ML):
            return inner
        mildest = min(_LIVER_UPTAKE + _LIVER_UPTAKE_PER_L2 * (volume_ml / 1000) ** 2, _MILD_UPTAKE)
        may_be_liver = volume_ml > _LEAST_LIVER_ML and candidate.mean < mildest + _EVEN_LEEWAY * _is_even(
            candidate.mask, image
        )
        outlines, loose = [], [each for each in inner if each not in sharper]
        for mask in [candidate.mask] if may_be_liver else trace(candidate, scene, image, fwhm_vox):
            foci = tuple(
                each
                for each in loose
                if 2 * np.count_nonzero(mask.within(each.box) & each.values) > _size(each)
            )
            loose = [each for each in loose if each not in foci]
            outlines.append(Outline(mask.box, mask.values, candidate.contrast, is_mild, may_be_liver, foci))
        return sharper + loose + outlines

    found = parallel_map(outlines_of, find_candidates(scene, image, fwhm_vox), lambda each: each.volume_ml)
    return [outline for own in found for outline in own]


def may_be_liver(outlines: Sequence[Outline]) -> list[bool]:
    return [outline.may_be_liver for outline in outlines]


def without_organs(
    outlines: Sequence[Patch],
    shape: tuple[int, ...],
    are_organs: Callable[[Sequence[Outline]], Sequence[bool]] = may_be_liver,
) -> tuple[list[Patch], list[Outline]]:
    """The lesions, of which no two overlap, and the mild organs. The foci in those take their place.

    Such an organ is not fitted, but is the background of its foci.
    """
    waiting = [each if isinstance(each, Outline) else Outline(each.box, each.values) for each in outlines]
    lesions: list[Outline] = []
    organs: list[Outline] = []
    while waiting:
        mild = [each for each in waiting if each.is_mild]
        found = [each for each, is_organ in zip(mild, are_organs(mild), strict=True) if is_organ]
        lesions += [each for each in waiting if each not in found]
        organs += found
        waiting = [focus for organ in found for focus in organ.foci]
    # A voxel goes to the outline with the best edge. One that loses most of itself was part of the other.
    taken, kept = np.zeros(shape, bool), list[Patch]()
    for outline in sorted(lesions, key=lambda outline: -outline.contrast):
        free = replace(outline, values=outline.values & ~taken[outline.box])
        if 2 * _size(free) > _size(outline):
            taken[free.box] |= free.values
            kept.append(free)
    return kept, organs


def _is_even(mask: Patch, image: np.ndarray) -> bool:
    lower, upper = np.quantile(image[mask.box][mask.values], [0.55, 0.85])
    return bool(upper < (1 + _EVEN_SPREAD) * lower)


def _size(mask: Patch) -> int:
    return int(np.count_nonzero(mask.values))
