"""From any format to one that other tools read."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from petjoint.model.earl import Standard
from petjoint.model.image import Image, ImageSource
from petjoint.model.reading import ReadOptions
from petjoint.workflow.keywords import ReadKeywords, spells_out
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import FwhmSource, read
from petjoint.workflow.write import check_output, write


@spells_out(ReadOptions)
def convert(
    path: ImageSource,
    output: str | Path,
    *,
    fwhm_mm: FwhmSource | None = None,
    harmonise: Standard | None = None,
    force_calibration: bool = False,
    **options: Unpack[ReadKeywords],
) -> Image:
    """Read a scan and write it with a PET-BIDS sidecar, so that it gives the same results as the original.

    Time frames are kept. Returns the image that was written.

    Parameters
    ----------
    fwhm_mm, harmonise
        A phantom.json or its `Psf`, and "earl1" or "earl2", to filter the scan to that standard first.
    force_calibration
        As in `run`.

    Examples
    --------
    >>> petjoint.convert("pet.nii.gz", "pet.nrrd").unit
    'SUVbw'
    """
    arguments = dict(locals())
    check_output(Path(output).expanduser(), sidecar=True, inputs=[path])
    scan = read(path, **options)
    scan = replace(scan, provenance=provenance(convert, arguments, scan))
    if fwhm_mm is not None or harmonise:
        # The filter's compiler would double the time of a plain conversion.
        from petjoint.workflow.harmonise import harmonised

        scan = harmonised(scan, fwhm_mm, harmonise, force=force_calibration)
    write(scan, output, sidecar=True)
    return scan
