"""`--harmonise` for the commands that have no other use for `--fwhm`."""

from dataclasses import replace

from petjoint.measures.harmonising import as_measured, chosen_filter, to_be_filtered
from petjoint.model.earl import Standard
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.workflow.read import FwhmSource, given_psf


def harmonised(scan: Image, fwhm_mm: FwhmSource | None, standard: Standard | None, *, force: bool) -> Image:
    if fwhm_mm is not None and standard is None:
        raise PetjointError(
            "Here --fwhm serves only --harmonise. Add --harmonise earl1 or earl2, or leave it out."
        )
    psf = None if fwhm_mm is None else given_psf(fwhm_mm)
    earl_filter = chosen_filter(standard, psf)
    remarks = psf.for_scan(scan.canonical(copy=False), force=force)[1] if psf else ()
    return as_measured(to_be_filtered(replace(scan, notes=scan.notes + remarks), earl_filter))
