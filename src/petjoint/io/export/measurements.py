"""The lesion table as a TID 1500 measurement report."""

import math
from collections.abc import Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from petjoint.io.dicom.planes import Plane
from petjoint.io.dicom.search import MAKER
from petjoint.io.export.pet_series import dicom_units
from petjoint.io.export.study import Study, identity_of
from petjoint.model.image import Image
from petjoint.model.result import Lesion
from petjoint.model.units import Unit

# A fixed name for the program as an observer.
_DEVICE_UID = "2.25.171903258446121730944902618517362049871"
_OWN_SCHEME = "99PETJOINT"
_AS_MEASURED = Code("MEASURED", _OWN_SCHEME, "As measured, without partial volume correction")
_CORRECTED = Code("CORRECTED", _OWN_SCHEME, "Corrected for partial volume")
_LOW = Code("LOW95", _OWN_SCHEME, "Lower limit of the 95% interval")
_HIGH = Code("HIGH95", _OWN_SCHEME, "Upper limit of the 95% interval")
_TOTAL = Code("TOTAL", _OWN_SCHEME, "Mean uptake times volume")
_FLAG = Code("FLAG", _OWN_SCHEME, "Caution")
_MILLILITRE = Code("ml", "UCUM", "milliliter")
_GRAM = Code("g", "UCUM", "gram")
_SUV_CODES = {
    "BW": ("126401", "SUVbw", "g/ml{SUVbw}"),
    "LBM": ("126402", "SUVlbm", "g/ml{SUVlbm}"),
    "LBMJAMES128": ("126406", "SUVlbm(James128)", "g/ml{SUVlbm(James128)}"),
    "LBMJANMA": ("126405", "SUVlbm(Janma)", "g/ml{SUVlbm(Janma)}"),
}


def measurement_report(
    scan: Image, labels: np.ndarray, lesions: Sequence[Lesion], segmentation: Dataset, study: Study
) -> Dataset:
    volumes_ml = (
        np.bincount(labels[labels > 0], minlength=max(each.label for each in lesions) + 1) * scan.voxel_ml
    )
    series = sr.SourceSeriesForSegmentation(study.first.file.SeriesInstanceUID)
    groups = [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                segmentation.SOPClassUID,
                segmentation.SOPInstanceUID,
                segment.SegmentNumber,
                source_series=series,
            ),
            finding_type=codes.SCT.Lesion,
            measurements=_measurements(lesion, scan, volumes_ml[lesion.label]),
        )
        for lesion, segment in zip(lesions, segmentation.SegmentSequence, strict=True)
    ]
    for group, lesion in zip(groups, lesions, strict=True):
        for flag in lesion.flags:
            group[0].ContentSequence.append(sr.TextContentItem(_FLAG, flag, "CONTAINS"))
    observer = sr.ObserverContext(
        codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, MAKER)
    )
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=observer),
        procedure_reported=Code("44136-0", "LN", "PET unspecified body region"),
        imaging_measurements=groups,
    )
    sources = {plane.path: plane for plane in study.stack.planes}.values()
    dataset = sr.ComprehensiveSR(
        evidence=[*(_evidence(plane, study) for plane in sources), segmentation],
        content=report[0],
        is_complete=True,
        **study.series_arguments(5, "measurements"),
    )
    dataset.update(study.shared)
    return dataset


def _evidence(plane: Plane, study: Study) -> Dataset:
    evidence = identity_of(plane)
    evidence.update(study.shared)
    return evidence


def _concepts(scan: Image) -> tuple[Code, Code, Code, Code]:
    """The name and unit of uptake, and those of uptake times volume."""
    if scan.unit in (Unit.SUV, Unit.SUL):
        value, meaning, unit = _SUV_CODES[dicom_units(scan)[1]]
        return Code(value, "DCM", meaning), Code(unit, "UCUM", unit), codes.DCM.TotalLesionGlycolysis, _GRAM
    uptake = Code("UPTAKE", _OWN_SCHEME, "Uptake")
    if scan.unit == Unit.BQ_PER_ML:
        return uptake, Code("Bq/ml", "UCUM", "Becquerels/milliliter"), _TOTAL, Code("Bq", "UCUM", "Becquerel")
    unit = f"{{{scan.unit}}}"
    return uptake, Code(unit, "UCUM", scan.unit), _TOTAL, Code(f"ml{unit}", "UCUM", f"{scan.unit} ml")


def _corrected(concept: Code) -> Code:
    """dcmqi drops a measurement's method, so standard names stand only for what is measured."""
    meaning = f"{concept.meaning}, corrected for partial volume"
    return Code(f"PVC{concept.value}", _OWN_SCHEME, meaning)


def _measurements(lesion: Lesion, scan: Image, segment_ml: float) -> list[sr.Measurement]:
    uptake, unit, total, total_unit = _concepts(scan)
    measured = [
        (segment_ml, codes.SCT.Volume, _MILLILITRE, None),
        (lesion.mean, uptake, unit, codes.SCT.Mean),
        (lesion.max, uptake, unit, codes.SCT.Maximum),
        (lesion.peak, uptake, unit, codes.DCM.PeakValueWithinROI),
        (lesion.mean * segment_ml, total, total_unit, None),
    ]
    corrected = [
        ("volume_ml", codes.SCT.Volume, _MILLILITRE, None),
        ("mean_corrected", uptake, unit, codes.SCT.Mean),
        ("total_corrected", total, total_unit, None),
    ]
    measurements = [
        sr.Measurement(name, _rounded(value), row_unit, derivation=derivation, method=_AS_MEASURED)
        for value, name, row_unit, derivation in measured
    ]
    for column, name, row_unit, derivation in corrected:
        value = _rounded(getattr(lesion, column))
        measurement = sr.Measurement(
            _corrected(name), value, row_unit, derivation=derivation, method=_CORRECTED
        )
        for limit, ending in ((_LOW, "low"), (_HIGH, "high")):
            if math.isfinite(bound := getattr(lesion, f"{column}_{ending}", math.nan)):
                bounding = sr.NumContentItem(
                    limit, _rounded(bound), row_unit, relationship_type="HAS PROPERTIES"
                )
                measurement[0].ContentSequence.append(bounding)
        measurements.append(measurement)
    return measurements


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
