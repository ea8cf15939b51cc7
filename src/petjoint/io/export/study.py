"""What every exported object takes from its source."""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from petjoint.io.dicom.planes import Plane
from petjoint.io.dicom.search import MAKER, read_header
from petjoint.io.dicom.stack import Stack, stack_of
from petjoint.io.guards import parsing
from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.result import Lesion

_UTF8 = "ISO_IR 192"
_IDENTITY = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")
# Present in every object, if only empty.
_ALWAYS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_IF_STATED = (
    "IssuerOfPatientID",
    "PatientAge",
    "StudyDescription",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
    "TimezoneOffsetFromUTC",
)


def new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)


def decimal(number: float) -> str:
    """As DICOM wants it: 16 characters at most."""
    return format_number_as_ds(float(f"{number:.10g}"))


def decimals(numbers: np.ndarray) -> list[str]:
    return [decimal(number) for number in np.round(np.ravel(numbers), 9) + 0.0]


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def identity_of(plane: Plane) -> Dataset:
    return item(**{keyword: plane.file.get(keyword) for keyword in _IDENTITY})


def reference_to(plane: Plane) -> Dataset:
    reference = item(
        ReferencedSOPClassUID=plane.file.SOPClassUID, ReferencedSOPInstanceUID=plane.file.SOPInstanceUID
    )
    # The classic class has no frame numbers, even where a scanner packs a volume into one such file.
    if "PerFrameFunctionalGroupsSequence" in plane.file:
        reference.ReferencedFrameNumber = plane.frame + 1
    return reference


def lesion_name(lesion: Lesion) -> str:
    """Short enough for DICOM, and free of the backslash that would split it."""
    name = "".join(filter(str.isprintable, lesion.name)).replace("\\", "/")
    return name.encode()[:64].decode(errors="ignore").strip() or f"Lesion {lesion.label}"


def save(dataset: Dataset, path: Path, syntax: uid.UID = uid.ExplicitVRLittleEndian) -> None:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)


@dataclass(frozen=True, eq=False)
class Study:
    """The source series, and in `shared` the attributes of its patient and its study."""

    stack: Stack
    shared: Dataset
    frame_of_reference: str

    @classmethod
    def of(cls, scan: Image) -> "Study":
        assert scan.source is not None
        with parsing(scan.source.files[0]):
            stack = stack_of({path: read_header(path) for path in scan.source.files})
            first = stack.planes[0]
            shared = item(
                SpecificCharacterSet=_UTF8,
                StudyInstanceUID=first.get("StudyInstanceUID") or new_uid(),
                PatientSex=sex if (sex := first.text("PatientSex").upper()) in ("M", "F", "O") else None,
                **{keyword: first.text(keyword) for keyword in _ALWAYS},
                **{keyword: value for keyword in _IF_STATED if (value := first.get(keyword))},
            )
            for keyword in _IDENTITY:
                if not all(plane.file.get(keyword) for plane in stack.planes):
                    raise PetjointError(
                        f"The scan has no {keyword}, so nothing can refer to it. Omit --dicom."
                    )
        if stack.shape[:3] != scan.data.shape[:3] or not np.allclose(stack.affine, scan.affine, atol=1e-3):
            raise PetjointError(
                "The result is not on the grid of its DICOM source. Read the scan again, and rerun."
            )
        return cls(stack, shared, first.get("FrameOfReferenceUID") or new_uid())

    @property
    def first(self) -> Plane:
        return self.stack.planes[0]

    @property
    def slices(self) -> list[Plane]:
        """Of the first time frame."""
        return self.stack.planes[: self.stack.shape[2]]

    def _series_number(self, offset: int) -> int:
        """Listed after the scanner's own series, and different for each source."""
        return 9000 + 10 * (int(self.first.number("SeriesNumber") or 0) % 100_000) + offset

    def geometry(self, plane: Plane) -> Dataset:
        """The source's own positions, so that viewers match the slices exactly."""
        return item(
            ImagePositionPatient=decimals(plane.numbers("ImagePositionPatient", 3)),
            ImageOrientationPatient=decimals(self.first.numbers("ImageOrientationPatient", 6)),
            PixelSpacing=decimals(self.first.numbers("PixelSpacing", 2)),
            SliceThickness=decimal(round(float(np.linalg.norm(self.stack.affine[:3, 2])), 6)),
            Rows=self.stack.shape[1],
            Columns=self.stack.shape[0],
        )

    def patient_mm(self, plane: Plane, columns_rows: np.ndarray) -> np.ndarray:
        """Points of one slice in DICOM's coordinates."""
        steps_mm = (LPS_TO_RAS @ self.stack.affine)[:3, :2]
        return plane.numbers("ImagePositionPatient", 3) + columns_rows @ steps_mm.T

    def new_series(self, sop_class: uid.UID, modality: str, offset: int, what: str) -> Dataset:
        now = datetime.now()
        dataset = item(
            SOPClassUID=sop_class,
            SOPInstanceUID=new_uid(),
            SeriesInstanceUID=new_uid(),
            Modality=modality,
            SeriesNumber=self._series_number(offset),
            SeriesDescription=_description(what),
            InstanceCreationDate=f"{now:%Y%m%d}",
            InstanceCreationTime=f"{now:%H%M%S}",
            InstanceNumber=1,
            Manufacturer=MAKER,
            ManufacturerModelName=MAKER,
            SoftwareVersions=version("petjoint"),
            FrameOfReferenceUID=self.frame_of_reference,
            PositionReferenceIndicator=self.first.text("PositionReferenceIndicator"),
        )
        dataset.update(self.shared)
        return dataset

    def series_arguments(self, offset: int, what: str) -> dict[str, Any]:
        """`new_series`, for the objects that highdicom builds."""
        return {
            "series_instance_uid": new_uid(),
            "series_number": self._series_number(offset),
            "series_description": _description(what),
            "sop_instance_uid": new_uid(),
            "instance_number": 1,
            "manufacturer": MAKER,
            "manufacturer_model_name": MAKER,
            "software_versions": version("petjoint"),
            "specific_character_set": _UTF8,
        }

    def stand_in(self, plane: Plane) -> Dataset:
        """The plane's file, with whatever highdicom needs of a source and the file may lack."""
        dataset = item(FrameOfReferenceUID=self.frame_of_reference, Modality="PT")
        dataset.update(identity_of(plane))
        dataset.update(self.shared)
        dataset.update(self.geometry(plane))
        if "PerFrameFunctionalGroupsSequence" in plane.file:
            del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
            for keyword in (
                "NumberOfFrames",
                "SharedFunctionalGroupsSequence",
                "PerFrameFunctionalGroupsSequence",
            ):
                setattr(dataset, keyword, plane.file.get(keyword))
        return dataset


def _description(what: str) -> str:
    return f"{MAKER} {what}, derived, for research"
