"""A comparison as flat rows, which are those of its CSV files."""

from collections.abc import Mapping
from typing import Any

from petjoint.model.comparison import WITH_INTERVALS, Change, Course, Findings, LesionChange, Point
from petjoint.model.tables import Row
from petjoint.response.changes import MEASURES, TOTALS, change_in

SIDES = ("baseline", "followup")
_CHANGE = ("change_percent", "exceeds_interval", "change_percent_low", "change_percent_high")


def _parts(name: str, plain: tuple[str, ...], more: tuple[str, ...] = ()) -> list[str]:
    parts = (*plain, *more, *_CHANGE) if name in WITH_INTERVALS else (*plain, _CHANGE[0])
    return [f"{name}_{part}".removesuffix("_") for part in parts]


_CHANGE_COLUMNS = (
    *("status", "name", "baseline_labels", "followup_labels"),
    *(column for name in MEASURES for column in _parts(name, SIDES)),
    *(f"{side}_{axis}_mm" for side in SIDES for axis in "xyz"),
    *("unit", "lesion", "site", "target", "caution"),
)
COURSE_COLUMNS = (
    *("lesion", "name", "site", "time", "run", "status", "labels"),
    *(column for name in MEASURES for column in _parts(name, ("",), ("low", "high"))),
    *("x_mm", "y_mm", "z_mm", "unit", "caution"),
)
TOTAL_COLUMNS = (
    *("time", "run"),
    *(column for name in TOTALS for column in _parts(name, ("",), ("low", "high"))),
    *("unit", "percist", "provisional", "reason"),
)


def change_columns(course: Course) -> tuple[str, ...]:
    return _CHANGE_COLUMNS if len(course.runs) == 2 else ("time", "run", *_CHANGE_COLUMNS)


def change_rows(course: Course) -> tuple[Row, ...]:
    """A row for each lesion and follow-up."""
    return tuple(
        _row(change_columns(course), {"time": time, "run": findings.followup.id, **row})
        for time, findings in enumerate(course.followups, 1)
        for row in rows_of(findings)
    )


def rows_of(findings: Findings) -> list[Row]:
    return [_row(_CHANGE_COLUMNS, _change_cells(findings, lesion)) for lesion in findings.lesions]


def course_rows(course: Course) -> tuple[Row, ...]:
    """A row for each lesion and run."""
    rows = []
    for track in course.tracks:
        for time, sighting in enumerate(track.sightings):
            cells = {"lesion": track.number, "name": track.name, "site": track.site, "status": sighting.state}
            cells |= {"labels": tuple(map(str, sighting.labels)), "caution": sighting.caution}
            cells |= _at(course, time, track.sightings[0].values, sighting.values) | _position(
                "", sighting.centre_mm
            )
            rows.append(_row(COURSE_COLUMNS, cells))
    return tuple(rows)


def total_rows(course: Course) -> tuple[Row, ...]:
    """A row for each run."""
    verdicts = [
        {"percist": each.response, "provisional": each.response and each.provisional, "reason": each.reason}
        for each in (findings.percist for findings in course.followups)
    ]
    return tuple(
        _row(TOTAL_COLUMNS, _at(course, time, course.sums[0], course.sums[time]) | verdict)
        for time, verdict in enumerate([{}, *verdicts])
    )


def change_record(change: Change) -> dict[str, Any]:
    values = change.percent, change.exceeds_interval, *(change.interval_percent or (None, None))
    return dict(zip((*SIDES, *_CHANGE), (change.baseline, change.followup, *values), strict=True))


def _row(columns: tuple[str, ...], cells: Mapping[str, Any]) -> Row:
    return Row({column: cells.get(column) for column in columns})


def _flat(changes: Mapping[str, Change]) -> dict[str, Any]:
    return {
        f"{name}_{part}": value
        for name, each in changes.items()
        for part, value in change_record(each).items()
    }


def _position(prefix: str, point_mm: Point) -> dict[str, Any]:
    return {f"{prefix}{axis}_mm": value for axis, value in zip("xyz", point_mm, strict=True)}


def _at(course: Course, time: int, first: Mapping[str, float], now: Mapping[str, float]) -> dict[str, Any]:
    """One time's measures, and their changes from the baseline."""
    changes = {name: change_in(name, first, now) for name in now if time}
    return {
        "time": time,
        "run": course.runs[time].id,
        "unit": course.baseline.scan.unit,
        **now,
        **_flat(changes),
    }


def _change_cells(findings: Findings, lesion: LesionChange) -> dict[str, Any]:
    cells = _flat(lesion.changes) | {"status": lesion.status, "name": lesion.name, "caution": lesion.caution}
    cells |= {
        "unit": findings.baseline.scan.unit,
        "lesion": lesion.number,
        "site": lesion.site,
        "target": findings.target_of(lesion),
    }
    for side, sighting in zip(SIDES, lesion.sightings, strict=True):
        cells |= {f"{side}_labels": tuple(map(str, sighting.labels))} | _position(
            f"{side}_", sighting.centre_mm
        )
    return cells
