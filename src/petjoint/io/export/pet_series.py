"""An image as a derived PET series, in the unit that it has, so that no viewer has an SUV to get wrong."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from petjoint.io.dicom import timing
from petjoint.io.dicom.planes import moment_at, seconds_at
from petjoint.io.dicom.quantity import LEAN_MASS_OF_SUV_TYPE
from petjoint.io.export.study import Study, decimal, decimals, item, new_uid, reference_to, save
from petjoint.io.suv.facts import DEFAULT_LEAN_MASS, TO_INJECTION, NoSuv
from petjoint.model.image import Image
from petjoint.model.units import OTHER_DICOM_UNITS, Unit

_LARGEST_STORED = 32767
_UNITS: dict[str, tuple[str, str]] = {
    Unit.SUV: ("GML", "BW"),
    Unit.SUV_IDEAL_WEIGHT: ("GML", "IBW"),
    Unit.SUV_SURFACE: ("CM2ML", "BSA"),
    Unit.BQ_PER_ML: ("BQML", ""),
    Unit.COUNTS: ("CNTS", ""),
    **{unit: (unit, "") for unit in OTHER_DICOM_UNITS},
}
_IF_STATED = ("ReconstructionMethod", "ConvolutionKernel")
_ENHANCED_CORRECTIONS = {"DecayCorrected": "DECY", "AttenuationCorrected": "ATTN", "ScatterCorrected": "SCAT"}


def dicom_units(image: Image) -> tuple[str, str]:
    """Units and SUVType."""
    if image.unit != Unit.SUL:
        return _UNITS.get(image.unit, ("NONE", ""))
    formula = image.acquisition.get("lean_mass", DEFAULT_LEAN_MASS)
    return "GML", next(name for name, meant in LEAN_MASS_OF_SUV_TYPE.items() if meant == formula)


def write_pet_series(image: Image, study: Study, folder: Path, *, offset: int, derivation: str) -> None:
    """One file a slice. The folder's name goes into the series description."""
    folder.mkdir()
    volumes = image.data.T if image.is_dynamic else image.data.T[None]
    slices = volumes.shape[1]
    dataset = study.new_series(uid.PositronEmissionTomographyImageStorage, "PT", offset, folder.name)
    dataset.update(_series_attributes(image, study))
    dataset.update(study.geometry(study.first))
    dataset.DerivationDescription = derivation
    starts_s, durations_s, reference_s = _set_times(dataset, image, study)
    middles_s = starts_s + timing.mean_activity_times_s(durations_s, image.acquisition.get("half_life_s"))
    for frame, volume in enumerate(volumes):
        for index, values in enumerate(volume):
            number = frame * slices + index
            sources = [study.stack.planes[number]] if image.is_dynamic else study.stack.planes[index::slices]
            # A slope for each slice keeps 15 bits for the faint ones.
            slope = decimal(float(np.abs(values).max()) / _LARGEST_STORED or 1)
            dataset.update(
                item(
                    SOPInstanceUID=new_uid(),
                    InstanceNumber=number + 1,
                    ImageIndex=number + 1,
                    ImagePositionPatient=decimals(sources[0].numbers("ImagePositionPatient", 3)),
                    SourceImageSequence=[reference_to(source) for source in sources],
                    RescaleSlope=slope,
                    ActualFrameDuration=round(1000 * durations_s[number]) or None,
                    FrameReferenceTime=decimal(round(1000 * (middles_s[number] - reference_s), 3)),
                    **_date_and_time("Acquisition", starts_s[number]),
                )
            )
            dataset.add_new("PixelData", "OW", np.rint(values / float(slope)).astype("<i2").tobytes())
            save(dataset, folder / f"{number + 1:05d}.dcm")


def _series_attributes(image: Image, study: Study) -> Dataset:
    first, facts = study.first, image.acquisition
    units, suv_type = dicom_units(image)
    enhanced = [code for keyword, code in _ENHANCED_CORRECTIONS.items() if first.text(keyword) == "YES"]
    corrections = first.text("CorrectedImage") or "\\".join(enhanced)
    dataset = item(
        ImageType=["DERIVED", "PRIMARY"],
        SeriesType=["DYNAMIC" if image.is_dynamic else "STATIC", "IMAGE"],
        Units=units,
        CountsSource="EMISSION",
        CorrectedImage=corrections,
        CollimatorType=first.get("CollimatorType"),
        NumberOfSlices=image.data.shape[2],
        PatientOrientationCodeSequence=first.get("PatientOrientationCodeSequence") or [],
        PatientGantryRelationshipCodeSequence=first.get("PatientGantryRelationshipCodeSequence") or [],
        Laterality=first.get("Laterality"),
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        RescaleIntercept="0",
        **{keyword: value for keyword in _IF_STATED if (value := first.get(keyword))},
    )
    if suv_type:
        dataset.SUVType = suv_type
    if image.is_dynamic:
        dataset.NumberOfTimeSlices = image.data.shape[3]
    if "weight_kg" in facts:
        dataset.PatientWeight = decimal(facts["weight_kg"])
    if "height_cm" in facts:
        dataset.PatientSize = decimal(facts["height_cm"] / 100)
    if "sex" in facts:
        dataset.PatientSex = facts["sex"]
    return dataset


def _set_times(dataset: Dataset, image: Image, study: Study) -> tuple[np.ndarray, np.ndarray, float]:
    """State the decay correction without the private tags that the source may have needed for it.

    Returns each slice's start and duration, and the series time.
    """
    planes, facts = study.stack.planes, image.acquisition
    starts_s, durations_s = timing.acquisition_starts_s(planes), timing.durations_s(planes)
    references_s, correction = None, "NONE"
    with suppress(NoSuv):
        references_s, _ = timing.reference_times_s(planes, starts_s, facts.get("half_life_s"))
        correction = (
            "ADMIN" if references_s is None and facts.get("decay_reference") == TO_INJECTION else "START"
        )
    if starts_s is None:
        starts_s = np.full(len(planes), seconds_at(datetime.now())) if references_s is None else references_s
    if durations_s is None:
        durations_s = np.zeros(len(planes))
    reference_s = float((starts_s if references_s is None else references_s).min())
    was_uncorrected = study.first.text("DecayCorrection") == "NONE"
    if not facts.get("decay_corrected", True) or (was_uncorrected and image.unit == Unit.BQ_PER_ML):
        correction = "NONE"
    elif correction == "NONE" and ("decay_time_s" in facts or "DECY" in dataset.CorrectedImage):
        correction = "START"

    injection_s = None
    if correction == "START" and "decay_time_s" in facts and references_s is not None:
        injection_s = reference_s - facts["decay_time_s"]
    elif "uptake_time_s" in facts:
        injection_s = starts_s.min() - facts["uptake_time_s"] + facts.get("first_frame_delay_s", 0)
    if study.stack.shape[3] > 1 and not image.is_dynamic:
        starts_s = np.full(len(planes), starts_s.min() + facts.get("first_frame_delay_s", 0))
        durations_s = np.full(len(planes), facts.get("duration_s", 0))

    dataset.update(item(DecayCorrection=correction, **_date_and_time("Series", reference_s)))
    if correction != "NONE":
        dataset.DecayFactor = decimal(study.first.number("DecayFactor") or 1)
        if dataset.CorrectedImage and "DECY" not in dataset.CorrectedImage:
            dataset.CorrectedImage = [*np.atleast_1d(dataset.CorrectedImage).tolist(), "DECY"]
    dataset.RadiopharmaceuticalInformationSequence = [_tracer(study, facts, injection_s)]
    return starts_s, durations_s, reference_s


def _tracer(study: Study, facts: Mapping[str, Any], injection_s: float | None) -> Dataset:
    source = study.first.within(timing.TRACER)
    tracer = item(RadionuclideCodeSequence=source.get("RadionuclideCodeSequence") or [])
    for keyword in ("Radiopharmaceutical", "RadiopharmaceuticalCodeSequence"):
        if value := source.get(keyword):
            setattr(tracer, keyword, value)
    if "dose_mbq" in facts:
        tracer.RadionuclideTotalDose = decimal(1e6 * facts["dose_mbq"])
    if "half_life_s" in facts:
        tracer.RadionuclideHalfLife = decimal(facts["half_life_s"])
    if injection_s is not None:
        injection = moment_at(round(injection_s, 3))
        tracer.RadiopharmaceuticalStartDateTime = f"{injection:%Y%m%d%H%M%S.%f}"
        tracer.RadiopharmaceuticalStartTime = f"{injection:%H%M%S.%f}"
    return tracer


def _date_and_time(event: str, time_s: float) -> dict[str, str]:
    moment = moment_at(round(time_s, 3))
    return {f"{event}Date": f"{moment:%Y%m%d}", f"{event}Time": f"{moment:%H%M%S.%f}"}
