"""Every option of reading a scan, with its help."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from itertools import product
from typing import Literal, get_args

from petjoint.model.errors import PetjointError

UnitName = Literal["suv", "sul", "bqml", "idg"]
LeanMassName = Literal["janma", "james", "james128"]
Sex = Literal["M", "F", "O"]

# From a newborn mouse to a horse, and from oxygen-15 to sodium-22.
LIMITS = {
    "weight_kg": (0.001, 1000),
    "height_cm": (20, 300),
    "dose_mbq": (0.001, 50_000),
    "half_life_s": (10, 1e8),
    "uptake_time_min": (-60, 100_000),
    "peak_ml": (0.001, 10),
}
# Any subject that is lighter is a small animal.
SMALL_ANIMAL_KG = 10
# As spreadsheets save them.
_DATE_FORMATS = "", "%Y-%m-%d ", "%Y/%m/%d ", "%d.%m.%Y ", "%d/%m/%Y ", "%m/%d/%Y "
_TIME_FORMATS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a scan. A value given here takes the place of the header's.

    Attributes
    ----------
    series
        Which of several PET series to read: its number, its UID or part of its description.
    units
        The unit to work in; idg is %ID/g. By default SUV for DICOM whose tags allow it, and otherwise the
        scan's own.
    stored_units
        The unit of the file's values, if it states none, or one that they cannot be in.
    weight_kg
        Body weight, in place of the header's.
    height_cm
        Height, for SUL.
    sex
        For SUL. O takes the mean of the male and female formulas.
    lean_mass
        The formula behind SUL: Janmahasatian (the default), or James with 120 or 128 for men.
    dose_mbq
        Activity injected, at the time of injection.
    half_life_s
        Half-life of the nuclide.
    injection_time
        For DICOM, by the scanner's clock: 10:35, 10:35:20 or 2025-03-14T10:35.
    uptake_time_min
        Time from injection to the start of the scan.
    peak_ml
        The volume of the peak's sphere. By default 1, and 0.01 for a small animal.
    """

    series: str | None = None
    units: UnitName | None = None
    stored_units: UnitName | None = None
    weight_kg: float | None = None
    height_cm: float | None = None
    sex: Sex | None = None
    lean_mass: LeanMassName | None = None
    dose_mbq: float | None = None
    half_life_s: float | None = None
    injection_time: str | None = None
    uptake_time_min: float | None = None
    peak_ml: float | None = None

    def __post_init__(self) -> None:
        choices = {"units": UnitName, "stored_units": UnitName, "sex": Sex, "lean_mass": LeanMassName}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in (None, *get_args(allowed)):
                raise PetjointError(f"{name} is {value!r}. It must be {' or '.join(get_args(allowed))}.")
        for name, (least, most) in LIMITS.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise PetjointError(f"{name} is {value!r}. It must be from {least:g} to {most:g}.")
        if self.injection() is not None and self.uptake_time_min is not None:
            raise PetjointError("Give injection_time or uptake_time_min, not both.")

    def injection(self) -> datetime | time | None:
        if self.injection_time is None:
            return None
        text = " ".join(self.injection_time.split())
        if "-" in text and ":" in text:
            with suppress(ValueError):
                return datetime.fromisoformat(text).replace(tzinfo=None)
        readings: set[datetime | time] = set()
        for date_format, time_format in product(_DATE_FORMATS, _TIME_FORMATS):
            with suppress(ValueError):
                moment = datetime.strptime(text, date_format + time_format)
                readings.add(moment if date_format else moment.time())
        if len(readings) == 1:
            return readings.pop()
        fault = "could have its day or its month first" if readings else "cannot be read"
        raise PetjointError(
            f"The injection time {text!r} {fault}. Give it as 10:35, 10:35:20 or 2025-03-14T10:35."
        )
