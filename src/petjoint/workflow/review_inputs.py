"""The edits, regions and anatomy that users give with a scan, read and checked before any time is spent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from petjoint.io.results.edits import read_edits
from petjoint.model.edits import Edits
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.patch import corners
from petjoint.model.region import Region
from petjoint.workflow.regions import chosen_regions
from petjoint.workflow.review import Review

RegionFile = ImageSource


def gather_review(
    scan: Image,
    edits: Edits | str | Path | None,
    within: RegionFile | Sequence[RegionFile],
    exclude: RegionFile | Sequence[RegionFile],
) -> tuple[Review, tuple[str, ...]]:
    """The review of a scan in the working layout, and notes on its regions."""
    notes: list[str] = []

    def regions(sources: RegionFile | Sequence[RegionFile]) -> list[Region]:
        found = []
        for source in [sources] if isinstance(sources, RegionFile) else sources:
            own, own_notes = chosen_regions(source, scan)
            found += own
            notes.extend(own_notes)
        return found

    if edits is not None and not isinstance(edits, Edits):
        edits = read_edits(Path(edits))
    return Review(scan, edits, regions(within), regions(exclude)), tuple(notes)


def check_anatomy(anatomy: Image, scan: Image) -> None:
    ends = [apply_affine(each.affine, corners(np.subtract(each.data.shape, 1))) for each in (anatomy, scan)]
    if (np.min(ends, axis=1).max(axis=0) > np.max(ends, axis=1).min(axis=0)).any():
        raise PetjointError("The anatomical image does not overlap the scan. Align the two first.")
