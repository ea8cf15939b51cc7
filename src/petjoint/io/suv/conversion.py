"""From one unit of uptake to another, whatever format the scan came in."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from petjoint.model.errors import PetjointError
from petjoint.model.reading import LIMITS, ReadOptions
from petjoint.model.units import Unit

UNITS = {"suv": Unit.SUV, "sul": Unit.SUL, "bqml": Unit.BQ_PER_ML}
HALF_LIVES_S = {
    "F18": 6586.2,
    "C11": 1223.0,
    "N13": 598.0,
    "O15": 122.24,
    "Ga68": 4062.6,
    "Rb82": 75.45,
    "Cu64": 45723.6,
    "Zr89": 282276.0,
    "I124": 360806.0,
}
_ELEMENTS = {"copper": "cu", "gallium": "ga", "rubidium": "rb", "zirconium": "zr"} | {
    name: name[0] for name in ("carbon", "fluorine", "iodine", "nitrogen", "oxygen")
}
DEFAULT_LEAN_MASS = "janma"
NO_SUV = "Cannot compute SUV"
# A dynamic scan starts before the injection, and a phantom's dose may be assayed after its scan.
LATEST_INJECTION_S = 3600
# The "decay_reference" of an image that is corrected to the injection, whenever that was.
TO_INJECTION = "injection"
_NORMALISED = (Unit.SUV, Unit.SUL, Unit.SUV_IDEAL_WEIGHT, Unit.SUV_SURFACE)
# A dynamic scan may start this long before the injection.
_LEAD_S = 120
_BQ_PER_ML_IN: dict[str, float] = {
    Unit.BQ_PER_ML: 1.0,
    Unit.KBQ_PER_ML: 1e3,
    Unit.MBQ_PER_ML: 1e6,
    Unit.NCI_PER_ML: 37.0,
    Unit.UCI_PER_ML: 37e3,
    Unit.MCI_PER_ML: 37e6,
}
_NEEDS = {
    "weight_kg": ("the body weight", "--weight-kg"),
    "height_cm": ("the height", "--height-cm"),
    "sex": ("the sex", "--sex"),
    "dose_mbq": ("the injected dose", "--dose-mbq"),
    "half_life_s": ("the half-life", "--half-life-s"),
    "decay_time_s": ("the time from injection to scan", "--uptake-time-min"),
}
# Each fact's unit, the one that it is often given in by mistake, and how many of those make one.
_MISTAKES = {
    "weight_kg": ("kg", "pounds", 2.2046),
    "height_cm": ("cm", "inches", 1 / 2.54),
    "dose_mbq": ("MBq", "mCi", 1 / 37),
    "half_life_s": ("s", "minutes", 1 / 60),
}
_FAR_SHARE, _FITS_SHARE = 1 / 3, 0.15


class NoSuv(PetjointError):
    """The unit asked for cannot be had. Work in the scan's own unit can go on."""


def half_life_of(nuclide: str | None) -> float | None:
    """For a name such as F18, 18F, F-18 or ^18^Fluorine."""
    parts = sorted(re.findall(r"\d+|[a-z]+", (nuclide or "").lower()), key=str.isdigit)
    return HALF_LIVES_S.get("".join(_ELEMENTS.get(part, part) for part in parts).capitalize())


def body_mass_kg(formula: str, weight_kg: float, height_cm: float, sex: str) -> float:
    """Lean body mass by Janmahasatian or James, or ideal body weight."""
    squared, bmi = (weight_kg / height_cm) ** 2, weight_kg / (height_cm / 100) ** 2
    female_james = 1.07 * weight_kg - 148 * squared
    male, female = {
        "janma": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
        "james": (1.10 * weight_kg - 120 * squared, female_james),
        "james128": (1.10 * weight_kg - 128 * squared, female_james),
        "ideal": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }[formula]
    return {"M": male, "F": female, "O": (male + female) / 2}[sex]


@dataclass(frozen=True)
class Inputs:
    """The facts behind an SUV, named as in `Image.acquisition`.

    `gaps` says, for a fact that is lacking, where it was looked for and what was there.
    """

    facts: Mapping[str, Any]
    gaps: Mapping[str, str] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        value = self.facts.get(name)
        least, most = LIMITS.get(name, (-math.inf, math.inf))
        return value in ("M", "F", "O") if name == "sex" else value is not None and least <= value <= most

    def require(self, *names: str) -> None:
        """Every fact that is lacking is named at once."""
        if lacking := [name for name in names if not self.has(name)]:
            options = " and ".join(_NEEDS[name][1] for name in lacking)
            raise NoSuv(f"{'; '.join(map(self._why_lacking, lacking))}. Give {options}")

    def need(self, name: str) -> Any:
        self.require(name)
        return self.facts[name]

    def _why_lacking(self, name: str) -> str:
        value = self.facts.get(name)
        found = f"stated as {value:g}" if isinstance(value, int | float) else "not stated"
        return self.gaps.get(name) or f"{_NEEDS[name][0]} is {found}"

    def given(self, options: ReadOptions) -> "Inputs":
        """With the user's values in place of the file's."""
        facts = dict(self.facts)
        for name in ("weight_kg", "height_cm", "sex", "dose_mbq", "half_life_s", "lean_mass"):
            if (value := getattr(options, name)) is not None:
                facts[name] = value
        if options.uptake_time_min is not None:
            uptake_s = 60.0 * options.uptake_time_min
            if facts.get("decay_corrected", True) and not self._is_corrected_to_injection():
                facts["decay_time_s"] = uptake_s + self._decay_after_start_s()
            facts["uptake_time_s"] = uptake_s
        return Inputs(facts, self.gaps)

    def _is_corrected_to_injection(self) -> bool:
        # An injection that nobody entered is timed at the scan's start, and then that start is meant.
        is_apart = self.facts.get("decay_time_s") == 0 and self.facts.get("uptake_time_s") != 0
        return is_apart or self.facts.get("decay_reference") == TO_INJECTION

    def _decay_after_start_s(self) -> float:
        """From the scan's start to the time that the image is corrected to."""
        if self.has("decay_time_s") and self.has("uptake_time_s"):
            return self.facts["decay_time_s"] - self.facts["uptake_time_s"]
        return self.facts.get("decay_after_start_s", 0.0)

    def suv_per(self, unit: str) -> float:
        """The SUV by body weight of a voxel that holds 1 of that unit."""
        if unit == Unit.SUV:
            return 1.0
        if unit in _BQ_PER_ML_IN:
            self.require("weight_kg", "dose_mbq", *self._decay_needs())
            return _BQ_PER_ML_IN[unit] * self.need("weight_kg") / self.need("dose_mbq") / 1e3 * self.decay()
        if unit not in _NORMALISED:
            found = self.gaps.get("unit", f"the file's unit is {unit}")
            raise NoSuv(f"{found}. If the values are SUV, SUL or Bq/mL, say so with --stored-units")
        self.require("weight_kg", "height_cm", *([] if unit == Unit.SUV_SURFACE else ["sex"]))
        weight_kg, height_cm = self.need("weight_kg"), self.need("height_cm")
        if unit == Unit.SUV_SURFACE:
            return weight_kg / (10 * 0.007184 * height_cm**0.725 * weight_kg**0.425)  # Du Bois
        formula = self.facts.get("lean_mass", DEFAULT_LEAN_MASS) if unit == Unit.SUL else "ideal"
        if (mass_kg := body_mass_kg(formula, weight_kg, height_cm, self.need("sex"))) <= 0:
            raise NoSuv(f"the {formula} formula fails at {weight_kg:g} kg and {height_cm:g} cm. Check both")
        return weight_kg / mass_kg

    def _decay_needs(self) -> tuple[str, ...]:
        if not self.facts.get("decay_corrected", True):
            found = self.gaps.get("decay_time_s", "the image is not corrected for decay")
            raise NoSuv(f"{found}. Use a reconstruction with decay correction")
        return () if self.facts.get("decay_time_s") == 0 else ("half_life_s", "decay_time_s")

    def decay(self) -> float:
        """The dose at injection over the dose at the time that the image is corrected to."""
        if not self._decay_needs():
            return 1.0
        half_life_s, time_s = self.need("half_life_s"), self.need("decay_time_s")
        if abs(half_lives := time_s / half_life_s) > 10 or time_s < -LATEST_INJECTION_S:
            raise NoSuv(
                f"the injection is {abs(half_lives):.1f} half-lives ({abs(time_s) / 60:.0f} min) "
                f"{'before' if time_s > 0 else 'after'} the scan. Give --uptake-time-min"
            )
        return 2**half_lives

    def record(self) -> dict[str, Any]:
        """For `Image.acquisition`."""
        facts = self.sound()
        with suppress(NoSuv):
            facts["suv_per_bqml"] = self.suv_per(Unit.BQ_PER_ML)
        with suppress(NoSuv):
            facts["sul_per_suv"] = 1 / self.suv_per(Unit.SUL)
            facts.setdefault("lean_mass", DEFAULT_LEAN_MASS)
        return facts

    def sound(self) -> dict[str, Any]:
        return {name: value for name, value in self.facts.items() if name not in _NEEDS or self.has(name)}


@dataclass(frozen=True)
class Conversion:
    """`factor` takes the stored values to `unit`."""

    unit: str
    factor: float
    acquisition: dict[str, Any]
    notes: tuple[str, ...] = ()


def convert_unit(
    stored_unit: str, stated: Inputs, wanted: Inputs, unit: str | None, *, insist: bool
) -> Conversion:
    """From values that were made with the `stated` facts to `unit`, or their own, with the `wanted` ones.

    If that cannot be, `insist` makes it a refusal; otherwise the values stay, and a note says why.
    """
    unit, doubts = unit or stored_unit, _disagreements(stated, wanted)
    try:
        factor = _factor(stored_unit, stated, unit, wanted)
    except NoSuv as reason:
        message = f"{NO_SUV if unit == Unit.SUV else f'Cannot compute {unit}'}: {reason}."
        if insist:
            raise NoSuv(message) from None
        kept = "as they are" if stored_unit == Unit.UNKNOWN else f"in {stored_unit}"
        facts = (wanted if stored_unit in _BQ_PER_ML_IN else stated).record()
        return Conversion(stored_unit, 1.0, facts, (*doubts, f"{message} The values stay {kept}."))
    is_late = unit in (Unit.SUV, Unit.SUL) and wanted.facts.get("uptake_time_s", 0) < -_LEAD_S
    notes = ("The injection is timed after the start of the scan. Check that this is so.",) * is_late
    return Conversion(unit, factor, wanted.record(), doubts + notes)


def _disagreements(stated: Inputs, wanted: Inputs) -> tuple[str, ...]:
    """A note for each of the user's values that is far from the header's."""
    notes = []
    for name, (symbol, mistaken, in_mistaken) in _MISTAKES.items():
        if not (stated.has(name) and wanted.has(name)):
            continue
        header, given = stated.facts[name], wanted.facts[name]
        if abs(given - header) > _FAR_SHARE * header:
            what, option = _NEEDS[name]
            fits = math.isclose(given, header * in_mistaken, rel_tol=_FITS_SHARE)
            advice = (
                f"If yours is in {mistaken}, convert it to {symbol}." if fits else "Check which is right."
            )
            notes.append(
                f"{option} {given:g} was used, but the header gives {what} as {header:.4g} {symbol}. {advice}"
            )
    return tuple(notes)


def _factor(stored_unit: str, stated: Inputs, unit: str, wanted: Inputs) -> float:
    if stored_unit in _BQ_PER_ML_IN:
        if unit in _BQ_PER_ML_IN:
            return _BQ_PER_ML_IN[stored_unit] / _BQ_PER_ML_IN[unit]
        return wanted.suv_per(stored_unit) / wanted.suv_per(unit)
    if stored_unit == unit and unit not in _NORMALISED:
        return 1.0
    # The values are normalised already. A fact that the file lacks is taken to have been the user's.
    made = Inputs({**wanted.facts, **stated.sound()}, wanted.gaps)
    changed = {name for name in (*_NEEDS, "lean_mass") if made.facts.get(name) != wanted.facts.get(name)}
    factor = 1.0 if stored_unit == unit and not changed else made.suv_per(stored_unit) / wanted.suv_per(unit)
    if "weight_kg" in changed:
        factor *= wanted.need("weight_kg") / made.need("weight_kg")
    if "dose_mbq" in changed:
        factor *= made.need("dose_mbq") / wanted.need("dose_mbq")
    if changed & {"half_life_s", "decay_time_s"}:
        factor *= wanted.decay() / made.decay()
    return factor
