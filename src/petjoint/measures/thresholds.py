"""A lesion's volume by the thresholds of the literature, on the uncorrected image."""

from dataclasses import dataclass

import numpy as np

from petjoint.kernels.basin import FOREIGN, OWN, joining_levels
from petjoint.measures.background import local_background
from petjoint.measures.uptake import Uptake, uptake_in
from petjoint.model.image import Box, Image
from petjoint.model.patch import Patch, grow_box
from petjoint.model.region import Region
from petjoint.model.units import Unit

THRESHOLD_COLUMNS = {
    "suv2.5": "volume_suv2_5_ml",
    "suv4": "volume_suv4_ml",
    "41max": "volume_41max_ml",
    "a50p": "volume_a50p_ml",
    "mv2": "volume_mv2_ml",
    "mv3": "volume_mv3_ml",
}
NEEDS_SUV = ("suv2.5", "suv4", "mv2", "mv3")

# How far a threshold may reach past the lesion. The bounds are in voxels, which shrink with the animal.
_REACH_MM, _REACH_VOX, _REACH_PER_WIDTH = 22.0, (4, 12), 0.15
# A summit this many times above the pass that leads to it is another lesion or an organ.
_NEIGHBOUR_RISE = 1.3


@dataclass(frozen=True, eq=False)
class _Outlines:
    """The threshold at which each voxel joins the lesion, and each method's, if it gives an outline."""

    joining: Patch
    levels: dict[str, float | None]


def threshold_volumes_ml(
    scan: Image, mask: Patch, *, labels: np.ndarray | None = None, uptake: Uptake | None = None
) -> dict[str, float | None]:
    """The lesion's volume by each method, under its column's name.

    A threshold takes the mask's voxels that reach it and those connected to them, as far as the valley
    before any neighbour. The volume is None where the method needs SUV and the scan is in another unit,
    and where the threshold runs on into the background.

    Parameters
    ----------
    labels
        A map of all lesions on the scan's grid. The others are then neighbours, however shallow the valley.
    uptake
        The result of `uptake_in`, if it is at hand.
    """
    outlines, voxel_ml = _outlines(scan, mask, labels, uptake), scan.voxel_ml
    return {
        THRESHOLD_COLUMNS[method]: (
            None if level is None else int(np.count_nonzero(outlines.joining.values >= level)) * voxel_ml
        )
        for method, level in outlines.levels.items()
    }


def threshold_volumes_within_ml(scan: Image, region: Region, uptake: Uptake) -> dict[str, float | None]:
    """The same for a user's region, which no threshold leaves. A voxel counts by its share in the region."""
    values, shares = scan.data[region.fractions.box], region.fractions.values
    levels = _levels(scan, uptake, local_background(scan, region.mask))
    return {
        column: float(shares[values >= levels[method]].sum(dtype=float)) * scan.voxel_ml
        if method in levels
        else None
        for method, column in THRESHOLD_COLUMNS.items()
    }


def threshold_mask_within(scan: Image, region: Region, method: str) -> Patch:
    mask = region.mask
    level = _levels(scan, uptake_in(scan, mask), local_background(scan, mask))[method]
    return Patch(mask.box, mask.values & (scan.data[mask.box] >= level))


def threshold_mask(scan: Image, mask: Patch, method: str, labels: np.ndarray | None = None) -> Patch | None:
    """The voxels that `threshold_volumes_ml` counts."""
    outlines = _outlines(scan, mask, labels, None)
    level = outlines.levels[method]
    return None if level is None else Patch(outlines.joining.box, outlines.joining.values >= level)


def _outlines(scan: Image, mask: Patch, labels: np.ndarray | None, uptake: Uptake | None) -> _Outlines:
    reach_vox = np.clip(_REACH_MM / scan.spacing_mm, *_REACH_VOX) + _REACH_PER_WIDTH * np.array(
        mask.values.shape
    )
    box = grow_box(mask.box, np.round(reach_vox).astype(int), scan.data.shape)
    values, inside = np.array(scan.data[box], np.float32, order="C"), mask.within(box)
    background = local_background(scan, mask)
    levels = _levels(scan, uptake or uptake_in(scan, mask), background)

    owners = np.zeros(values.shape, np.uint8)
    if labels is not None:
        owners += (labels[box] != 0) * np.uint8(FOREIGN)
    owners[inside] = OWN
    lowest = min((level for level in levels.values() if level > background), default=np.inf)
    candidates = np.flatnonzero(values >= lowest)
    order = candidates[(-values.take(candidates)).argsort(kind="stable")]
    joining = joining_levels(values, owners, order, _NEIGHBOUR_RISE)

    flood = max(background, _highest_at_rim(joining, box, scan.data.shape))
    top = values[inside].max()
    usable = {method: level for method, level in levels.items() if level > flood or level > top}
    return _Outlines(Patch(box, joining), {method: usable.get(method) for method in THRESHOLD_COLUMNS})


def _levels(scan: Image, uptake: Uptake, background: float) -> dict[str, float]:
    levels = {"41max": 0.41 * uptake.max, "a50p": (uptake.peak + background) / 2}
    if scan.unit == Unit.SUV:
        levels |= {"suv2.5": 2.5, "suv4": 4.0}
        # The four masks are nested, so a vote picks one of them.
        _, levels["mv2"], levels["mv3"], _ = sorted(levels.values())
    return levels


def _highest_at_rim(joining: np.ndarray, box: Box, shape: tuple[int, ...]) -> float:
    """The threshold at which the lesion would leave the box. The image's own edge stops nothing."""
    faces = [
        joining.swapaxes(0, axis)[end]
        for axis, side in enumerate(box)
        for end, is_open in ((0, side.start > 0), (-1, side.stop < shape[axis]))
        if is_open
    ]
    return max((float(face.max()) for face in faces), default=-np.inf)
