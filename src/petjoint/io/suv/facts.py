"""The facts behind an SUV, whatever format the scan came in."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from petjoint.model.errors import PetjointError
from petjoint.model.reading import LIMITS, ReadOptions
from petjoint.model.units import NORMALISED, Unit

HALF_LIVES_S = {
    "F18": 6586.2,
    "C11": 1223.0,
    "N13": 598.0,
    "O15": 122.24,
    "Ga68": 4062.6,
    "Rb82": 75.45,
    "Sc44": 14292.0,
    "Cu64": 45723.6,
    "Zr89": 282276.0,
    "I124": 360806.0,
}
_ELEMENTS = {"copper": "cu", "gallium": "ga", "rubidium": "rb", "scandium": "sc", "zirconium": "zr"} | {
    name: name[0] for name in ("carbon", "fluorine", "iodine", "nitrogen", "oxygen")
}
DAY_S = 86400
DEFAULT_LEAN_MASS = "janma"
# A dynamic scan starts before the injection, and a phantom's dose may be assayed after its scan.
LATEST_INJECTION_S = 3600
# The "decay_reference" of an image that is corrected to the injection, whenever that was.
TO_INJECTION = "injection"
MOST_HALF_LIVES = 15
# From here up, a scan on a later day is likely, so a time of day does not fix the interval.
LONG_LIVED_S = 41400
BQ_PER_ML_IN: dict[str, float] = {
    Unit.BQ_PER_ML: 1.0,
    Unit.KBQ_PER_ML: 1e3,
    Unit.MBQ_PER_ML: 1e6,
    Unit.NCI_PER_ML: 37.0,
    Unit.UCI_PER_ML: 37e3,
    Unit.MCI_PER_ML: 37e6,
}
NEEDS = {
    "weight_kg": ("the body weight", "--weight-kg"),
    "height_cm": ("the height", "--height-cm"),
    "sex": ("the sex", "--sex"),
    "dose_mbq": ("the injected dose", "--dose-mbq"),
    "half_life_s": ("the half-life", "--half-life-s"),
    "decay_time_s": ("the time from injection to scan", "--uptake-time-min"),
}


class NoSuv(PetjointError):
    """The unit asked for cannot be had. Work in the scan's own unit can go on."""


def half_life_of(nuclide: str | None) -> float | None:
    """For a name such as F18, 18F, F-18 or ^18^Fluorine."""
    parts = sorted(re.findall(r"\d+|[a-z]+", (nuclide or "").lower()), key=str.isdigit)
    return HALF_LIVES_S.get("".join(_ELEMENTS.get(part, part) for part in parts).capitalize())


def half_life_from(stated: float | None, nuclide: str | None) -> float | None:
    """The stated one, unless it is the nuclide's in another unit. Rare nuclides often go by a stock name."""
    known_s = half_life_of(nuclide)
    if known_s and any(
        math.isclose((stated or 0) * unit_s, known_s, rel_tol=0.02) for unit_s in (60, 3600, DAY_S)
    ):
        return known_s
    return stated or known_s


def dose_in_mbq(total_dose: float) -> float:
    """RadionuclideTotalDose is in Bq by the standard, and in MBq in Enhanced PET and many other files."""
    return total_dose if total_dose < 1e4 else total_dose / 1e6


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
class Claim:
    """What one tag or key says. Of several claims with one `source`, the later are fallbacks."""

    source: str
    facts: Mapping[str, float]


def claims_of(name: str, values: Mapping[str, float | None]) -> list[Claim]:
    """From each source's value for one fact."""
    return [Claim(source, {name: value}) for source, value in values.items() if value]


@dataclass(frozen=True)
class Inputs:
    """The facts behind an SUV, named as in `Image.acquisition`.

    `gaps` says, for a fact that is lacking, where it was looked for and what was there. `claims` has all
    that the file says of a fact; those of "decay_time_s" hold the uptake time too. The `vouched` facts are
    the user's, or were checked when petjoint wrote the file.
    """

    facts: Mapping[str, Any]
    gaps: Mapping[str, str] = field(default_factory=dict)
    claims: Mapping[str, Sequence[Claim]] = field(default_factory=dict)
    vouched: frozenset[str] = frozenset()

    def taking(self, *claims: Claim) -> "Inputs":
        return replace(self, facts={**self.facts, **{k: v for each in claims for k, v in each.facts.items()}})

    def without(self, name: str, why: str) -> "Inputs":
        facts = {key: value for key, value in self.facts.items() if key != name}
        if name == "decay_time_s":
            facts.pop("uptake_time_s", None)
            if self.facts.get("decay_reference") == TO_INJECTION:
                facts[name] = 0.0
            elif after_start_s := self._decay_after_start_s():
                facts["decay_after_start_s"] = after_start_s
        claims = {key: value for key, value in self.claims.items() if key != name}
        return replace(self, facts=facts, gaps={**self.gaps, name: why}, claims=claims)

    def has(self, name: str) -> bool:
        value = self.facts.get(name)
        least, most = LIMITS.get(name, (-math.inf, math.inf))
        return value in ("M", "F", "O") if name == "sex" else value is not None and least <= value <= most

    def require(self, *names: str) -> None:
        """Every fact that is lacking is named at once."""
        if lacking := [name for name in names if not self.has(name)]:
            options = " and ".join(NEEDS[name][1] for name in lacking)
            raise NoSuv(f"{'; '.join(map(self._why_lacking, lacking))}. Give {options}")

    def need(self, name: str) -> Any:
        self.require(name)
        return self.facts[name]

    def _why_lacking(self, name: str) -> str:
        value = self.facts.get(name)
        found = f"stated as {value:g}" if isinstance(value, int | float) else "not stated"
        return self.gaps.get(name) or f"{NEEDS[name][0]} is {found}"

    def given(self, options: ReadOptions) -> "Inputs":
        """With the user's values in place of the file's."""
        names = "weight_kg", "height_cm", "sex", "dose_mbq", "half_life_s", "lean_mass"
        given = {name: value for name in names if (value := getattr(options, name)) is not None}
        vouched = self.vouched.union(given)
        if options.uptake_time_min is not None:
            given["uptake_time_s"] = 60.0 * options.uptake_time_min
            if self.facts.get("decay_corrected", True) and not self._is_corrected_to_injection():
                given["decay_time_s"] = given["uptake_time_s"] + self._decay_after_start_s()
        if (options.uptake_time_min, options.injection_time) != (None, None):
            vouched |= {"decay_time_s"}
        claims = {name: each for name, each in self.claims.items() if name not in vouched}
        # A dose far from the file's may be a slip, and is checked as the file's would be.
        if (
            options.dose_mbq
            and abs(self.facts.get("dose_mbq", options.dose_mbq) / options.dose_mbq - 1) > 0.5
        ):
            vouched -= {"dose_mbq"}
        return Inputs({**self.facts, **given}, self.gaps, claims, vouched)

    def _is_corrected_to_injection(self) -> bool:
        # An injection that nobody entered is timed at the scan's start, and then that start is meant.
        is_apart = self.facts.get("decay_time_s") == 0 and self.facts.get("uptake_time_s", 0) != 0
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
        if unit in BQ_PER_ML_IN:
            self.require("weight_kg", "dose_mbq", *self._decay_needs())
            return BQ_PER_ML_IN[unit] * self.need("weight_kg") / self.need("dose_mbq") / 1e3 * self.decay()
        if unit == Unit.PERCENT_ID_PER_G:
            return 10 * self.need("weight_kg")
        if unit not in NORMALISED:
            found = self.gaps.get("unit", f"the file's unit is {unit}")
            if unit != Unit.UNKNOWN:
                raise NoSuv(f"{found}. Use a reconstruction that is calibrated in Bq/mL")
            raise NoSuv(f"{found}. If the values are SUV, SUL or Bq/mL, say so with --stored-units")
        self.require("weight_kg", "height_cm", *([] if unit == Unit.SUV_SURFACE else ["sex"]))
        weight_kg, height_cm = self.need("weight_kg"), self.need("height_cm")
        if unit == Unit.SUV_SURFACE:
            return weight_kg / (10 * 0.007184 * height_cm**0.725 * weight_kg**0.425)  # Du Bois
        formula = self.facts.get("lean_mass", DEFAULT_LEAN_MASS) if unit == Unit.SUL else "ideal"
        if (mass_kg := body_mass_kg(formula, weight_kg, height_cm, self.need("sex"))) <= 0:
            raise NoSuv(f"the {formula} formula fails at {weight_kg:g} kg and {height_cm:g} cm. Check both")
        return weight_kg / mass_kg

    def of_any_weight(self) -> "Inputs":
        """For conversions in which the weight cancels, as it does between Bq/mL and %ID/g."""
        return self if self.has("weight_kg") else self.taking(Claim("", {"weight_kg": 1.0}))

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
        if abs(half_lives := time_s / half_life_s) > MOST_HALF_LIVES or time_s < -LATEST_INJECTION_S:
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
        return {name: value for name, value in self.facts.items() if name not in NEEDS or self.has(name)}
