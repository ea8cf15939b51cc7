"""The page of a comparison."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from petjoint.model.comparison import Course, Point, Track
from petjoint.model.sphere import sphere_radius_mm
from petjoint.report.display_unit import DisplayUnit
from petjoint.report.page import render_page
from petjoint.report.panels import Panel, PanelRow
from petjoint.report.picker import picker_of
from petjoint.report.pictures import View, projection, slice_through
from petjoint.report.plots import Curve, Plot
from petjoint.response.percist import CHANGE_PERCENT
from petjoint.response.reference import AORTA_RADIUS_MM, LIVER_RADIUS_MM
from petjoint.response.rounding import against
from petjoint.restoration.body import find_body

_TOP_TISSUES, _REFERENCE_TOP_TISSUES = 7.0, 5.0
_MOST_MARKS, _MOST_CLOSE_UPS = 25, 400
_CLOSE_UP_FWHMS, _CLOSE_UP_DIAMETERS = 12, 2.5
_REFERENCE_FIELD_MM = 300
_LESION_PLOT_PX, _MOST_TIME_STEPS = (170, 100), 7


def compare_page(course: Course) -> str:
    body, is_pair = find_body(course.baseline.scan.data), len(course.runs) == 2
    # One window for all scans, so that a change in grey is a change in uptake.
    top, reference_top = float(f"{_TOP_TISSUES * body.level:.2g}"), _REFERENCE_TOP_TISSUES * body.level
    unit = DisplayUnit.of(course.baseline.scan.unit, body.level)
    # Each measure's title, and the size of its unit on the page.
    measures = {
        "sul_peak": ("SULpeak", 1),
        "peak": (f"Peak, {unit.name}", unit.size),
        "max": (f"Maximum, {unit.name}", unit.size),
        "tlg": (f"{unit.total}, {unit.total_unit}", unit.size),
        "volume_ml": ("Volume, mL", 1),
        "mean_corrected": (f"Corrected mean, {unit.name}", unit.size),
        "total_corrected": (f"Corrected total, {unit.total_unit}", unit.size),
        "dmax_mm": ("Dmax, mm", 1),
    }
    pictured = course.tracks[: _MOST_CLOSE_UPS // len(course.runs)]
    percists = [each.percist for each in course.followups]
    can_pick = any(percist.lacks_reference or percist.references for percist in percists)
    return render_page(
        "compare.html" if is_pair else "course.html",
        course=course,
        unit=unit,
        measures=measures,
        percent_text=lambda percent: against(percent, CHANGE_PERCENT),
        top=top / unit.size,
        front=_projections(course, "coronal", top),
        side=_projections(course, "sagittal", top),
        marks=[
            [
                (each.number, each.sightings[time].centre_mm)
                for each in course.tracks[:_MOST_MARKS]
                if each.sightings[time].labels
            ]
            for time in range(len(course.runs))
        ],
        most_marks=_MOST_MARKS,
        close_ups={track.number: _close_ups(course, track) for track in pictured},
        references=_references(course, reference_top),
        picker=picker_of(course, body.box[1], reference_top) if can_pick else None,
        lacks_reference=any(percist.lacks_reference for percist in percists),
        total_plots=[
            _plot(course.sums, name, *measures[name]) for name in ("volume_ml", "total_corrected", "tlg")
        ],
        lesion_plots={
            track.number: [
                replace(
                    _plot([each.values for each in track.sightings], name, *measures[name]),
                    x_label="",
                    size=_LESION_PLOT_PX,
                )
                for name in ("volume_ml", "mean_corrected", "total_corrected")
            ]
            for track in pictured
            if not is_pair
        },
    )


def _projections(course: Course, view: View, top: float) -> PanelRow:
    scan = course.baseline.scan
    centre_mm = apply_affine(scan.affine, np.array(scan.data.shape) / 2)
    return PanelRow.level(
        [projection(run.scan, view, top=top, labels=run.labels) for run in course.runs],
        [centre_mm, *(apply_affine(each.alignment.matrix, centre_mm) for each in course.followups)],
    )


def _axial(course: Course, time: int, point_mm: Point, top: float, field_mm: float, size_px: int) -> Panel:
    run = course.runs[time]
    # The picture is cut at whole voxels, so it takes two more to fill the field.
    cut_mm = field_mm + 2 * run.scan.spacing_mm[:2].max()
    picture = slice_through(
        run.scan, "axial", point_mm, top=top, labels=run.labels, field_mm=cut_mm, size_px=size_px
    )
    return Panel.around(picture, point_mm, field_mm)


def _close_ups(course: Course, track: Track) -> list[Panel | None]:
    volume_ml, top = (
        max(each.measures.get(name, 0) for each in track.sightings) for name in ("volume_ml", "max")
    )
    field_mm = max(
        _CLOSE_UP_FWHMS * course.baseline.fwhm_mm, _CLOSE_UP_DIAMETERS * 2 * sphere_radius_mm(volume_ml)
    )
    return [
        _axial(course, time, each.centre_mm, top, field_mm, 128) if each.measures else None
        for time, each in enumerate(track.sightings)
    ]


def _references(course: Course, top: float) -> list[dict[str, Any]]:
    found = {
        at: (reference, findings.percist)
        for time, findings in enumerate(course.followups, 1)
        for at, reference in zip((0, time), findings.percist.references or (), strict=False)
    }
    return [
        {
            "id": course.runs[time].id,
            "reference": reference,
            "percist": percist,
            "radius_mm": LIVER_RADIUS_MM if percist.organ == "liver" else AORTA_RADIUS_MM,
            "panel": _axial(course, time, reference.centre_mm, top, _REFERENCE_FIELD_MM, 400),
        }
        for time, (reference, percist) in found.items()
    ]


def _plot(values: Sequence[Mapping[str, float]], name: str, title: str, size: float) -> Plot:
    points = [(time, each[name] / size) for time, each in enumerate(values) if name in each]
    spans = [
        (time, each[f"{name}_low"] / size, each[f"{name}_high"] / size)
        for time, each in enumerate(values)
        if f"{name}_low" in each
    ]
    step = math.ceil((len(values) - 1) / _MOST_TIME_STEPS)
    times = range(0, len(values) - 1 + step, step)
    return Plot(title, "Time point", [Curve("", "course", points, spans)], times)
