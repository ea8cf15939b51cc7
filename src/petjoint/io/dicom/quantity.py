"""What a PET series' values mean: their unit, and the facts that make an SUV of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from petjoint.io.dicom import timing
from petjoint.io.dicom.planes import Plane, tag_name
from petjoint.io.dicom.search import MAKER
from petjoint.io.dicom.stack import mapped_unit, value_map
from petjoint.io.suv.checks import Content
from petjoint.io.suv.conversion import convert_unit
from petjoint.io.suv.facts import TO_INJECTION, Claim, Inputs, NoSuv, dose_in_mbq, half_life_from
from petjoint.model.errors import PetjointError
from petjoint.model.reading import LIMITS, SMALL_ANIMAL_KG, ReadOptions
from petjoint.model.units import Unit

LEAN_MASS_OF_SUV_TYPE = {"LBM": "james", "LBMJAMES128": "james128", "LBMJANMA": "janma"}
_UNIT_OF_SUV_TYPE = {
    "": Unit.SUV,
    "BW": Unit.SUV,
    "IBW": Unit.SUV_IDEAL_WEIGHT,
    "BSA": Unit.SUV_SURFACE,
    **dict.fromkeys(LEAN_MASS_OF_SUV_TYPE, Unit.SUL),
}
_SUV_TYPE_OF_CODE = {
    "bw": "BW",
    "lbm": "LBM",
    "lbm(james128)": "LBMJAMES128",
    "lbm(janma)": "LBMJANMA",
    "ibw": "IBW",
    "bsa": "BSA",
}
# Only a small animal fits a field so narrow and so finely sampled.
_SMALL_ANIMAL_FIELD_MM, _SMALL_ANIMAL_PIXEL_MM = 150, 1


@dataclass(frozen=True, eq=False)
class Quantity:
    """`scales` takes each plane's rescaled values to `unit`."""

    unit: str
    scales: np.ndarray
    acquisition: dict[str, Any]
    notes: tuple[str, ...]


def quantity_of(
    planes: list[Plane], starts_s: np.ndarray | None, content: Content, options: ReadOptions
) -> Quantity:
    stated, stated_lags_s = _inputs(planes, starts_s, ReadOptions())
    is_timed = (options.half_life_s, options.injection_time, options.uptake_time_min) != (None,) * 3
    wanted, lags_s = _inputs(planes, starts_s, options) if is_timed else (stated, stated_lags_s)
    wanted = wanted.given(options)

    usual: str | None = Unit.SUV
    notes: tuple[str, ...] = ()
    if lacking := _lacking_correction(planes):
        remedy = "" if options.units else " To have SUV all the same, give --units suv."
        usual, notes = None, (f"CorrectedImage (0028,0051) lacks {lacking}.{remedy}",)
    attempts = [
        (convert_unit(replace(content, scale=scales.mean()), unit, stated, wanted, options, usual), scales)
        for unit, scales in _readings(planes, options)
    ]
    done, scales = min(attempts, key=lambda attempt: attempt[0].is_stuck)
    if done.refusal:
        raise NoSuv(done.refusal)
    facts = done.acquisition
    if done.stored_unit == Unit.BQ_PER_ML and done.unit != Unit.BQ_PER_ML and lags_s.any():
        scales = scales * np.exp2(lags_s / facts["half_life_s"])
    elif done.stored_unit == Unit.BQ_PER_ML and lags_s.max() > timing.SAME_TIME_S:
        facts = {name: value for name, value in facts.items() if name not in ("decay_time_s", "suv_per_bqml")}
        facts["decay_corrected"] = False
        notes += ("The slices are not corrected for decay to one time, and in Bq/mL they stay so.",)
    return Quantity(done.unit, scales * done.factor, facts, (*done.notes, *notes))


def _lacking_correction(planes: list[Plane]) -> str | None:
    first = planes[0]
    if not is_attenuation_corrected(first):
        return "ATTN, so the scan is not corrected for attenuation"
    corrections = first.text("CorrectedImage").upper()
    is_disputed = (
        corrections and "DECY" not in corrections and first.text("DecayCorrection") in ("START", "ADMIN")
    )
    # A factor other than 1 shows that the correction was made.
    if is_disputed and all((plane.number("DecayFactor") or 1) == 1 for plane in planes):
        return f"DECY, while {first.found('DecayCorrection')}, so the correction for decay is in doubt"
    return None


def is_attenuation_corrected(plane: Plane) -> bool:
    """A header that does not say is taken to be."""
    corrections = plane.text("CorrectedImage").upper()
    return ("ATTN" in corrections or not corrections) and plane.text("AttenuationCorrected") != "NO"


def _is_of_small_animal(plane: Plane) -> bool:
    pixel_mm = plane.numbers("PixelSpacing", 2).max()
    width_mm = pixel_mm * max(plane.number("Rows") or 0, plane.number("Columns") or 0)
    return pixel_mm < _SMALL_ANIMAL_PIXEL_MM and width_mm < _SMALL_ANIMAL_FIELD_MM


def _stored_as(plane: Plane) -> tuple[str, str]:
    """The Units and SUVType of a classic slice, or what they would be for an enhanced one."""
    if not (mapping := value_map(plane)):
        is_bqml = Unit.named(plane.text("RescaleType")) == Unit.BQ_PER_ML
        return plane.text("Units").upper() or ("BQML" if is_bqml else ""), plane.text("SUVType").upper()
    code = mapped_unit(mapping).lower()
    if suv_type := _SUV_TYPE_OF_CODE.get(code.partition("{suv")[2].partition("}")[0]):
        return "GML", suv_type
    return {"bq/ml": "BQML", "{counts}": "CNTS"}.get(code, code), ""


def _readings(planes: list[Plane], options: ReadOptions) -> list[tuple[str, np.ndarray]]:
    """The units that the values can be had in, best first, each with a scale for every plane."""
    if len(kinds := {_stored_as(plane) for plane in planes}) > 1:
        listed = " and ".join(sorted(" ".join(kind).strip() or "none" for kind in kinds))
        raise PetjointError(f"The slices differ in {tag_name('Units')}: {listed}. Export the series again.")
    (units, suv_type), ones = kinds.pop(), np.ones(len(planes))
    if units == "CNTS":
        philips = (
            (Unit.BQ_PER_ML, _philips_factors(planes, 0x09)),
            (Unit.SUV, _philips_factors(planes, 0x00)),
        )
        return [(unit, factors) for unit, factors in philips if factors is not None] or [(Unit.COUNTS, ones)]
    if (units, suv_type) == ("GML", "") and options.stored_units == "sul":
        return [(Unit.SUL, ones)]
    if units in ("GML", "CM2ML"):
        return [
            (Unit.SUV_SURFACE if units == "CM2ML" else _UNIT_OF_SUV_TYPE.get(suv_type, Unit.UNKNOWN), ones)
        ]
    return [(Unit.named(units), ones)]


def _philips_factors(planes: list[Plane], element: int) -> np.ndarray | None:
    try:
        factors = np.array([float(plane.private(0x7053, element, "PHILIPS PET")) for plane in planes])
    except ValueError:
        return None
    return factors if np.isfinite(factors).all() and factors.min() > 0 else None


def _inputs(
    planes: list[Plane], starts_s: np.ndarray | None, options: ReadOptions
) -> tuple[Inputs, np.ndarray]:
    """The facts, and how long after the earliest plane's reference time each plane's lies."""
    first = planes[0]
    tracer = first.within(timing.TRACER)
    units, suv_type = _stored_as(first)
    weight, height = first.number("PatientWeight"), first.number("PatientSize")
    dose, (least_s, most_s) = tracer.number("RadionuclideTotalDose"), LIMITS["half_life_s"]
    half_life_s = half_life_from(
        tracer.number("RadionuclideHalfLife"), _meaning(tracer, "RadionuclideCodeSequence")
    )
    half_life_s = options.half_life_s or (half_life_s if least_s <= (half_life_s or 0) <= most_s else None)
    claims = {}
    method = first.text("ReconstructionMethod") or first.text("ReconstructionAlgorithm")
    # Grams and centimetres are met where the standard wants kilograms and metres.
    facts = {
        "weight_kg": weight and (weight / 1000 if weight > 1000 else weight),
        "height_cm": height and (height if height > 3 else round(height * 100, 6)),
        "sex": first.text("PatientSex").upper(),
        "dose_mbq": dose and dose_in_mbq(dose),
        "half_life_s": half_life_s,
        "lean_mass": LEAN_MASS_OF_SUV_TYPE.get(suv_type) if units == "GML" else None,
        "tracer": tracer.text("Radiopharmaceutical") or _meaning(tracer, "RadiopharmaceuticalCodeSequence"),
        "scanner": f"{first.text('Manufacturer')} {first.text('ManufacturerModelName')}".strip(),
        "reconstruction": f"{method} {first.text('ConvolutionKernel')}".strip(),
    }
    gaps = {
        "weight_kg": first.found("PatientWeight"),
        "height_cm": first.found("PatientSize"),
        "sex": first.found("PatientSex"),
        "dose_mbq": tracer.found("RadionuclideTotalDose"),
        "half_life_s": tracer.found("RadionuclideHalfLife"),
        "unit": f"{tag_name('Units')} is {units[:16] or 'absent'}"
        + {
            "CNTS": ", with no Philips factor in (7053,1000) or (7053,1009)",
            "GML": f" and {first.found('SUVType')}",
        }.get(units, ""),
    }
    if (
        units not in ("GML", "CM2ML")
        and SMALL_ANIMAL_KG <= (weight or 0) <= 1000
        and _is_of_small_animal(first)
    ):
        del facts["weight_kg"]
        gaps["weight_kg"] += " kg, too much for a small-animal scanner, so it may be in grams"
    lags_s = np.zeros(len(planes))
    try:
        references_s, facts["decay_reference"] = timing.reference_times_s(planes, starts_s, half_life_s)
        if references_s is None:
            facts["decay_time_s"] = 0.0
            references_s = starts_s
        else:
            lags_s = references_s - references_s.min()
        if references_s is not None:
            reference_s = float(references_s.min())
            scan_s = reference_s if starts_s is None else float(starts_s.min())
            injections_s = timing.injections_s(first, scan_s, half_life_s, options)
            if facts["decay_reference"] == TO_INJECTION and _is_timed_at(first, scan_s, half_life_s):
                # The scanner corrected to the injection as it was entered, which was the scan's start.
                facts["decay_reference"] = "start of the scan"
            is_at_injection = facts["decay_reference"] == TO_INJECTION
            claims["decay_time_s"] = [
                Claim(
                    source,
                    {
                        "uptake_time_s": round(scan_s - injection_s, 3),
                        "decay_time_s": 0.0 if is_at_injection else round(reference_s - injection_s, 3),
                    },
                )
                for source, injection_s in injections_s
            ]
            facts |= claims["decay_time_s"][0].facts
    except NoSuv as reason:
        gaps["decay_time_s"] = str(reason)
        if "decay_reference" not in facts and "NONE" in first.text("DecayCorrection").upper():
            facts["decay_corrected"] = False
    facts = {name: value for name, value in facts.items() if value not in (None, "")}
    vouched = frozenset({"unit", *facts} if first.text("Manufacturer") == MAKER else ())
    return Inputs(facts, gaps, claims, vouched), lags_s


def _meaning(tracer: Plane, keyword: str) -> str:
    return tracer.within(keyword).text("CodeMeaning")


def _is_timed_at(first: Plane, scan_s: float, half_life_s: float | None) -> bool:
    try:
        stated = timing.injections_s(first, scan_s, half_life_s, ReadOptions())
    except NoSuv:
        return False
    return abs(stated[0][1] - scan_s) <= timing.SAME_TIME_S
