"""Lesions as an RT Structure Set."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from scipy import ndimage

from petjoint.io.dicom.search import MAKER
from petjoint.io.export.outlines import outlines
from petjoint.io.export.study import Study, item, lesion_name, reference_to, save
from petjoint.model.result import Lesion

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # retired, and still what planning systems look for


def write_structure_set(labels: np.ndarray, lesions: Sequence[Lesion], study: Study, path: Path) -> None:
    dataset = study.new_series(uid.RTStructureSetStorage, "RTSTRUCT", 4, "lesions")
    series = item(
        SeriesInstanceUID=study.first.file.SeriesInstanceUID,
        ContourImageSequence=[reference_to(plane) for plane in study.slices],
    )
    source = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    boxes = ndimage.find_objects(labels, max(lesion.label for lesion in lesions))
    dataset.update(
        item(
            StructureSetLabel=MAKER,
            StructureSetDescription=dataset.SeriesDescription,
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            OperatorsName=None,
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[
                item(FrameOfReferenceUID=study.frame_of_reference, RTReferencedStudySequence=[source])
            ],
            StructureSetROISequence=[
                item(
                    ROINumber=lesion.label,
                    ReferencedFrameOfReferenceUID=study.frame_of_reference,
                    ROIName=lesion_name(lesion),
                    ROIGenerationAlgorithm="AUTOMATIC",
                )
                for lesion in lesions
            ],
            ROIContourSequence=[
                _contours(labels, lesion.label, boxes[lesion.label - 1], study) for lesion in lesions
            ],
            RTROIObservationsSequence=[
                item(
                    ObservationNumber=lesion.label,
                    ReferencedROINumber=lesion.label,
                    RTROIInterpretedType=None,
                    ROIInterpreter=None,
                )
                for lesion in lesions
            ],
        )
    )
    # With explicit VR, a contour could not be longer than 64 kB.
    save(dataset, path, uid.ImplicitVRLittleEndian)


def _contours(labels: np.ndarray, label: int, box: tuple[slice, ...] | None, study: Study) -> Dataset:
    # Steps of the golden ratio keep successive hues far apart.
    colour = [round(255 * part) for part in colorsys.hsv_to_rgb(0.618 * (label - 1) % 1, 0.8, 1)]
    region = item(ReferencedROINumber=label, ROIDisplayColor=colour)
    if box is None:
        return region
    columns, rows, slices = box
    region.ContourSequence = []
    for index, plane in enumerate(study.slices[slices], slices.start):
        for corners in outlines(labels[columns, rows, index] == label):
            points_mm = study.patient_mm(plane, np.add(corners, (columns.start, rows.start)))
            region.ContourSequence.append(
                item(
                    ContourImageSequence=[reference_to(plane)],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(corners),
                    ContourData=[f"{value:.6f}".rstrip("0").rstrip(".") for value in points_mm.ravel()],
                )
            )
    return region
