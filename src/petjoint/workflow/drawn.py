"""Lesions that a user has outlined. The fit holds their outlines, and takes other uptake as neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from petjoint.joint import Draft
from petjoint.lesions.detection.outlines import tight
from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_shape, box_start, grow_box
from petjoint.model.region import Region
from petjoint.restoration.binning import Binning

# Outlines that were meant to touch or to agree differ by less than this share.
_SLIVER = 0.1


def apart(regions: Sequence[Region], shape: tuple[int, ...]) -> tuple[Region, ...]:
    """The regions that are on the scan, smallest first. Where two touch, the smaller has the voxels."""
    covered, kept = np.zeros(shape, np.float32), list[Region]()
    for region in sorted(regions, key=lambda region: region.fractions.values.sum()):
        if region.is_empty:
            continue
        box, shares = region.fractions.box, region.fractions.values
        surplus = np.maximum(covered[box] + shares - 1, 0)
        for other in kept if surplus.any() else ():
            if (
                np.minimum(surplus, other.fractions.within(box)).sum()
                > _SLIVER * other.fractions.values.sum()
            ):
                raise PetjointError(
                    f"The outlines {other.title} and {region.title} overlap, so they cannot both be lesions. "
                    "Choose among them with FILE:NAME,NAME."
                )
        kept.append(replace(region, fractions=Patch(box, (shares - surplus).astype(np.float32))))
        covered[box] += shares - surplus
    if not kept:
        raise PetjointError("No outline lies on the scan. Check that they were drawn on this scan.")
    return tuple(kept)


def with_drawn(draft: Draft, regions: Sequence[Region], binning: Binning) -> Draft:
    """The regions, in their order, are the fixed outlines.

    What a found outline has beyond them stays a lesion, or all its uptake would be credited to the region.
    """
    scene = draft.scene
    taken, fixed = np.zeros(scene.shape, bool), []
    for region in regions:
        shares = binning.coarse_fractions(region.fractions)
        shares = Patch.at(box_start(shares.box) - box_start(scene.body.box), shares.values)
        box = grow_box(shares.box, 1, scene.shape)
        values = shares.within(box) * ~taken[box] if min(box_shape(box)) > 0 else np.zeros(0)
        if not values.any():
            raise PetjointError(
                f"The outline {region.title} lies outside the body, or has no voxel of its own. Check that "
                "it was drawn on this scan, or leave it out with FILE:NAME,NAME."
            )
        # The fullest voxels, as many as make up the region's volume.
        fullest = np.lexsort((-draft.denoised[box].ravel(), -values.ravel()))[: max(round(values.sum()), 1)]
        mask = np.zeros(values.shape, bool)
        mask.ravel()[fullest] = True
        fixed.append(tight(mask, box_start(box)))
        taken[box] |= mask
    free = []
    for found in draft.outlines:
        shared, rest = found.values & taken[found.box], found.values & ~taken[found.box]
        if rest.sum() > _SLIVER * shared.sum():
            free.append(tight(rest, box_start(found.box)) if shared.any() else found)
    return replace(draft, outlines=[*fixed, *free], fixed=fixed)


def as_drawn(estimates: Sequence[Estimate], regions: dict[int, Region], scan: Image) -> list[Estimate]:
    """The estimates, of which those at the regions' indices take their exact shapes and keep their totals."""
    exact, taken = {}, np.zeros(scan.data.shape, bool)
    for index, region in regions.items():
        shares, total = region.fractions, estimates[index].total
        volume_ml = float(shares.values.sum(dtype=float)) * scan.voxel_ml
        free = replace(region, fractions=Patch(shares.box, shares.values * ~taken[shares.box])).mask
        taken[free.box] |= free.values
        exact[index] = replace(
            estimates[index],
            mask=free,
            fractions=shares,
            centre_vox=box_start(shares.box) + ndimage.center_of_mass(shares.values),
            volume_ml=Quantity(volume_ml, 0.0),
            mean=Quantity(total.value / volume_ml, total.log_sd),
        )
    lesions = (
        exact.get(index) or replace(each, mask=Patch(each.mask.box, each.mask.values & ~taken[each.mask.box]))
        for index, each in enumerate(estimates)
    )
    return [each for each in lesions if each.mask.values.any()]
