"""report.html: the viewer, the lesion table and the review, with still pictures for print."""

from typing import Any

import numpy as np

from petjoint.kernels.threads import parallel_map
from petjoint.lesions.estimates import TOO_SMALL
from petjoint.measures.thresholds import THRESHOLD_COLUMNS
from petjoint.model.edits import FORMAT_VERSION, IN_EXCLUDED, OUTSIDE, STRUCK_OUT
from petjoint.model.result import Lesion, Result, table_totals
from petjoint.report.display_unit import DisplayUnit
from petjoint.report.landmarks import Landmark, find_landmarks
from petjoint.report.method import histogram_chart, method_facts, scan_facts
from petjoint.report.page import render_page
from petjoint.report.pictures import Picture, View, projection, slice_through
from petjoint.report.underlay import UNDERLAY_BYTES, pack_underlay
from petjoint.report.volumes import Shown, pack_volumes

LARGEST_BYTES = 15_000_000
_VIEWER_BYTES, _LESION_BYTES, _LEAST_VOLUME_BYTES = 2_500_000, 4_500, 1_000_000
_PICTURED_LESIONS = 24
_NUMBER_SIZE_PX = 32, 22
# The window first ends within these multiples of typical tissue: at about SUV 5 in a patient.
_WINDOW_LEVELS = 3, 8
_THRESHOLDS = {
    "suv2.5": "SUV 2.5",
    "suv4": "SUV 4",
    "41max": "41% of max",
    "a50p": "A50P (midway from background to peak)",
    "mv2": "MV2 (2 of these 4 agree)",
    "mv3": "MV3 (3 agree)",
}
_BEFORE_AND_AFTER = ("original", "corrected")
_UPRIGHT_VIEWS: tuple[View, ...] = ("coronal", "sagittal")
_LESION_VIEWS: tuple[View, ...] = ("axial", "coronal")


def run_page(result: Result) -> str:
    shown = Shown.of(result)
    unit = DisplayUnit.of(result.scan.unit, shown.level)
    counted = [unit.converted(lesion) for lesion in result.table]
    lesions = sorted([*counted, *map(unit.converted, result.excluded)], key=lambda lesion: lesion.label)
    landmarks = find_landmarks(shown, lesions, result.psf.mean_fwhm_mm, unit.size)
    muted = [lesion.label for lesion in result.excluded]
    highest = np.clip(1.1 * shown.images["corrected"].data.max(), *np.multiply(_WINDOW_LEVELS, shown.level))
    top = float(f"{highest / unit.size:.2g}")

    def overview(view: View, name: str) -> tuple[str, Picture]:
        picture = projection(
            shown.images[name], view, top=top * unit.size, labels=shown.labels, muted=muted, size_px=800
        )
        return f"{name.capitalize()}, {view}", picture

    def close_ups(lesion: Lesion) -> tuple[Lesion, float, list[tuple[str, Picture]]]:
        landmark = landmarks[lesion.label]
        black = float(f"{1.15 * max(lesion.max, lesion.mean_corrected):.2g}")
        field_mm = 1.5 * landmark.extent_mm + 8 * result.psf.mean_fwhm_mm
        others = [other for other in landmarks if other != lesion.label]
        drawing: dict[str, Any] = {
            "top": black * unit.size,
            "labels": shown.labels,
            "muted": others,
            "field_mm": field_mm,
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
    gallery = parallel_map(close_ups, counted[:_PICTURED_LESIONS])
    pictures = [*overviews, *(pair for *_, pairs in gallery for pair in pairs)]
    room = LARGEST_BYTES - _VIEWER_BYTES - _LESION_BYTES * len(lesions)
    room -= sum(len(picture.uri) for _, picture in pictures) + (UNDERLAY_BYTES if result.anatomy else 0)
    volumes = pack_volumes(shown, max(room, _LEAST_VOLUME_BYTES))
    return render_page(
        "run.html",
        result=result,
        lesions=lesions,
        totals=table_totals(counted),
        unit=unit,
        top=top,
        overviews=overviews,
        marks=[_marks(picture, result.table, landmarks) for _, picture in overviews],
        gallery=gallery,
        too_small=TOO_SMALL,
        scan_facts=scan_facts(result),
        method_facts=method_facts(result),
        histogram=histogram_chart(result.histogram, unit.size),
        packed=volumes.pop("packed"),
        underlay=pack_underlay(result.anatomy, volumes) if result.anatomy else None,
        data={
            "format_version": FORMAT_VERSION,
            "unit": unit.name,
            "top": top,
            "fwhm_mm": result.psf.mean_fwhm_mm,
            "volumes": {**volumes, "level": shown.level / unit.size},
            "lesions": [_lesion_data(lesion, landmarks[lesion.label]) for lesion in lesions],
            "edits": [
                {"edit": each.edit.as_record(), "labels": each.labels}
                for each in result.edits
                if each.applied
            ],
        },
    )


def _marks(
    picture: Picture, lesions: tuple[Lesion, ...], landmarks: dict[int, Landmark]
) -> list[tuple[int, list[float]]]:
    """Each lesion's number, unless it would collide with an earlier one."""
    marks, taken = [], np.empty((0, 2))
    for lesion in lesions:
        point_mm = landmarks[lesion.label].point_mm
        position_px = np.multiply(picture.position(point_mm), (picture.width_px, picture.height_px))
        if (np.abs(taken - position_px) > _NUMBER_SIZE_PX).any(axis=1).all():
            marks.append((lesion.label, point_mm))
            taken = np.vstack([taken, position_px])
    return marks


def _lesion_data(lesion: Lesion, landmark: Landmark) -> dict[str, Any]:
    return {
        "label": lesion.label,
        "by_region": lesion.reason in (OUTSIDE, IN_EXCLUDED),
        "left_out": lesion.reason not in ("", STRUCK_OUT),
        "name": lesion.name,
        "volume_ml": lesion.volume_ml,
        "tlg": lesion.tlg,
        "total_corrected": lesion.total_corrected,
        "thresholds": [
            [title, getattr(lesion, THRESHOLD_COLUMNS[key])] for key, title in _THRESHOLDS.items()
        ],
        **vars(landmark),
    }
