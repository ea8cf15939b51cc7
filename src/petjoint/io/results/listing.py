"""The list of what petjoint wrote into a folder, which is all that it replaces unasked."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from petjoint.io.checksums import file_checksum
from petjoint.io.results import unlisted
from petjoint.io.results.records import write_record

# Version 1 is a bare list of names.
FORMAT_VERSION = 2
LISTING = ".petjoint-files"


def files_in(folder: Path) -> Iterator[str]:
    # Unlike rglob, this passes over the staging folder of another run that vanishes meanwhile.
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return (path.relative_to(folder).as_posix() for path in paths)


def write_listing(folder: Path) -> None:
    checksums = {name: file_checksum(folder / name) for name in sorted(files_in(folder))}
    write_record(folder / LISTING, FORMAT_VERSION, {"files": checksums})


def written_before(folder: Path) -> dict[str, str | None]:
    """Each file's name, and its checksum as written if that is known."""
    try:
        record = json.loads((folder / LISTING).read_bytes())
        return dict.fromkeys(record) if isinstance(record, list) else dict(record["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def changed_files(folder: Path) -> list[str]:
    return changed_among(folder, written_before(folder), folder / LISTING)


def changed_among(folder: Path, checksums: Mapping[str, str | None], written_last: Path) -> list[str]:
    """Those that someone else has changed. One that is gone or empty holds no work."""

    def is_changed(path: Path, checksum: str | None) -> bool:
        if not path.is_file() or not path.stat().st_size:
            return False
        return file_checksum(path) != checksum if checksum else unlisted.is_changed(path, written_last)

    return [name for name, checksum in checksums.items() if is_changed(folder / name, checksum)]
