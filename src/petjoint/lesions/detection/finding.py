"""Choosing among candidates that lie inside each other: a tumour with hot spots, or foci in an organ."""

from itertools import filterfalse

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import parallel_map
from petjoint.lesions.detection.candidates import Candidate, find_candidates
from petjoint.lesions.detection.mild_organs import (
    LARGEST_LIVER_ML,
    MILD_UPTAKE,
    Outline,
    is_even,
    is_like_a_liver,
)
from petjoint.lesions.detection.tracing import trace
from petjoint.model.patch import Patch, union_in
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# Voxels blur too, and an outline made of them can be no finer.
_LEAST_FWHM_VOXELS = 1.7
# In FWHM. It makes outlines independent of the voxel grid, and of how the scan was resampled.
_SMOOTHING = 0.37
# What has this many times the mean of a region around it is a lesion of its own. If such lesions fill this
# share of the region, it is only their cluster.
_MUCH_HOTTER, _CLUSTER_SHARE = 3.0, 0.2
# Anything smaller is all edge, and neither even nor uneven.
_LEAST_HOST_ML = 50
# So fine a FWHM means an animal, whose liver is as large a share of it as that of a person of this volume.
_ANIMAL_FWHM_MM, _PERSON_ML = 2.5, 30_000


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
        """It is one lesion with all that it holds, but for distinct foci and what is left outside it."""
        inner = [outline for own in parallel_map(outlines_of, candidate.inner) for outline in own]
        region, is_mild = candidate.mask, candidate.mean < MILD_UPTAKE
        volume_ml = scale * region.count * scene.voxel_ml
        even = is_mild and volume_ml > _LEAST_HOST_ML and is_even(image[region.box][region.values])
        may_be_liver = is_like_a_liver(candidate.mean, volume_ml, is_even=even)
        # A focus in even uptake is not one of a tumour's many hot spots.
        least_apart = 0 if even and not may_be_liver else _MUCH_HOTTER * candidate.mean
        apart = [each for each in inner if each.mean > least_apart]
        is_cluster = sum(each.count for each in apart) > _CLUSTER_SHARE * region.count
        if is_cluster or (is_mild and volume_ml > LARGEST_LIVER_ML):
            return inner
        rest = [each for each in inner if each.mean <= least_apart]
        outlines = []
        for mask in [region] if may_be_liver else trace(candidate, scene, image, fwhm_vox):
            values = mask.values & ~union_in(mask.box, apart)
            is_held = {each: 2 * mask.within(each.box)[each.values].sum() > each.count for each in rest}
            foci, rest = tuple(filter(is_held.get, rest)), list(filterfalse(is_held.get, rest))
            outlines.append(
                Outline(mask.box, values, candidate.contrast, candidate.mean, is_mild, may_be_liver, foci)
            )
        return apart + rest + [outline for outline in outlines if outline.count]

    found = parallel_map(
        outlines_of, find_candidates(scene, image, fwhm_vox), lambda each: each.mask.values.size
    )
    return [outline for own in found for outline in own]
