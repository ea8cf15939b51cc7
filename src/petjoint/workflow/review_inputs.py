"""The edits, regions and anatomy that users give with a scan, read and checked before any time is spent."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from petjoint.io.results.edits import read_edits
from petjoint.model.edits import Edits
from petjoint.model.errors import PetjointError
from petjoint.model.given import Given
from petjoint.model.image import Image, ImageSource
from petjoint.model.patch import corners
from petjoint.model.psf import Psf
from petjoint.model.region import Region
from petjoint.workflow.regions import chosen_regions

RegionFile = ImageSource


def gather_given(
    scan: Image, psf: Psf | None, edits: Edits | str | Path | None, **files: RegionFile | Sequence[RegionFile]
) -> Given:
    """For a scan in the working layout. Each keyword is an option that takes regions."""
    notes, regions = scan.notes, dict[str, tuple[Region, ...]]()
    for option, sources in files.items():
        for source in [sources] if isinstance(sources, RegionFile) else sources:
            own, own_notes = chosen_regions(source, scan)
            regions[option] = (*regions.get(option, ()), *own)
            notes += own_notes
    if edits is not None and not isinstance(edits, Edits):
        edits = read_edits(Path(edits))
    return Given(psf=psf, edits=edits, regions=regions, notes=notes)


def check_anatomy(anatomy: Image, scan: Image) -> None:
    ends = [apply_affine(each.affine, corners(np.subtract(each.data.shape, 1))) for each in (anatomy, scan)]
    if (np.min(ends, axis=1).max(axis=0) > np.max(ends, axis=1).min(axis=0)).any():
        raise PetjointError("The anatomical image does not overlap the scan. Align the two first.")
