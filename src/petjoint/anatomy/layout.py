"""Where one patient's organs are. Nothing here depends on the lesions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.anatomy.atlas import ORGANS
from petjoint.anatomy.fit import fit_atlas
from petjoint.anatomy.organ_maps import mapped_organs
from petjoint.anatomy.overview import Overview, Volume
from petjoint.anatomy.zones import (
    Zone,
    along,
    column,
    inner_points,
    mask_zone,
    pair,
    posed_organ,
    spine_guess,
    trace_spine,
    unmapped_zones,
)
from petjoint.model.image import Image
from petjoint.model.patch import box_start
from petjoint.model.region import Region

_VOXEL_MM, _SMOOTHING_MM = 4, 3
_LEAST_MATCH = 0.45
# These are known by their own uptake. If the scan does not show it, whatever lies in their place is not them.
_MUST_SHOW = ("liver", "spleen", "left kidney", "right kidney", "bladder")
_MOST_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts of the body, by name.

    Attributes
    ----------
    uptake
        The scan, a little smoothed.
    points_mm
        For the parts that have a shape of their own, a sample of the points in them that the scan covers.
    mapped
        The parts that an organ map gave.
    centres_mm, overview
        Empty and None where no human layout fits, and only an organ map says where organs are.
    """

    uptake: Volume
    zones: dict[str, Zone]
    points_mm: dict[str, np.ndarray]
    mapped: frozenset[str]
    centres_mm: dict[str, np.ndarray]
    overview: Overview | None

    def level(self, name: str, percentile: float = 50) -> float:
        """An organ's uptake, or NaN where the scan does not show it."""
        points_mm = self.points_mm.get(name, ())
        return float(np.percentile(self.uptake.at(points_mm), percentile)) if len(points_mm) else np.nan

    def part_at(self, point_mm: np.ndarray) -> str:
        """The part of the body, for what lies in no organ."""
        if not self.overview:
            return ""
        centres, (x_mm, _, z_mm) = self.centres_mm, point_mm
        lungs_mm, bladder_mm = pair(centres, "lung")[2], centres["bladder"][2]
        if z_mm < bladder_mm - 80:
            return "leg"
        aside_mm = abs(x_mm - along(self.overview.axis_mm, z_mm)[0])
        if aside_mm > (110 if z_mm > lungs_mm + 150 else 200):
            return "arm"
        floors_mm = {
            "head": pair(centres, "submandibular gland")[2] + 15,
            "neck": lungs_mm + 115,
            "chest": centres["heart"][2] - 50,
            "abdomen": bladder_mm + 120,
        }
        return next((part for part, floor_mm in floors_mm.items() if z_mm > floor_mm), "pelvis")


def find_layout(scan: Image, organ_map: Sequence[Region] = ()) -> Layout | None:
    """For a scan in the working layout. None if no human layout fits and there is no map."""
    overview = Overview.of(scan)
    fit = overview and fit_atlas(overview)
    if not fit and not organ_map:
        return None
    centres = dict(zip(ORGANS, fit.poses[:, :3], strict=True)) if fit else {}
    zones, points = {}, {}
    if fit and overview:
        for index, (name, pose) in enumerate(zip(ORGANS, fit.poses, strict=True)):
            if name not in _MUST_SHOW or fit.match[index] > _LEAST_MATCH:
                zones[name] = posed_organ(name, pose)
                points[name] = inner_points(name, pose)
        if 0 < centres["brain"][2] - overview.length_mm < 80 :
            # A few slices of brain do not show how the head is tilted, so it may lie anywhere in them.
            top_mm = np.r_[centres["brain"][:2] - (0, 15), overview.length_mm]
            slab, brain = column(top_mm - np.outer((3, 0), (0, 0, 1)), np.array([65, 95])), zones["brain"]
            zones["brain"] = lambda points_mm: np.minimum(slab(points_mm), brain(points_mm))
            points["brain"] = top_mm + (np.indices((25, 37, 1)).reshape(3, -1).T - (12, 18, 0)) * 5

    midline_vox = pair(centres, "kidney")[0] / scan.spacing_mm[0] if fit else (scan.data.shape[0] - 1) / 2
    masks = mapped_organs(organ_map, midline_vox)
    for name, mask in masks.items():
        voxels = np.argwhere(mask.values) + box_start(mask.box)
        zones[name] = mask_zone(mask, scan.spacing_mm)
        points[name] = voxels[:: 1 + len(voxels) // _MOST_POINTS] * scan.spacing_mm
        if name in centres and mask.box[2].start > 0 and mask.box[2].stop < scan.data.shape[2]:
            centres[name] = points[name].mean(axis=0)

    if fit and overview:
        spine_mm = trace_spine(overview, spine_guess(centres))
        zones = unmapped_zones(centres, spine_mm) | zones
        points.setdefault("spine", along(spine_mm, np.arange(spine_mm[0, 2], spine_mm[-1, 2], _VOXEL_MM)))
        points = {name: each[overview.holds(each)] for name, each in points.items()}
    uptake = Volume.of(scan, _VOXEL_MM, _SMOOTHING_MM)
    return Layout(uptake, zones, points, frozenset(masks), centres, overview if fit else None)
