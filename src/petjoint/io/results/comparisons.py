"""The files of a comparison, and the matches that users correct."""

from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from petjoint.io.results.records import write_record
from petjoint.io.tables import write_table
from petjoint.io.user_tables import read_rows
from petjoint.model.comparison import WITH_INTERVALS, Change, Findings, LesionChange, Pair
from petjoint.response.changes import MEASURES

FORMAT_VERSION = 1
_SIDES = ("baseline", "followup")
_COLUMNS = (
    *("status", "name", "baseline_labels", "followup_labels"),
    *(
        f"{name}_{part}"
        for name in MEASURES
        for part in (*_SIDES, "change_percent", *(["exceeds_interval"] * (name in WITH_INTERVALS)))
    ),
    *(f"{side}_{axis}_mm" for side in _SIDES for axis in "xyz"),
    "unit",
)


def read_matches(path: Path) -> list[Pair]:
    return [(row.whole("baseline"), row.whole("followup")) for row in read_rows(path, _SIDES)]


def write_comparison(findings: Findings, folder: Path) -> None:
    unit = findings.baseline.scan.unit
    write_table(
        folder / "changes.csv", _COLUMNS, (_row(lesion) | {"unit": unit} for lesion in findings.lesions)
    )
    # A lesion left out here is judged again, whereas one listed alone would be forced to be new or vanished.
    pairs = [
        dict(zip(_SIDES, pair, strict=True))
        for lesion in findings.lesions
        if lesion.status in ("matched", "new", "vanished")
        for pair in product(lesion.baseline_labels or [None], lesion.followup_labels or [None])
    ]
    write_table(folder / "matches.csv", _SIDES, pairs)
    write_record(folder / "comparison.json", FORMAT_VERSION, _record(findings))


def _change(change: Change) -> dict[str, Any]:
    return asdict(change) | {"change_percent": change.percent}


def _row(lesion: LesionChange) -> dict[str, Any]:
    row: dict[str, Any] = {"status": lesion.status, "name": lesion.name}
    for side in _SIDES:
        row[f"{side}_labels"] = tuple(map(str, getattr(lesion, f"{side}_labels")))
        row |= {
            f"{side}_{axis}_mm": value
            for axis, value in zip("xyz", getattr(lesion, f"{side}_mm"), strict=True)
        }
    for name, change in lesion.changes.items():
        row |= {f"{name}_{part}": value for part, value in _change(change).items()}
    return row


def _record(findings: Findings) -> dict[str, Any]:
    percist = findings.percist
    return {
        "unit": findings.baseline.scan.unit,
        "reviewed": {side: getattr(findings, side).reviewed for side in _SIDES},
        "percist": asdict(percist)
        | {"provisional": percist.provisional, "target": percist.target and _change(percist.target)},
        "totals": {name: _change(change) for name, change in findings.totals.items()},
        "alignment": asdict(findings.alignment) | {"matrix": findings.alignment.matrix.tolist()},
        "lesions": [_row(lesion) for lesion in findings.lesions],
        "warnings": findings.warnings,
    }
