"""The record in a scan's folder, by which a later batch knows the scan, and knows it to be done."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from petjoint.io.checksums import file_checksum
from petjoint.io.results.folders import output_file
from petjoint.io.results.listing import LISTING, changed_among, written_before
from petjoint.io.results.records import read_fields, write_record

FORMAT_VERSION = 2
_NAME = ".petjoint-scan.json"


@dataclass(frozen=True, kw_only=True)
class ScanRecord:
    """Version 1 has only the first four fields.

    Attributes
    ----------
    fingerprint
        Of the job. It is empty if the result has been reviewed in place since.
    files, state
        What was written, as seen from the batch's folder, and a quick digest of that.
    content
        The scan's part of the tables and of the index.
    listing, derivatives
        Checksums of the folder's listing, and of the files that were written outside the folder.
    bids_source
        The scan's path inside its data set.
    place, scan_bytes
        Find the folder of a scan that has no id of its own.
    reviews, review
        A digest of the reviews that lay in the folder, and the name of the newest.
    """

    fingerprint: str
    files: list[str]
    state: str
    content: dict[str, Any]
    listing: str = ""
    derivatives: dict[str, str] = field(default_factory=dict)
    bids_source: str = ""
    place: str = ""
    scan_bytes: int = 0
    reviews: str = ""
    review: str = ""

    def write(self, folder: Path) -> None:
        with output_file(folder / _NAME) as staging:
            write_record(staging, FORMAT_VERSION, asdict(self))

    def is_whole(self, folder: Path) -> bool:
        """Whether the folder holds the result that the batch left there, though perhaps changed by hand."""
        return self.is_intact(folder) or (
            all((folder.parent / name).is_file() for name in (*self.files, f"{folder.name}/{LISTING}"))
            and self.listing == file_checksum(folder / LISTING)
        )

    def is_intact(self, folder: Path) -> bool:
        with suppress(OSError):
            return self.state == _state(folder, self.files)
        return False

    def changed_derivatives(self, folder: Path) -> list[str]:
        outside = [name for name in self.files if not name.startswith(f"{folder.name}/")]
        return changed_among(
            folder.parent, {name: self.derivatives.get(name) for name in outside}, folder / _NAME
        )


def read_record(folder: Path) -> ScanRecord | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        return ScanRecord(**read_fields(folder / _NAME, FORMAT_VERSION))
    return None


def written_files(folder: Path, derivatives: list[Path]) -> dict[str, Any]:
    """The fields of a record that describe what has just been written."""
    outside = {path.relative_to(folder.parent).as_posix(): file_checksum(path) for path in derivatives}
    files = [*(f"{folder.name}/{name}" for name in sorted(written_before(folder))), *outside]
    listing = file_checksum(folder / LISTING)
    return {"files": files, "state": _state(folder, files), "listing": listing, "derivatives": outside}


def _state(folder: Path, files: list[str]) -> str:
    """Outlasts copying the folder, but not a missing file or another run's result in it."""
    sizes = str([(folder.parent / name).stat().st_size for name in files]).encode()
    texts = [path.read_bytes() for name in ("run.json", "lesions.csv") if (path := folder / name).exists()]
    return hashlib.sha256(b"".join([sizes, *texts])).hexdigest()
