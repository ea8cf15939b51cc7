"""EARL's standards, and the filter that takes a reconstruction to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Standard = Literal["earl1", "earl2"]
STANDARDS: Mapping[Standard, str] = {"earl1": "EARL 1", "earl2": "EARL 2"}
Band = tuple[float, float]

# Recovery that EARL accepts for F-18, by standard, measure and sphere diameter in mm.
_DIAMETERS_MM = (37, 28, 22, 17, 13, 10)
_LIMITS = {
    "EARL 1": {
        "max": ((0.95, 1.16), (0.91, 1.13), (0.83, 1.09), (0.73, 1.01), (0.59, 0.85), (0.34, 0.57)),
        "mean": ((0.76, 0.89), (0.72, 0.85), (0.63, 0.78), (0.57, 0.73), (0.44, 0.60), (0.27, 0.43)),
    },
    "EARL 2": {
        "max": ((1.05, 1.29), (1.01, 1.26), (1.01, 1.32), (1.00, 1.38), (0.85, 1.22), (0.52, 0.88)),
        "mean": ((0.85, 1.00), (0.82, 0.97), (0.80, 0.99), (0.76, 0.97), (0.63, 0.86), (0.39, 0.61)),
    },
}
EARL_BANDS: Mapping[str, Mapping[str, Mapping[float, Band]]] = {
    standard: {measure: dict(zip(_DIAMETERS_MM, bands, strict=True)) for measure, bands in measures.items()}
    for standard, measures in _LIMITS.items()
}


@dataclass(frozen=True)
class EarlFilter:
    """The Gaussian that takes a phantom nearest to a standard, and how many of 12 recoveries still miss."""

    standard: Standard
    fwhm_mm: float
    misses: int

    def __post_init__(self) -> None:
        if self.standard not in STANDARDS or not (0 <= self.fwhm_mm <= 30 and 0 <= self.misses <= 12):
            raise ValueError(f"{self} makes no sense.")

    @property
    def verdict(self) -> str:
        title = STANDARDS[self.standard]
        how = f"a filter of {self.fwhm_mm:g} mm" if self.fwhm_mm else "no filter"
        if self.misses:
            return f"No filter reaches {title}: at best {12 - self.misses} of 12 recoveries do, with {how}."
        return f"{title} is reached with {how}."
