"""From one unit of uptake to another, whatever format the scan came in."""

import math
from dataclasses import dataclass
from typing import Any

from petjoint.io.suv.checks import Content, exceeds_dose, rules_out, settled
from petjoint.io.suv.facts import BQ_PER_ML_IN, NEEDS, Inputs, NoSuv
from petjoint.model.reading import ReadOptions
from petjoint.model.units import NORMALISED, Unit

UNITS = {"suv": Unit.SUV, "sul": Unit.SUL, "bqml": Unit.BQ_PER_ML, "idg": Unit.PERCENT_ID_PER_G}
NO_SUV = "Cannot compute SUV"
_POUNDS_PER_KG = 2.2046
# Each fact's unit, the one that it is often given in by mistake, and how many of those make one.
_MISTAKES = {
    "weight_kg": ("kg", "pounds", _POUNDS_PER_KG),
    "height_cm": ("cm", "inches", 1 / 2.54),
    "dose_mbq": ("MBq", "mCi", 1 / 37),
    "half_life_s": ("s", "minutes", 1 / 60),
}
_FAR_SHARE, _FITS_SHARE = 1 / 3, 0.15
# Few patients pass these, and most adults would if their pounds were taken for kilograms.
_USUAL_BMI, _USUAL_KG = 45, 130


@dataclass(frozen=True)
class Conversion:
    """`factor` takes the values from `stored_unit` to `unit`. It `is_stuck` if another was wanted."""

    stored_unit: str
    unit: str
    factor: float
    acquisition: dict[str, Any]
    notes: tuple[str, ...]
    is_stuck: bool = False
    refusal: str | None = None


def convert_unit(
    content: Content,
    header_unit: str,
    stated: Inputs,
    wanted: Inputs,
    options: ReadOptions,
    usual: str | None,
) -> Conversion:
    """From values that were made with the `stated` facts, to the unit asked for or else the `usual` one.

    If that cannot be, the values stay and a note says why. `refusal` is then set if the user asked.
    """
    notes = _disagreements(stated, wanted)
    stored_unit = named = UNITS.get(options.stored_units or "", header_unit)
    overruled = header_unit not in (named, Unit.UNKNOWN) and not rules_out(content, header_unit, wanted)
    if overruled:
        stored_unit = header_unit
        notes += (f"The file states its unit, {header_unit}, so --stored-units was not applied to it.",)
    unit = UNITS.get(options.units or "", usual or named)
    wanted = settled(wanted, content, stored_unit)
    is_normalised = stored_unit in NORMALISED
    if is_normalised:
        # A fact that the file lacks is taken to have been the user's.
        made = {**wanted.facts, **stated.sound(), **settled(stated, content, stored_unit).sound()}
        stated = Inputs(made, wanted.gaps, vouched=stated.vouched)
    kept, must = stored_unit, bool(options.units) or overruled
    try:
        is_checked = "unit" in stated.vouched and stored_unit == header_unit
        if is_normalised and not is_checked:
            total_ml = content.total_ml * _factor(stored_unit, stated, stored_unit, wanted)
            if exceeds_dose(total_ml, stored_unit, wanted):
                kept, must = Unit.UNKNOWN, must or bool(options.stored_units)
                raise NoSuv(
                    f"read as {stored_unit}, the scan holds more activity than was injected. Give its true "
                    "unit with --stored-units, or the true dose with --dose-mbq"
                )
        factor = _factor(stored_unit, stated, unit, wanted)
        if unit in (Unit.SUV, Unit.SUL) and not any("pounds" in note for note in notes):
            notes += _doubts_of_weight(wanted)
        return Conversion(stored_unit, unit, factor, wanted.record(), notes)
    except NoSuv as reason:
        message = f"{NO_SUV if unit == Unit.SUV else f'Cannot compute {unit}'}: {reason}."
    note = f"{message} The values stay {'as they are' if kept == Unit.UNKNOWN else f'in {kept}'}."
    refusal = f"{notes[-1]} {message}" if overruled else message
    facts = (stated if is_normalised else wanted).record()
    return Conversion(stored_unit, kept, 1.0, facts, (*notes, note), True, refusal if must else None)


def _disagreements(stated: Inputs, wanted: Inputs) -> tuple[str, ...]:
    """A note for each of the user's values that is far from the header's."""
    notes = []
    for name, (symbol, mistaken, in_mistaken) in _MISTAKES.items():
        if not (stated.has(name) and wanted.has(name)):
            continue
        header, given = stated.facts[name], wanted.facts[name]
        if abs(given - header) > _FAR_SHARE * header:
            what, option = NEEDS[name]
            fits = math.isclose(given, header * in_mistaken, rel_tol=_FITS_SHARE)
            advice = (
                f"If yours is in {mistaken}, convert it to {symbol}." if fits else "Check which is right."
            )
            notes.append(
                f"{option} {given:g} was used, but the header gives {what} as {header:.4g} {symbol}. {advice}"
            )
    return tuple(notes)


def _doubts_of_weight(inputs: Inputs) -> tuple[str, ...]:
    weight_kg, height_cm = (inputs.sound().get(name, 0) for name in ("weight_kg", "height_cm"))
    if weight_kg <= (_USUAL_BMI * (height_cm / 100) ** 2 or _USUAL_KG):
        return ()
    height = f" for {height_cm:g} cm" if height_cm else ""
    return (
        f"A weight of {weight_kg:g} kg is unusual{height}. If it is in pounds, uptake reads too high: give "
        f"--weight-kg {weight_kg / _POUNDS_PER_KG:.3g}.",
    )


def _factor(stored_unit: str, made: Inputs, unit: str, wanted: Inputs) -> float:
    if stored_unit == unit and unit not in NORMALISED:
        return 1.0
    if stored_unit in BQ_PER_ML_IN and unit in BQ_PER_ML_IN:
        return BQ_PER_ML_IN[stored_unit] / BQ_PER_ML_IN[unit]
    if {stored_unit, unit} <= {*BQ_PER_ML_IN, Unit.PERCENT_ID_PER_G}:
        made, wanted = made.of_any_weight(), wanted.of_any_weight()
    if stored_unit not in NORMALISED:
        return wanted.suv_per(stored_unit) / wanted.suv_per(unit)
    sound = wanted.sound()
    changed = {
        name for name in (*NEEDS, "lean_mass") if name in sound and made.facts.get(name) != sound[name]
    }
    factor = 1.0 if stored_unit == unit and not changed else made.suv_per(stored_unit) / wanted.suv_per(unit)
    if "weight_kg" in changed:
        factor *= wanted.need("weight_kg") / made.need("weight_kg")
    if "dose_mbq" in changed:
        factor *= made.need("dose_mbq") / wanted.need("dose_mbq")
    if changed & {"half_life_s", "decay_time_s"}:
        factor *= wanted.decay() / made.decay()
    return factor
