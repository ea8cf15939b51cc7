"""Dividing a fitted lesion at the border of a user's regions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from petjoint.lesions.estimates import Estimate
from petjoint.model.edits import IN_EXCLUDED, OUTSIDE
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start, union_in

CLIPPED = "crosses a region's border"


def clipped(
    lesion: Estimate,
    within: Sequence[Patch],
    exclude: Sequence[Patch],
    denoised: Image,
    corrected: np.ndarray,
    fwhm_mm: float,
) -> dict[str, Estimate]:
    """The lesion's parts by the reason to leave each out, which is empty for the part that counts."""
    if not within and not exclude:
        return {"": lesion}
    box, mask = lesion.mask.box, lesion.mask.values
    outside = ~union_in(box, within) if within else np.zeros(mask.shape, bool)
    struck = union_in(box, exclude)
    if (struck & mask).any():
        struck |= _halo(mask & ~struck, struck, denoised.data[box], denoised.spacing_mm / fwhm_mm)
    sides = {"": ~outside & ~struck, OUTSIDE: outside, IN_EXCLUDED: struck & ~outside}
    sides = {reason: side for reason, side in sides.items() if (side & mask).any()}
    if len(sides) == 1:
        return dict.fromkeys(sides, lesion)
    # The voxels that are only partly inside the lesion go with the nearest of its own.
    nearest = tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))
    return {reason: _part(lesion, side[nearest], corrected[box]) for reason, side in sides.items()}


def _halo(
    rest: np.ndarray, struck: np.ndarray, uptake: np.ndarray, fwhms_per_voxel: np.ndarray
) -> np.ndarray:
    """What an organ's blur puts just beyond its region: a thin layer with no summit of its own."""
    is_summit = uptake >= ndimage.maximum_filter(uptake, 3)
    is_far = ndimage.distance_transform_edt(~struck, fwhms_per_voxel) > 1
    layers = ndimage.label(rest)[0]
    return rest & ~np.isin(layers, layers[is_summit | is_far])


def _part(lesion: Estimate, side: np.ndarray, uptake: np.ndarray) -> Estimate:
    """It has its share of the volume and of the corrected uptake, and the relative errors of the whole."""
    box = lesion.mask.box
    whole = lesion.fractions.within(box)
    fractions, weights = whole * side, np.maximum(uptake, 1e-6 * abs(uptake).max())
    by_volume, by_total = fractions.sum() / whole.sum(), (fractions * weights).sum() / (whole * weights).sum()
    return replace(
        lesion,
        mask=Patch(box, lesion.mask.values & side),
        fractions=Patch(box, fractions),
        centre_vox=box_start(box) + ndimage.center_of_mass(fractions),
        volume_ml=replace(lesion.volume_ml, value=float(lesion.volume_ml.value * by_volume)),
        mean=replace(lesion.mean, value=float(lesion.mean.value * by_total / by_volume)),
        total=replace(lesion.total, value=float(lesion.total.value * by_total)),
        flags=(*lesion.flags, CLIPPED),
    )
