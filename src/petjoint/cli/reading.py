"""The options with which every command reads its scan."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from petjoint.model.reading import ReadOptions
from petjoint.model.units import Unit

if TYPE_CHECKING:
    from petjoint.model.image import Image

Reading = ReadOptions | None


def read_scan(path: Path, reading: ReadOptions | None) -> Image:
    from petjoint.workflow.read import read_pet

    return read_pet(path, reading or ReadOptions())


def describe_scan(scan: Image) -> str:
    """The grid and the unit, with the values behind an SUV, so that a wrong one catches the eye."""
    facts = scan.acquisition
    shown = [
        wording.format(facts[name] / scale)
        for name, scale, wording in (
            ("weight_kg", 1, "{:g} kg"),
            ("height_cm", 1, "{:g} cm"),
            ("dose_mbq", 1, "{:.4g} MBq"),
            ("half_life_s", 60, "half-life {:.1f} min"),
            ("uptake_time_s", 60, "scanned {:.1f} min after injection"),
            ("decay_time_s", 60, "decay-corrected to {:.1f} min"),
        )
        if name in facts
    ]
    if scan.unit == Unit.SUL and "sul_per_suv" in facts:
        shown.append(
            f"sex {facts['sex']}, lean mass {facts['sul_per_suv']:.1%} of weight ({facts['lean_mass']})"
        )
    inputs = f" ({', '.join(shown)})" if shown else ""
    hint = " If it is SUV, SUL or Bq/mL, say so with --stored-units." * (scan.unit == Unit.UNKNOWN)
    return f"{scan.grid_text}. Unit: {scan.unit}{inputs}.{hint}"
