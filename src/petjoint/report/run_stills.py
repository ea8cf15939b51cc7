"""The part of report.html that needs no script: still pictures for print, and what was done."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from petjoint.kernels.threads import parallel_map
from petjoint.model.result import Lesion, Result
from petjoint.report.display_unit import DisplayUnit
from petjoint.report.landmarks import Landmark
from petjoint.report.method import histogram_chart, method_facts, scan_facts
from petjoint.report.methods_text import methods_text
from petjoint.report.page import render_page
from petjoint.report.pictures import Picture, View, projection, slice_through
from petjoint.report.volumes import Shown

_PICTURED_LESIONS = 24
_BEFORE_AND_AFTER = ("original", "corrected")
_UPRIGHT_VIEWS: tuple[View, ...] = ("coronal", "sagittal")
_LESION_VIEWS: tuple[View, ...] = ("axial", "coronal")
# The projections' row is narrowest on A4, and page.css gives its greatest height.
_ROW_PX, _TALLEST_PX = 660, 520
# A number's height, a digit's width, and the gap below which two numbers read as one.
_LINE_PX, _DIGIT_PX, _GAP_PX = 13, 8, 9


def run_stills(
    result: Result,
    shown: Shown,
    unit: DisplayUnit,
    counted: Sequence[Lesion],
    landmarks: dict[int, Landmark],
    top: float,
) -> str:
    """The lesions and `top`, the uptake that is black, are in the unit shown."""
    muted = [lesion.label for lesion in result.excluded]

    def overview(view: View, name: str) -> tuple[str, Picture]:
        picture = projection(
            shown.images[name], view, top=top * unit.size, labels=shown.labels, muted=muted, size_px=800
        )
        return f"{name.capitalize()}, {view}", picture

    def close_ups(lesion: Lesion) -> tuple[Lesion, float, list[tuple[str, Picture]]]:
        landmark = landmarks[lesion.label]
        black = float(f"{1.15 * max(lesion.max, lesion.mean_corrected):.2g}")
        drawing: dict[str, Any] = {
            "top": black * unit.size,
            "labels": shown.labels,
            "muted": [other for other in landmarks if other != lesion.label],
            "field_mm": 1.5 * landmark.extent_mm + 8 * result.psf.mean_fwhm_mm,
        }
        pictures = [
            (
                f"{name.capitalize()}, {view}",
                slice_through(shown.images[name], view, landmark.point_mm, size_px=200, **drawing),
            )
            for view in _LESION_VIEWS
            for name in _BEFORE_AND_AFTER
        ]
        return lesion, black, pictures

    views = [(view, name) for view in _UPRIGHT_VIEWS for name in _BEFORE_AND_AFTER]
    overviews = parallel_map(lambda pair: overview(*pair), views)
    height_px = min(_ROW_PX / sum(each.width_px / each.height_px for _, each in overviews), _TALLEST_PX)
    points_mm = {lesion.label: landmarks[lesion.label].point_mm for lesion in counted}
    return render_page(
        "run_stills.html",
        result=result,
        unit=unit,
        top=top,
        overviews=overviews,
        marks=[number_places(picture, points_mm, height_px) for _, picture in overviews],
        gallery=parallel_map(close_ups, counted[:_PICTURED_LESIONS]),
        scan_facts=scan_facts(result),
        method_facts=method_facts(result),
        methods_text=methods_text(result),
        histogram=histogram_chart(result.histogram, unit.size),
    )


def number_places(
    picture: Picture, points_mm: dict[int, list[float]], height_px: float
) -> list[tuple[int, float, float]]:
    """The middle of each number, in shares of the picture, at the first free corner of its point.

    They stay apart if the picture is at least that tall. A number with no free corner is left out.
    """
    size_px = np.array([height_px * picture.width_px / picture.height_px, height_px])
    places, middles, halves = [], np.empty((0, 2)), np.empty((0, 2))
    for label, point_mm in points_mm.items():
        half = np.array([len(str(label)) * _DIGIT_PX + _GAP_PX, _LINE_PX]) / 2
        for corner in (1, -1), (1, 1), (-1, -1), (-1, 1):
            middle = np.clip(picture.position(point_mm) * size_px + half * corner, half, size_px - half)
            if (np.abs(middles - middle) >= halves + half).any(axis=1).all():
                across, down = (middle / size_px).tolist()
                places.append((label, across, down))
                middles, halves = np.vstack([middles, middle]), np.vstack([halves, half])
                break
    return places
