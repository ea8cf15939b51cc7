"""Whether a file that petjoint 0.1.0 wrote has been changed since. That release kept no checksums."""

import csv
import json
import math
from contextlib import suppress
from pathlib import Path

# Copying a folder gives its files new times, in any order.
_COPYING_S = 2
# Other programs fill in the time, the level or the system.
_GZIP_START = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LESION_COLUMNS = 27
_COHORT_COLUMNS = {"scans.csv": 16, "lesions.csv": 2 + _LESION_COLUMNS}
_SUMMED = ("volume_ml", "tlg", "total_corrected")


def is_changed(path: Path, written_last: Path) -> bool:
    """By its time, and by its content, which still tells in a copy of the folder."""
    if path.name.endswith(".nii.gz"):
        with path.open("rb") as file:
            return file.read(len(_GZIP_START)) != _GZIP_START
    if path.stat().st_mtime > written_last.stat().st_mtime + _COPYING_S:
        return True
    if path.name not in ("scans.csv", "lesions.csv", "excluded.csv"):
        return False
    with (
        suppress(ValueError, KeyError, TypeError, csv.Error),
        path.open(encoding="utf-8", newline="") as file,
    ):
        table = csv.DictReader(file)
        rows, width = list(table), len(table.fieldnames or ())
        if not (run := path.with_name("run.json")).exists():
            return width != _COHORT_COLUMNS[path.name]
        record = json.loads(run.read_bytes())
        names = {"", *(edit["name"] for edit in record["edits"])}
        is_excluded = path.name == "excluded.csv"
        return not (
            width == _LESION_COLUMNS
            and all(row["excluded"] == str(is_excluded) for row in rows)
            and all(row["name"] in names or row["name"].removeprefix("'") in names for row in rows)
            and all(
                is_excluded or math.isclose(sum(float(row[name]) for row in rows), total, rel_tol=1e-5)
                for name, total in record["totals"].items()
                if name in _SUMMED
            )
        )
    return True
