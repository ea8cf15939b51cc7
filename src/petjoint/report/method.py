"""What was done, in the words and figures of the page."""

from typing import Any

import numpy as np

from petjoint.model.result import Histogram, Result
from petjoint.model.units import Unit
from petjoint.report.page import number

_ORIGINS = {"given": "given", "phantom": "measured on a phantom", "estimated": "estimated from this scan"}
_SEGMENTERS = {"ap": "affinity propagation", "kmeans": "k-means"}
# Only these facts of the acquisition are shown, each with its title, a scale and a unit.
_ACQUISITION = {
    "scanner": ("Scanner", None, ""),
    "reconstruction": ("Reconstruction", None, ""),
    "dose_mbq": ("Injected", 1, "MBq"),
    "weight_kg": ("Weight", 1, "kg"),
    "half_life_s": ("Half-life", 1 / 60, "min"),
    "uptake_time_s": ("Uptake time", 1 / 60, "min"),
    "suv_per_bqml": ("SUV per kBq/mL", 1000, ""),
    "sul_per_suv": ("SUL per SUV", 1, ""),
}


def scan_facts(result: Result) -> list[tuple[str, str]]:
    scan = result.scan.canonical()
    sizes = " × ".join(map(number, scan.spacing_mm))
    facts = [
        ("Unit of the files", "not stated" if scan.unit == Unit.UNKNOWN else scan.unit),
        ("Voxels", f"{' × '.join(map(str, scan.data.shape))}, of {sizes} mm"),
    ]
    for key, (title, scale, unit) in _ACQUISITION.items():
        value = scan.acquisition.get(key)
        if scale is None and value:
            facts.append((title, str(value)))
        elif scale is not None and isinstance(value, int | float):
            facts.append((title, f"{value * scale:.4g} {unit}"))
    return facts


def method_facts(result: Result) -> list[tuple[str, str]]:
    psf, noise = result.psf, result.noise
    widths = " × ".join(number(width) for width in psf.fwhm_mm[: 1 if len(set(psf.fwhm_mm)) == 1 else 3])
    facts = [
        ("FWHM", f"{widths} mm, {_ORIGINS.get(psf.origin, psf.origin)} (SD {psf.relative_sd:.0%})"),
        ("Noise", f"{noise.relative_sd:.1%} in typical tissue" if noise else "none that could be measured"),
    ]
    if noise:
        facts += [
            ("Noise fit", f"variance = {number(noise.alpha)} · uptake + {number(noise.sigma)}²"),
            ("Correlation", ", ".join(f"{value:z.2f}" for value in noise.correlation) + " along x, y, z"),
        ]
    classes = len(result.histogram.class_thresholds) + 1
    return [*facts, ("Classes", f"{classes}, by {_SEGMENTERS[result.settings.segmenter]}")]


def histogram_chart(histogram: Histogram, unit_size: float) -> dict[str, Any] | None:
    """The curve, the class borders and the ticks, in shares of the chart. Both axes are logarithmic."""
    uptakes, density = np.divide(histogram.uptakes, unit_size), np.array(histogram.density)
    if uptakes.size < 2 or not 0 < uptakes[0] < uptakes[-1] or density.max() <= 0:
        return None

    def across(values: Any) -> list[float]:
        logs = np.log(np.maximum(values, uptakes[0]))
        return np.interp(logs, np.log(uptakes[[0, -1]]), [0, 1]).tolist()

    heights = 1 + np.log10(np.maximum(density / density.max(), 1e-5)) / 5
    first, last = np.floor(np.log10(uptakes[[0, -1]])).astype(int).tolist()
    leads = (1,) if last - first > 3 else (1, 3) if last - first > 1 else (1, 2, 5)
    ticks = [lead * 10.0**power for power in range(first, last + 1) for lead in leads]
    ticks = [tick for tick in ticks if uptakes[0] <= tick <= uptakes[-1]]
    return {
        "curve": list(zip(across(uptakes), heights.tolist(), strict=True)),
        "borders": [0, *across(np.divide(histogram.class_thresholds, unit_size)), 1],
        "ticks": list(zip(across(ticks), (f"{tick:g}" for tick in ticks), strict=True)),
    }
