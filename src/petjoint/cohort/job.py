"""One scan of a batch, and the name of its folder."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from petjoint.cohort.options import NOT_PER_SCAN, named_paths, option_values
from petjoint.io.images.formats import has_image_ending
from petjoint.io.images.scan_files import files_of
from petjoint.io.regions.names import stem_of
from petjoint.model.run_options import RunOptions

_NAME_LENGTH = 40
_DIGEST_LENGTH = 10


@dataclass(frozen=True, kw_only=True)
class Job:
    """A scan and what to do with it, in a form that can be sent to another process.

    Attributes
    ----------
    id
        Names its folder and its rows.
    path
        Absolute.
    shown_path
        The path as the user gave it, or empty if the user gave an id to stand in its place.
    files, voxels
        Set if finding the scan has told them already, so that its folder is not searched again.
    bids_root
        The data set that it belongs to, if derivatives are to be written.
    """

    id: str
    path: Path
    shown_path: str
    options: RunOptions
    files: tuple[Path, ...] = ()
    voxels: int | None = None
    bids_root: Path | None = None

    def fingerprint(self) -> str:
        """Changes when the scan, a file that an option names, an option or petjoint's version does."""
        values = option_values(self.options)
        return _digest(
            [
                petjoint_version(),
                {name: value for name, value in values.items() if name not in NOT_PER_SCAN},
                _digest_of_files(self.files or files_of(self.path)),
                [_digest_of_files(files_of(path)) for path in named_paths(self.options)],
                self.path,
            ]
        )


@cache
def petjoint_version() -> str:
    return version("petjoint")


def absolute(path: Path) -> Path:
    """One spelling for each input. A file that is a link keeps its name, which tells its format."""
    path = path.expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def default_id(path: Path, name: str | None = None) -> str:
    """The name, and a digest of the absolute path, so that no other scan has a say in it."""
    name = name or (stem_of(path) if has_image_ending(path) else path.name)
    readable = re.sub(r"[^\w.-]+", "_", name)[:_NAME_LENGTH].strip("._-") or "scan"
    return f"{readable}-{_digest(path)[:_DIGEST_LENGTH]}"


def _digest_of_files(files: Sequence[Path]) -> str:
    """By size and time of change: reading a whole cohort to see that it is done would take too long."""
    states = map(os.stat, files)
    return _digest(
        [(file, state.st_size, state.st_mtime_ns) for file, state in zip(files, states, strict=True)]
    )


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
