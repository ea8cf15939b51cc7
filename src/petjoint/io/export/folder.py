"""All the DICOM objects of one result."""

import logging
import warnings
from pathlib import Path

from petjoint.io.export.pet_series import write_pet_series
from petjoint.io.export.structure_set import write_structure_set
from petjoint.io.export.study import Study, save
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.result import Result

log = logging.getLogger(__name__)

NO_LESIONS = "There are no lesions, so no SEG, RTSTRUCT or SR was written."


def check_dicom_source(scan: Image) -> None:
    """Refuse a scan that `write_dicom` would refuse, before any time is spent."""
    if scan.source is None:
        raise PetjointError(
            "DICOM output belongs to a study, and this scan was not read from DICOM. Give its DICOM series, "
            "or omit --dicom."
        )


def write_dicom(result: Result, folder: Path) -> tuple[str, ...]:
    """Write denoised/, corrected/, seg.dcm, rtstruct.dcm and sr.dcm into a new folder, and return notes.

    Excluded lesions are left out. The two images may be the 4D ones of a dynamic scan.
    """
    check_dicom_source(result.scan)
    log.info("Writing DICOM")
    # pydicom warns of each irregular value that is carried over from the source.
    with warnings.catch_warnings(action="ignore"):
        study = Study.of(result.scan)
        folder.mkdir(parents=True, exist_ok=True)
        denoising = "Denoised by regional means"
        widths = ", ".join(f"{width:.3g}" for width in result.psf.fwhm_mm)
        correction = f"{denoising} and corrected for partial volume, with a FWHM of {widths} mm"
        write_pet_series(result.denoised, study, folder / "denoised", offset=1, derivation=denoising)
        write_pet_series(result.corrected, study, folder / "corrected", offset=2, derivation=correction)

        labels, lesions = result.lesions.data, result.table
        if not (lesions and labels.any()):
            return (NO_LESIONS,)
        from petjoint.io.export.measurements import measurement_report
        from petjoint.io.export.segmentation import segmentation

        write_structure_set(labels, lesions, study, folder / "rtstruct.dcm")
        segments = segmentation(labels, lesions, study)
        save(segments, folder / "seg.dcm")
        save(measurement_report(result.scan, labels, lesions, segments, study), folder / "sr.dcm")
    return ()
