"""The files of a comparison, and the matches that users correct."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from petjoint.io.results.records import write_record
from petjoint.io.tables import write_table
from petjoint.io.user_tables import read_rows
from petjoint.model.comparison import Course, Findings, Match
from petjoint.model.errors import PetjointError
from petjoint.response import tables

FORMAT_VERSION = 1


def read_matches(path: Path, run_count: int) -> list[Match]:
    *columns, further = _match_columns(run_count + 1)
    rows = read_rows(path, columns)
    if any(row.text(further) for row in rows):
        raise PetjointError(
            f"{path} holds the labels of more than {run_count} runs. Keep the columns of these."
        )
    return [tuple(map(row.whole, columns)) for row in rows]


def write_comparison(course: Course, folder: Path, provenance: Mapping[str, Any]) -> None:
    columns = _match_columns(len(course.runs))
    write_table(folder / "changes.csv", tables.change_columns(course), tables.change_rows(course))
    write_table(
        folder / "matches.csv",
        columns,
        (dict(zip(columns, match, strict=True)) for match in _matches(course)),
    )
    record = {"unit": course.baseline.scan.unit, "runs": [run.id for run in course.runs], **_record(course)}
    if len(course.runs) > 2:
        write_table(folder / "course.csv", tables.COURSE_COLUMNS, tables.course_rows(course))
        write_table(folder / "totals.csv", tables.TOTAL_COLUMNS, tables.total_rows(course))
        record["followups"] = [_record(each) for each in course.followups]
    write_record(
        folder / "comparison.json",
        FORMAT_VERSION,
        record
        | {"given_matches": course.given_matches, "warnings": course.warnings, "provenance": provenance},
    )


def keep_given_matches(folder: Path) -> None:
    """Refuse to replace a comparison that holds a user's matches by one that has none."""
    path = folder / "comparison.json"
    if path.is_file() and json.loads(path.read_bytes() or "{}").get("given_matches"):
        raise PetjointError(
            f"{folder} holds corrected matches, which would be lost. Pass --matches "
            f"{folder / 'matches.csv'}, choose another folder, or pass --overwrite."
        )


def _match_columns(run_count: int) -> tuple[str, ...]:
    return (*tables.SIDES, *(f"followup{time}" for time in range(2, run_count)))


def _matches(course: Course) -> Iterator[Match]:
    """A row for each lesion, and one more for each further part of it."""
    for track in course.tracks:
        # A lesion left out here is judged again, whereas an empty cell would force it to be absent.
        if all(each.state in ("outlined", "absent", "unmatched") for each in track.sightings):
            first = [each.labels[0] if each.labels else None for each in track.sightings]
            yield tuple(first)
            for time, sighting in enumerate(track.sightings):
                yield from ((*first[:time], label, *first[time + 1 :]) for label in sighting.labels[1:])


def _record(findings: Findings) -> dict[str, Any]:
    percist = findings.percist
    return {
        "reviewed": {side: getattr(findings, side).reviewed for side in tables.SIDES},
        "percist": asdict(percist)
        | {
            "provisional": percist.provisional,
            "target": percist.target and tables.change_record(percist.target),
        },
        "totals": {name: tables.change_record(change) for name, change in findings.totals.items()},
        "alignment": asdict(findings.alignment) | {"matrix": findings.alignment.matrix.tolist()},
        "lesions": tables.rows_of(findings),
    }
