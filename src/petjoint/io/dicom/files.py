"""Telling DICOM files from others, without the slow import of pydicom."""

import os
from collections.abc import Iterator
from pathlib import Path

from petjoint.io.images.formats import has_image_ending


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives and planning systems leave out the preamble, and start with an element of group 2 or 8.
    is_bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0" and not has_image_ending(path)
    return start[128:] == b"DICM" or is_bare


def without_dicomdir(path: Path) -> Path:
    """A disc's index stands for the folder that it is in."""
    return path.parent if path.name.upper() == "DICOMDIR" and not path.is_dir() else path


def files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield from sorted(sibling for sibling in path.parent.iterdir() if sibling.is_file())
        return
    visited = set()
    for folder, below, names in os.walk(path, followlinks=True):
        visited.add(Path(folder).resolve())
        below[:] = sorted(name for name in below if Path(folder, name).resolve() not in visited)
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names)))
