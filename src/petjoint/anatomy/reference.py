"""The liver's reference uptake, and what it and the lungs say about the scan."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.anatomy.landmarks import pair
from petjoint.anatomy.layout import Layout
from petjoint.anatomy.overview import Overview, lattice
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_between
from petjoint.model.reference_tissue import LIVER_RADIUS_MM, voxels_near
from petjoint.model.result import LiverReference
from petjoint.model.units import Unit
from petjoint.model.wording import applicable

_CLEARANCE_MM = 5
_EVEN_RATIO = 1.35
_RIGHT_LOBE_MM = (25, -10, 10)
_PLAUSIBLE_LIVER: dict[str, tuple[float, float]] = {Unit.SUV: (1, 4.5), Unit.SUL: (0.8, 3.5)}
# Where typical tissue is fat, normal lungs exceed it. They still stay far below the liver.
_LUNGS_IN_TISSUES, _LUNGS_IN_LIVERS = 1.25, 0.38
_HOT_SKIN = 1.2
_SKIN_MM, _CORE_MM = 24, 56
_LUNG_REACH_MM, _SLICES = 110, 8


def liver_reference(scan: Image, layout: Layout, lesions: Sequence[Patch]) -> LiverReference | None:
    """PERCIST's 3 cm sphere, in even liver without lesions, nearest the middle of the right lobe."""
    points_mm, level = layout.points_mm.get("liver", np.empty((0, 3))), layout.level("liver")
    # A liver far from a healthy level is diseased throughout, or is no liver.
    if not 1 / _EVEN_RATIO < level / layout.liver_level < _EVEN_RATIO:
        return None
    reach_mm = LIVER_RADIUS_MM + _CLEARANCE_MM
    target_mm = points_mm.mean(axis=0) + _RIGHT_LOBE_MM
    points_mm = points_mm[layout.zones["liver"](points_mm) < -LIVER_RADIUS_MM]
    ball_mm = lattice((3, 3, 3)) * reach_mm / 3
    ball_mm = ball_mm[np.linalg.norm(ball_mm, axis=1) <= reach_mm]
    around = layout.uptake.at(points_mm[:, None] + ball_mm)
    points_mm = points_mm[((around < _EVEN_RATIO * level) & (around > level / _EVEN_RATIO**1.5)).all(axis=1)]
    for point_mm in points_mm[np.argsort(np.linalg.norm(points_mm - target_mm, axis=1))]:
        centre_mm = apply_affine(scan.affine, point_mm / scan.spacing_mm).round(1)
        voxels, offsets_mm = voxels_near(scan, centre_mm, LIVER_RADIUS_MM)
        voxels = voxels[np.linalg.norm(offsets_mm, axis=-1) <= LIVER_RADIUS_MM]
        if len(voxels) < 2 or (voxels < 0).any() or (voxels >= scan.data.shape).any():
            continue
        box = box_between(voxels.min(axis=0), voxels.max(axis=0) + 1)
        if not any(lesion.within(box).any() for lesion in lesions):
            values = scan.data[tuple(voxels.T)].astype(float)
            return LiverReference(tuple(centre_mm.tolist()), float(values.mean()), float(values.std(ddof=1)))
    return None


def doubts(
    scan: Image, overview: Overview | None, layout: Layout | None, liver: LiverReference | None
) -> tuple[str, ...]:
    """Warnings of a scan whose numbers cannot be right."""
    least, most = _PLAUSIBLE_LIVER.get(scan.unit, (-np.inf, np.inf))
    mean = liver.mean if liver and layout and not layout.other_tracer else np.nan
    has_hot_lungs = overview and layout and _has_hot_lungs(overview, layout)
    sign = "lungs are hotter than muscle" if has_hot_lungs else "skin is hotter than the body's depths"
    return applicable(
        {
            f"The liver's {scan.unit} is {mean:.2g}, where FDG gives {least:g} to {most:g}. Check the "
            "weight, the dose, the injection time and the unit.": mean < least or mean > most,
            f"The {sign}, as without attenuation correction. Check that this is the corrected "
            "series.": has_hot_lungs or (overview and _has_hot_skin(overview, layout)),
        }
    )


def _has_hot_lungs(overview: Overview, layout: Layout) -> bool:
    most = max(_LUNGS_IN_TISSUES * overview.tissue, _LUNGS_IN_LIVERS * layout.liver_level)
    return all(layout.level(f"{side} lung") > most for side in ("left", "right"))


def _has_hot_skin(overview: Overview, layout: Layout | None) -> bool:
    """No layout may fit such a scan, so this needs none. One that does keeps the cold lungs out of it."""
    lungs_mm = pair(layout.centres_mm, "lung")[2] if layout and layout.centres_mm else np.inf
    usable = np.flatnonzero(np.abs(overview.axis_mm[:, 2] - lungs_mm) > _LUNG_REACH_MM)
    skin, core = [], []
    for index in usable[1 : -1 : 1 + len(usable) // _SLICES]:
        values = np.pad(overview.uptake.values[:, :, index], 1)
        body = ndimage.binary_fill_holes(values > overview.tissue / 2)
        depths_mm = ndimage.distance_transform_edt(body, overview.uptake.spacing_mm[:2])
        if depths_mm.max() > _CORE_MM:
            skin.append(np.percentile(values[body & (depths_mm < _SKIN_MM)], 75))
            core.append(np.median(values[depths_mm > _CORE_MM]))
    return bool(core and np.median(skin) > _HOT_SKIN * np.median(core))
