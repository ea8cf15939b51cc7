"""Where one patient's organs are. Nothing here depends on the lesions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from petjoint.anatomy import zones
from petjoint.anatomy.atlas import ORGANS
from petjoint.anatomy.fit import Fit, fit_atlas
from petjoint.anatomy.habits import other_tracer
from petjoint.anatomy.landmarks import head_mirror, pair, trace_spine, vertebral_peaks
from petjoint.anatomy.organ_maps import mapped_organs
from petjoint.anatomy.overview import Overview, Volume, lattice
from petjoint.model.image import Image
from petjoint.model.patch import box_start
from petjoint.model.region import Region

_VOXEL_MM, _SMOOTHING_MM = 4, 3
_LEAST_MATCH = 0.4
# If the scan does not show these by their own uptake, whatever lies in their place is not them.
_MUST_SHOW = ("liver", "spleen", "left kidney", "right kidney", "bladder")
_MOST_POINTS = 2000
_BRAIN_REACH_MM = 80
_LIVER_IN_TISSUES = (2.5, 3.2, 5)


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
    overview, centres_mm, mirror
        Absent where no human layout fits. `mirror` takes a point to the other side of the head.
    """

    uptake: Volume
    zones: dict[str, zones.Zone]
    points_mm: dict[str, np.ndarray]
    mapped: frozenset[str]
    other_tracer: str
    overview: Overview | None = None
    centres_mm: dict[str, np.ndarray] = field(default_factory=dict)
    mirror: Callable[[np.ndarray], np.ndarray] | None = None

    @cached_property
    def _ascending(self) -> dict[str, np.ndarray]:
        return {name: np.sort(self.uptake.at(points_mm)) for name, points_mm in self.points_mm.items()}

    def level(self, name: str, percentile: float = 50, above: float = -np.inf) -> float:
        """An organ's uptake, or NaN where the scan does not show it."""
        uptakes = self._ascending.get(name, np.empty(0))
        uptakes = uptakes[uptakes > above]
        return float(uptakes[round(percentile / 100 * (uptakes.size - 1))]) if uptakes.size else np.nan

    def even_level(self, name: str, percentile: float) -> float:
        """The same for an organ of even uptake, without the points at which the fit has missed it."""
        return self.level(name, percentile, above=self.level(name, percentile) / 2)

    @cached_property
    def liver_level(self) -> float:
        """What a healthy liver takes up in this scan, also where the liver is diseased or beyond it."""
        values = self.uptake.values
        tissue = self.overview.tissue if self.overview else np.median(values[values > values.mean() / 2])
        least, usual, most = tissue * np.array(_LIVER_IN_TISSUES)
        level = np.nan_to_num(self.level("liver"), nan=usual)
        return float(level if self.other_tracer else np.clip(level, least, most))

    def sites(self, points_mm: np.ndarray) -> list[str]:
        """The organ that each point is deepest in or, if it is in none, the part of the body."""
        # The fit places these too loosely to tell them from a node beside them.
        loose = ("renal pelvis", "gland")
        names = [name for name in self.points_mm if name in self.mapped or not name.endswith(loose)]
        outside_mm = [np.zeros(len(points_mm)), *(self.zones[name](points_mm) for name in names)]
        deepest = np.argmin(outside_mm, axis=0)
        return [
            names[i - 1] if i else part for i, part in zip(deepest, self._parts_at(points_mm), strict=True)
        ]

    def _parts_at(self, points_mm: np.ndarray) -> list[str]:
        if not self.overview:
            return [""] * len(points_mm)
        centres, (x_mm, _, z_mm) = self.centres_mm, points_mm.T
        lungs_mm, bladder_mm = pair(centres, "lung")[2], centres["bladder"][2]
        aside_mm = np.abs(x_mm - self.overview.axis_at(z_mm)[:, 0])
        parts = {
            "leg": z_mm < bladder_mm - 80,
            "arm": aside_mm > np.where(z_mm > lungs_mm + 150, 110, 200),
            "head": z_mm > pair(centres, "submandibular gland")[2] + 15,
            "neck": z_mm > lungs_mm + 115,
            "chest": z_mm > centres["heart"][2] - 50,
            "abdomen": z_mm > bladder_mm + 120,
        }
        return np.select(list(parts.values()), list(parts), "pelvis").tolist()


def find_layout(scan: Image, overview: Overview | None, organ_map: Sequence[Region] = ()) -> Layout | None:
    """For a scan in the working layout. None if no human layout fits and there is no map."""
    fit = fit_atlas(overview) if overview else None
    if not fit and not organ_map:
        return None
    uptake = Volume.of(scan, _VOXEL_MM, _SMOOTHING_MM)
    centres = dict(zip(ORGANS, fit.poses[:, :3], strict=True)) if fit else {}
    found, points = _fitted_organs(fit, overview) if fit and overview else ({}, {})

    midline_vox = pair(centres, "kidney")[0] / scan.spacing_mm[0] if fit else (scan.data.shape[0] - 1) / 2
    masks = mapped_organs(organ_map, midline_vox)
    for name, mask in masks.items():
        voxels = np.argwhere(mask.values) + box_start(mask.box)
        found[name] = zones.mask_zone(mask, scan.spacing_mm)
        points[name] = voxels[:: 1 + len(voxels) // _MOST_POINTS] * scan.spacing_mm
        if name in centres and mask.box[2].start > 0 and mask.box[2].stop < scan.data.shape[2]:
            centres[name] = points[name].mean(axis=0)
    if not (fit and overview):
        return Layout(uptake, found, points, frozenset(masks), other_tracer(scan))

    spine_mm = trace_spine(overview, centres)
    points["spine"] = vertebral_peaks(uptake, spine_mm)
    for side in "left", "right":
        if f"{side} kidney" in found:
            points[f"{side} renal pelvis"] = zones.renal_pelvis_points(centres, side)
    found = zones.unmapped_zones(centres, spine_mm) | found
    found["myocardium"] = zones.left_ventricle(found["heart"], centres["heart"])
    found["muscle or vessels"] = zones.outside_of([found["left lung"], found["right lung"]])
    points = {name: each[overview.holds(each)] for name, each in points.items()}
    mirror = head_mirror(overview, pair(centres, "parotid gland"))
    return Layout(uptake, found, points, frozenset(masks), other_tracer(scan), overview, centres, mirror)


def _fitted_organs(fit: Fit, overview: Overview) -> tuple[dict[str, zones.Zone], dict[str, np.ndarray]]:
    poses = {
        name: pose
        for name, pose, match in zip(ORGANS, fit.poses, fit.match, strict=True)
        if name not in _MUST_SHOW or match > _LEAST_MATCH
    }
    found = {name: zones.posed_organ(name, pose) for name, pose in poses.items()}
    points = {name: zones.inner_points(name, pose) for name, pose in poses.items()}
    if 0 < poses["brain"][2] - overview.length_mm < _BRAIN_REACH_MM:
        # A few slices of brain do not show how the head is tilted, so it may lie anywhere in them.
        top_mm = np.r_[poses["brain"][:2] - (0, 15), overview.length_mm]
        slab, brain = zones.upright(top_mm, (-3, 0), (65, 95)), found["brain"]
        found["brain"] = lambda points_mm: np.minimum(slab(points_mm), brain(points_mm))
        points["brain"] = top_mm + 5 * lattice((12, 18, 0))
    return found, points
