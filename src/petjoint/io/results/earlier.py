"""Whether a run may replace the result in its folder without losing work."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.images.formats import read_image_file
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

_MOST_SAMPLES = 500_000
# Far above the rounding of float32, and far below the noise of any scan.
_TOLERANCE = 1e-4


class Rerun:
    """A run of a scan. It keeps only a sample of the voxels, so that the scan itself can be freed."""

    def __init__(self, scan: Image, *, has_edits: bool) -> None:
        scan = scan.canonical(copy=False)
        self._has_edits = has_edits
        self._grid = Image(np.broadcast_to(0, scan.data.shape[:3]), scan.affine)
        self._step = math.ceil(np.cbrt(scan.data.size / _MOST_SAMPLES))
        self._frames = self._sample(scan)
        self._matched: tuple[int, int] | None = None

    def check(self, folder: Path) -> None:
        """Refuse to replace a review with none, or the result of another scan."""
        if not self._has_edits and review_in(folder) is not None:
            raise PetjointError(
                f"{folder} holds a reviewed result, and this run has no edits. Give them with --edits, "
                "choose another folder, or pass --overwrite."
            )
        stored = folder / "scan.nii.gz"
        try:
            state = stored.stat()
            if (version := (state.st_ino, state.st_mtime_ns)) == self._matched:
                return
            earlier = read_image_file(stored).canonical(copy=False)
        except (FileNotFoundError, PetjointError):
            # Running again is how a damaged result is mended.
            return
        if not self._is_same(earlier):
            raise PetjointError(
                f"{folder} holds the result of another scan. Choose another folder, or pass --overwrite."
            )
        self._matched = version

    def _is_same(self, earlier: Image) -> bool:
        """Another unit or weight scales the voxels, and other frames make another sum of them."""
        if not self._grid.same_grid(earlier):
            return False
        stored = self._sample(earlier)
        weights = np.linalg.lstsq(self._frames, stored, rcond=None)[0]
        return bool(np.abs(self._frames @ weights - stored).max() <= _TOLERANCE * np.abs(stored).max())

    def _sample(self, scan: Image) -> np.ndarray:
        """A column for each frame."""
        some = scan.data[:: self._step, :: self._step, :: self._step].astype(float)
        return np.nan_to_num(some, posinf=0, neginf=0).reshape(math.prod(some.shape[:3]), -1)


def review_in(folder: Path) -> list[dict[str, Any]] | None:
    """The edits of a reviewed result, as run.json has them. An unreviewed or damaged one gives None."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
        return record["edits"] if record["edits"] or record["reviewed"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
