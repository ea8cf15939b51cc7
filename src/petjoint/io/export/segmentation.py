"""Lesions as a DICOM Segmentation."""

from collections.abc import Sequence
from importlib.metadata import version

import highdicom
import numpy as np
from pydicom.sr.codedict import codes

from petjoint.io.dicom.search import MAKER
from petjoint.io.export.study import Study, lesion_name, new_uid
from petjoint.model.result import Lesion


def segmentation(labels: np.ndarray, lesions: Sequence[Lesion], study: Study) -> highdicom.seg.Segmentation:
    """Segments are numbered from 1 with no gaps, as DICOM requires; their tracking IDs keep the labels."""
    segment_of = np.zeros(max(int(labels.max()), *(lesion.label for lesion in lesions)) + 1, np.uint16)
    segment_of[[lesion.label for lesion in lesions]] = range(1, len(lesions) + 1)
    segments = {index: segment_of[labels[..., index].T] for index in np.flatnonzero(labels.any(axis=(0, 1)))}
    used = [index for index, pixels in segments.items() if pixels.any()]
    planes = [study.slices[index] for index in used]
    places = [study.geometry(plane) for plane in planes]
    sources = {plane.path: plane for plane in planes}.values()
    is_enhanced = "PerFrameFunctionalGroupsSequence" in study.first.file
    algorithm = highdicom.AlgorithmIdentificationSequence(
        MAKER, codes.DCM.ClusterAnalysis, version("petjoint")
    )
    dataset = highdicom.seg.Segmentation(
        source_images=[study.stand_in(plane) for plane in list(sources)[: 1 if is_enhanced else None]],
        pixel_array=np.stack([segments[index] for index in used]),
        plane_positions=[
            highdicom.PlanePositionSequence("PATIENT", place.ImagePositionPatient) for place in places
        ],
        plane_orientation=highdicom.PlaneOrientationSequence("PATIENT", places[0].ImageOrientationPatient),
        pixel_measures=highdicom.PixelMeasuresSequence(
            places[0].PixelSpacing, places[0].SliceThickness, places[0].SliceThickness
        ),
        segmentation_type="BINARY",
        segment_descriptions=[
            highdicom.seg.SegmentDescription(
                segment_number=number,
                segment_label=lesion_name(lesion),
                segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
                segmented_property_type=codes.SCT.Lesion,
                algorithm_type="AUTOMATIC",
                algorithm_identification=algorithm,
                tracking_id=f"Lesion {lesion.label}",
                tracking_uid=new_uid(),
            )
            for number, lesion in enumerate(lesions, 1)
        ],
        device_serial_number="0",
        content_label="LESIONS",
        **study.series_arguments(3, "lesions"),
    )
    dataset.update(study.shared)
    return dataset
