"""Opening an RTSTRUCT or a SEG, if it belongs to the scan."""

from pathlib import Path

import pydicom
from pydicom import Dataset

from petjoint.io.guards import parsing
from petjoint.io.regions.contours import contour_drawings
from petjoint.io.regions.placement import Drawing
from petjoint.io.regions.segments import segment_drawings
from petjoint.model.errors import PetjointError
from petjoint.model.image import DicomSource, Image

_READERS = {"RTSTRUCT": contour_drawings, "SEG": segment_drawings}


def holds_regions(path: Path) -> bool:
    return _modality(path) in _READERS


def dicom_drawings(path: Path, grid: Image) -> list[Drawing]:
    if (modality := _modality(path)) not in _READERS:
        raise PetjointError(
            f"{path} is DICOM of modality {modality}, not regions. Give an RTSTRUCT or a SEG."
        )
    with parsing(path):
        file = pydicom.dcmread(path, force=True)
        if grid.source:
            _check_belongs(file, path, grid.source)
        return list(_READERS[modality](file, grid))


def _modality(path: Path) -> str:
    with parsing(path):
        return str(pydicom.dcmread(path, force=True, specific_tags=["Modality"]).get("Modality", "unknown"))


def _check_belongs(file: Dataset, path: Path, source: DicomSource) -> None:
    """Patients lie alike in a scanner, so the regions of one mostly fall within the scan of another."""
    frames = [roi.get("ReferencedFrameOfReferenceUID") for roi in file.get("StructureSetROISequence") or []]
    if not any(frames):
        stating = file.get("ReferencedFrameOfReferenceSequence") or [file]
        frames = [each.get("FrameOfReferenceUID") for each in stating]
    for cause, own, stated in (
        ("are of another patient: their PatientID", source.patient_id, [file.get("PatientID")]),
        ("were drawn on another scan: their frame of reference", source.frame_of_reference, frames),
    ):
        # Anonymisers leave these empty, which says nothing.
        if own.strip() and {str(value or "").strip() for value in stated} - {"", own.strip()}:
            raise PetjointError(
                f"The regions in {path} {cause} is not the scan's. Give regions of this scan or, if you "
                "know that these fit it, convert the scan to NIfTI with `petjoint convert` and use that."
            )
