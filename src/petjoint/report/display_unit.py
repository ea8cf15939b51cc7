"""The multiple of the scan's unit that keeps the page's figures short."""

import math
from dataclasses import dataclass, fields, replace

from petjoint.model.result import Lesion
from petjoint.model.units import Unit

_UPTAKE_COLUMNS = [
    field.name
    for field in fields(Lesion)
    if field.name.startswith(("mean", "active_mean", "max", "peak", "tlg", "total"))
]
_PREFIXES = {0: "", 3: "k", 6: "M"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class DisplayUnit:
    """One of this unit is `size` of the scan's. `total` names uptake times volume, and has `total_unit`."""

    name: str
    size: float
    total: str
    total_unit: str

    @classmethod
    def of(cls, unit: str, tissue_level: float) -> "DisplayUnit":
        if unit in (Unit.SUV, Unit.SUL):
            return cls("SUV" if unit == Unit.SUV else unit, 1.0, "TLG", "g")
        if unit == Unit.PERCENT_ID_PER_G:
            return cls(unit, 1.0, "Total", "%ID")
        power = 3 * math.floor((math.log10(tissue_level) + 1.5) / 3)
        if unit == Unit.BQ_PER_ML and power in _PREFIXES:
            return cls(_PREFIXES[power] + unit, 10.0**power, "Total", _PREFIXES[power] + "Bq")
        name = "units" if unit == Unit.UNKNOWN else unit
        name = f"10{str(power).translate(_SUPERSCRIPTS)} {name}" if power else name
        return cls(name, 10.0**power, "Total", f"{name} · mL")

    def converted(self, lesion: Lesion) -> Lesion:
        return replace(lesion, **{column: getattr(lesion, column) / self.size for column in _UPTAKE_COLUMNS})
