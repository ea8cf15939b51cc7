"""Two runs of one patient, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from petjoint.model.image import Image

Point = tuple[float, float, float]
Pair = tuple[int | None, int | None]
"""A baseline label and a follow-up label. None on one side says that the lesion has no partner."""
Status = Literal[
    "matched",
    "new",
    "vanished",
    "not outlined at baseline",
    "not outlined at follow-up",
    "outside the baseline scan",
    "outside the follow-up scan",
]
Response = Literal["CMR", "PMR", "SMD", "PMD"]
ReferenceOrgan = Literal["liver", "aorta"]

WITH_INTERVALS = ("volume_ml", "mean_corrected", "total_corrected")
NEEDED_MEASURES = (
    *(name + end for name in WITH_INTERVALS for end in ("", "_low", "_high")),
    *("mean", "max", "peak", "x_mm", "y_mm", "z_mm"),
)
_LEAST_CORRELATION = 0.8


@dataclass(frozen=True)
class TimePointLesion:
    """`measures` are by column of the lesion table, and hold at least `NEEDED_MEASURES`."""

    label: int
    name: str
    measures: Mapping[str, float]

    @property
    def centre_mm(self) -> Point:
        return self.measures["x_mm"], self.measures["y_mm"], self.measures["z_mm"]


@dataclass(frozen=True, eq=False)
class TimePoint:
    """What a comparison needs of one result. Images are in the working layout; excluded lesions are gone."""

    scan: Image
    labels: np.ndarray
    lesions: tuple[TimePointLesion, ...]
    fwhm_mm: float
    reviewed: bool


@dataclass(frozen=True, eq=False)
class Alignment:
    """`matrix` takes baseline RAS millimetres to the follow-up's; `shift_mm` is how far the body moved."""

    matrix: np.ndarray
    shift_mm: Point
    rotation_deg: float
    correlation: float

    @property
    def holds(self) -> bool:
        return self.correlation >= _LEAST_CORRELATION


@dataclass(frozen=True)
class Change:
    """`exceeds_interval` is None for a measure that has no interval, or is known on one side only."""

    baseline: float | None
    followup: float | None
    exceeds_interval: bool | None = None

    @property
    def percent(self) -> float | None:
        return (
            None if not self.baseline or self.followup is None else 100 * (self.followup / self.baseline - 1)
        )


@dataclass(frozen=True, kw_only=True)
class LesionChange:
    """One lesion in both scans. It has several labels on one side if it split or merged.

    Where it has no label, its `mean`, `max` and `peak` are those of the same place in that scan.
    """

    status: Status
    name: str
    baseline_labels: tuple[int, ...]
    followup_labels: tuple[int, ...]
    baseline_mm: Point
    followup_mm: Point
    changes: Mapping[str, Change]
    followup_background: float | None = None
    corrected_by_user: bool = False

    @property
    def is_outside(self) -> bool:
        return self.status.startswith("outside")


@dataclass(frozen=True)
class Reference:
    """The normal tissue of one scan, in SUL."""

    centre_mm: Point
    mean: float
    sd: float


@dataclass(frozen=True)
class Check:
    """`passed` is None where the scans do not tell."""

    name: str
    passed: bool | None
    detail: str


@dataclass(frozen=True, kw_only=True)
class Percist:
    """`response` is None where no class can be given, and `reason` says why, or why that class.

    A class is `provisional` if a check failed. `target` is the SULpeak of each scan's hottest lesion.
    """

    response: Response | None
    reason: str
    checks: tuple[Check, ...]
    lacks_reference: bool = False
    organ: ReferenceOrgan | None = None
    references: tuple[Reference, Reference] | None = None
    measurable_sul: float | None = None
    target: Change | None = None

    @property
    def provisional(self) -> bool:
        return any(check.passed is False for check in self.checks)


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """`totals` holds the change in lesion count, volume_ml, tlg, total_corrected and dmax_mm."""

    baseline: TimePoint
    followup: TimePoint
    alignment: Alignment
    lesions: tuple[LesionChange, ...]
    totals: Mapping[str, Change]
    percist: Percist
    warnings: tuple[str, ...]
