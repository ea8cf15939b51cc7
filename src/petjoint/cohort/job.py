"""One scan of a batch."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

from petjoint.cohort.options import (
    FOLDER,
    ID,
    NOT_PER_SCAN,
    changed,
    given_values,
    named_paths,
    option_values,
    with_paths,
)
from petjoint.io.checksums import text_checksum
from petjoint.io.images.scan_files import files_of
from petjoint.model.batch_options import BatchOptions
from petjoint.model.psf import Psf


@dataclass(frozen=True, kw_only=True)
class Job:
    """A scan and what to do with it, in a form that can be sent to another process.

    Attributes
    ----------
    id
        Names its folder and its rows. It is empty until the batch has chosen one, unless the input gives it.
    path
        Absolute.
    shown_path
        The path as the user gave it, or empty if the user gave an id to stand in its place.
    psf
        Applies where the options give no FWHM.
    files, voxels
        Set if finding the scan has told them already, so that its folder is not searched again.
    bids_root
        The data set that it belongs to, if derivatives are to be written.
    """

    id: str = ""
    path: Path
    shown_path: str
    options: BatchOptions
    psf: Psf | None = None
    covariates: Mapping[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    voxels: int | None = None
    bids_root: Path | None = None

    @property
    def scan_files(self) -> Sequence[Path]:
        return self.files or files_of(self.path)

    @property
    def scan_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.scan_files)

    @property
    def home(self) -> Path:
        """The folder that holds the scan."""
        return self.path if self.path.is_dir() else self.path.parent

    def filled_in(self) -> "Job":
        """With its own folder and id in the paths of its options."""
        values = with_paths(
            option_values(self.options),
            lambda text: text.replace(ID, self.id).replace(FOLDER, str(self.home)),
        )
        return replace(self, options=changed(self.options, values))

    def place(self, output: Path) -> str:
        """Where the scan lies as seen from the output, which holds when both are moved together."""
        return digest([_seen_from(output, self.path), self.options.reading.series])

    def fingerprint(self, output: Path) -> str:
        """Changes when the scan, a file that an option names, an option or petjoint's version does."""
        values = with_paths(given_values(self.options), lambda text: _seen_from(output, text))
        named = [file for _, path in named_paths(self.options) for file in files_of(path)]
        # By size and time of change: reading a whole cohort to see that it is done would take too long.
        states = [(file, file.stat()) for file in (*self.scan_files, *named)]
        return digest(
            [
                petjoint_version(),
                {name: value for name, value in values.items() if name not in NOT_PER_SCAN},
                self.psf,
                self.place(output),
                [(_seen_from(output, file), state.st_size, state.st_mtime_ns) for file, state in states],
            ]
        )


@cache
def petjoint_version() -> str:
    return version("petjoint")


def absolute(path: Path) -> Path:
    """One spelling for each input. A file that is a link keeps its name, which tells its format."""
    path = path.expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def digest(content: object) -> str:
    return text_checksum(json.dumps(content, sort_keys=True, default=str))


def _seen_from(output: Path, path: str | Path) -> str:
    return os.path.relpath(path, output) if Path(path).anchor == output.anchor else str(path)
