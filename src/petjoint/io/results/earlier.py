"""Whether a run may replace the result in its folder without losing work."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.images.formats import read_image_file
from petjoint.io.results.records import write_record
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

FORMAT_VERSION = 1
_INPUT = ".petjoint-input.json"
_MOST_SAMPLES = 100_000
_SUMS = 61
# Far above the rounding of float32, and far below what noise does to a sum.
_TOLERANCE = 1e-5


class Rerun:
    """A run of a scan. It keeps only the scan's fingerprint, so that the scan itself can be freed."""

    def __init__(self, scan: Image, *, has_edits: bool) -> None:
        self._has_edits = has_edits
        self._fingerprint = fingerprint_of(scan)

    def save(self, folder: Path) -> None:
        write_record(folder / _INPUT, FORMAT_VERSION, {"fingerprint": self._fingerprint.tolist()})

    def check(self, folder: Path) -> None:
        """Refuse to replace a review with none, or the result of another scan."""
        if not self._has_edits and review_in(folder) is not None:
            raise PetjointError(
                f"{folder} holds a reviewed result, and this run has no edits. Give them with --edits, "
                "choose another folder, or pass --overwrite."
            )
        known = False
        for stored in _stored_fingerprints(folder):
            if is_same_scan(self._fingerprint, stored):
                return
            known = True
        if known:
            raise PetjointError(
                f"{folder} holds the result of another scan. Choose another folder, or pass --overwrite."
            )


def is_same_scan(fingerprint: np.ndarray, other: np.ndarray | None) -> bool:
    return other is not None and np.allclose(fingerprint, other, rtol=_TOLERANCE, atol=_TOLERANCE)


def stored_fingerprint(folder: Path) -> np.ndarray | None:
    return next(_stored_fingerprints(folder), None)


def _stored_fingerprints(folder: Path) -> Iterator[np.ndarray]:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        yield np.array(json.loads((folder / _INPUT).read_bytes())["fingerprint"], float)
    # Older folders have none, and a dynamic scan's stored sum may be the input now.
    with suppress(FileNotFoundError, PetjointError):
        yield fingerprint_of(read_image_file(folder / "scan.nii.gz"))


def fingerprint_of(scan: Image) -> np.ndarray:
    """The grid, and interleaved sums of voxels as shares of their mean, which no unit or weight changes."""
    scan = scan.canonical(copy=False)
    step = math.ceil(np.cbrt(math.prod(scan.data.shape[:3]) / _MOST_SAMPLES))
    some = np.nan_to_num(scan.data[::step, ::step, ::step].astype(float), posinf=0, neginf=0)
    if scan.is_dynamic:
        some = np.average(some, axis=3, weights=scan.frames.duration_s if scan.frames else None)
    sums = np.bincount(np.arange(some.size) % _SUMS, some.ravel(), _SUMS)
    return np.r_[scan.data.shape[:3], scan.affine[:3].ravel(), sums / (np.abs(sums).mean() or 1)]


def review_in(folder: Path) -> list[dict[str, Any]] | None:
    """The edits of a reviewed result, as run.json has them. An unreviewed or damaged one gives None."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
        return record["edits"] if record["edits"] or record["reviewed"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
