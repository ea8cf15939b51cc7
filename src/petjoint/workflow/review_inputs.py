"""The edits, regions and anatomy that users give with a scan, read and checked before any time is spent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from petjoint.io.results.edits import read_edits
from petjoint.model.edits import Edit, Edits
from petjoint.model.errors import PetjointError
from petjoint.model.given import Given
from petjoint.model.image import Image, ImageSource
from petjoint.model.patch import corners
from petjoint.model.psf import Psf
from petjoint.model.region import Region
from petjoint.workflow.drawn import apart
from petjoint.workflow.regions import working_regions

RegionFile = ImageSource | Region


def gather_given(
    scan: Image,
    working: Image,
    psf: Psf | None,
    edits: Edits | Sequence[Edit] | str | Path | None,
    **files: RegionFile | Sequence[RegionFile] | None,
) -> Given:
    """In the layout of `working`. Each keyword is an option that takes regions."""
    notes, regions = working.notes, dict[str, tuple[Region, ...]]()
    for option, sources in files.items():
        if sources is None:
            continue
        several: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
        for source in several:
            own, own_notes = working_regions(
                [source] if isinstance(source, Region) else source, scan, working
            )
            regions[option] = (*regions.get(option, ()), *own)
            notes += own_notes
    if "outlines" in regions:
        regions["outlines"] = apart(regions["outlines"], working.data.shape)
    if isinstance(edits, str | Path):
        edits = read_edits(Path(edits).expanduser())
    elif edits is not None and not isinstance(edits, Edits):
        edits = Edits(tuple(edits))
    return Given(psf=psf, edits=edits, regions=regions, notes=notes)


def check_anatomy(anatomy: Image, scan: Image) -> None:
    ends = [apply_affine(each.affine, corners(np.subtract(each.data.shape, 1))) for each in (anatomy, scan)]
    if (np.min(ends, axis=1).max(axis=0) > np.max(ends, axis=1).min(axis=0)).any():
        raise PetjointError("The anatomical image does not overlap the scan. Align the two first.")
