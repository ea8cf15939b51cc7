"""The edits file that the report saves."""

import json
import os
import re
from pathlib import Path
from typing import Any

from petjoint.io.results.folders import output_file
from petjoint.model.edits import FORMAT_VERSION, Edit, Edits
from petjoint.model.errors import PetjointError

_LARGEST_BYTES = 1 << 20
# Browsers add " (1)" to a name that is taken, and some add ".txt".
_REVIEW = re.compile(r"(?i)edits\b.*\.json(\.txt)?")
_SAVED_AT = re.compile(r"\d{8}-\d{6}")


def reviews_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _REVIEW.fullmatch(path.name) and path.is_file())


def saved_review(folder: Path) -> Path | None:
    """The newest review in a folder. The time in a download's name outlasts copying, so it goes first."""
    reviews = reviews_in(folder)
    latest = max((time for path in reviews for time in _SAVED_AT.findall(path.name)), default="")
    current = [path for path in reviews if latest in path.name or not _SAVED_AT.search(path.name)]
    return max(current, key=lambda path: (path.stat().st_mtime_ns, len(path.name)), default=None)


def write_edits(edits: Edits, path: Path) -> None:
    content = json.dumps(edits.as_record(), ensure_ascii=False).encode()
    if len(content) > _LARGEST_BYTES:
        raise PetjointError("The edits would be over 1 MB. Remove some.")
    with output_file(path) as staging, staging.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def read_edits(path: Path) -> Edits:
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES + 1)
    return parse_edits(content, path)


def parse_edits(content: bytes, path: Path | str) -> Edits:
    """`path` is what messages call it."""
    if len(content) > _LARGEST_BYTES:
        raise PetjointError(f"{path} is over 1 MB, too large for edits. Give the file that the report saved.")
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise PetjointError(
            f"{path} is not JSON in UTF-8 ({error}). Correct it, or save the edits from the report again."
        ) from None
    if not isinstance(record, dict) or not isinstance(record.get("edits"), list):
        raise PetjointError(f'{path} has no list of "edits". Give the file that the report saved.')
    if (found := record.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise PetjointError(
            f"{path} has format_version {found!r}, and this petjoint reads 1 to {FORMAT_VERSION}. "
            "Update petjoint, or save the edits from the report again."
        )
    # A misspelt kept_mm would make every lesion count as seen.
    if unknown := record.keys() - {"format_version", "edits", "kept_mm", "confirmed"}:
        raise PetjointError(f'{path} has the unknown key {min(unknown)!r}. Use only "edits" and "kept_mm".')
    if not isinstance(confirmed := record.get("confirmed", True), bool):
        raise PetjointError(f'{path}: Give "confirmed" as true or false, without quotes.')
    edits = [edit_of(entry, f"{path}, edit {number}") for number, entry in enumerate(record["edits"], 1)]
    try:
        return Edits(tuple(edits), record.get("kept_mm"), confirmed, in_order=found != 1)
    except PetjointError as error:
        raise PetjointError(f"{path}, kept_mm: {error}") from None


def edit_of(entry: Any, where: str) -> Edit:
    if not isinstance(entry, dict) or not {"action", "points_mm"} <= entry.keys():
        raise PetjointError(f'{where}: Give each edit an "action" and "points_mm".')
    action: Any = str(entry["action"]).strip().lower()
    try:
        name: Any = entry.get("name", None if action == "name" else "")
        return Edit(action, entry["points_mm"], name, entry.get("volume_ml"), entry.get("along"))
    except PetjointError as error:
        raise PetjointError(f"{where}: {error}") from None
