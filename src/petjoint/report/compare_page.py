"""The page of a comparison."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from petjoint.model.comparison import Findings, LesionChange, TimePoint
from petjoint.model.sphere import sphere_radius_mm
from petjoint.report.page import render_page
from petjoint.report.pictures import Picture, projection, slice_through
from petjoint.response.percist import TITLES
from petjoint.response.reference import AORTA_RADIUS_MM, LIVER_RADIUS_MM
from petjoint.restoration.body import find_body

_RESPONSES = {
    "CMR": "Complete metabolic response",
    "PMR": "Partial metabolic response",
    "SMD": "Stable metabolic disease",
    "PMD": "Progressive metabolic disease",
}
_TOP_TISSUES, _REFERENCE_TOP_TISSUES = 7.0, 5.0
_MOST_MARKS, _MOST_CLOSE_UPS, _PICKER_SLICES = 12, 200, 25
_CLOSE_UP_FWHMS, _CLOSE_UP_DIAMETERS = 12, 2.5


def compare_page(findings: Findings) -> str:
    runs, percist = (findings.baseline, findings.followup), findings.percist
    body = find_body(runs[0].scan.data)
    # One window for both scans, so that a change in grey is a change in uptake.
    top = float(f"{_TOP_TISSUES * body.level:.2g}")
    numbered = list(enumerate(findings.lesions, 1))
    overviews = [
        {
            "title": title.capitalize(),
            "pictures": [
                projection(run.scan, view, top=top, labels=run.labels) for view in ("coronal", "sagittal")
            ],
            "marks": [
                (number, getattr(lesion, f"{side}_mm"))
                for number, lesion in numbered[:_MOST_MARKS]
                if getattr(lesion, f"{side}_labels")
            ],
        }
        for run, title, side in zip(runs, TITLES, ("baseline", "followup"), strict=True)
    ]
    rows = [
        {
            "number": number,
            "lesion": lesion,
            "close_ups": _close_ups(runs, lesion) if number <= _MOST_CLOSE_UPS else [],
        }
        for number, lesion in numbered
    ]
    reference_top = _REFERENCE_TOP_TISSUES * body.level
    return render_page(
        "compare.html",
        findings=findings,
        percist=percist,
        response_title=_RESPONSES.get(percist.response or ""),
        unit=runs[0].scan.unit,
        top=top,
        overviews=overviews,
        rows=rows,
        most_marks=_MOST_MARKS,
        references=_references(findings, reference_top),
        picker=_picker(runs[0], body.box[1], reference_top) if percist.lacks_reference else [],
    )


def _close_ups(runs: tuple[TimePoint, TimePoint], lesion: LesionChange) -> list[Picture | None]:
    volume, hottest = lesion.changes["volume_ml"], lesion.changes["max"]
    diameter_mm = 2 * sphere_radius_mm(max(volume.baseline or 0, volume.followup or 0))
    field_mm = max(_CLOSE_UP_FWHMS * runs[0].fwhm_mm, _CLOSE_UP_DIAMETERS * diameter_mm)
    top = max(hottest.baseline or 0, hottest.followup or 0)
    return [
        None
        if seen is None
        else slice_through(
            run.scan, "axial", point_mm, top=top, labels=run.labels, field_mm=field_mm, size_px=128
        )
        for run, point_mm, seen in zip(
            runs, (lesion.baseline_mm, lesion.followup_mm), (hottest.baseline, hottest.followup), strict=True
        )
    ]


def _references(findings: Findings, top: float) -> list[dict[str, Any]]:
    if not (references := findings.percist.references):
        return []
    radius_mm = LIVER_RADIUS_MM if findings.percist.organ == "liver" else AORTA_RADIUS_MM
    shown = []
    for run, title, reference in zip((findings.baseline, findings.followup), TITLES, references, strict=True):
        picture = slice_through(
            run.scan, "axial", reference.centre_mm, top=top, labels=run.labels, field_mm=300
        )
        radii = np.linalg.norm(picture.to_share[:, :3], axis=1) * radius_mm
        shown.append(
            {"title": title.capitalize(), "picture": picture, "reference": reference, "radii": radii.tolist()}
        )
    return shown


def _picker(run: TimePoint, depths_vox: slice, top: float) -> list[dict[str, Any]]:
    """Coronal slices through the body, each with the matrix that takes a place in it to RAS mm."""
    scan, slices = run.scan, []
    for depth in np.unique(np.linspace(depths_vox.start, depths_vox.stop - 1, _PICKER_SLICES).round()):
        picture = slice_through(
            scan, "coronal", apply_affine(scan.affine, (0, depth, 0)), top=top, size_px=520
        )
        to_place = np.vstack([picture.to_share, np.linalg.inv(scan.affine)[1], (0, 0, 0, 1)])
        x, y, by_depth, offset = np.linalg.inv(to_place)[:3].T
        slices.append(
            {"uri": picture.uri, "to_mm": np.column_stack([x, y, offset + depth * by_depth]).tolist()}
        )
    return slices
