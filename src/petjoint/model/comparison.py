"""Runs of one subject, side by side. A time is a run's index, and the baseline's is 0."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from petjoint.model.image import Image
from petjoint.model.units import Unit

Point = tuple[float, float, float]
Match = tuple[int | None, ...]
"""One lesion's label in each run. None says that it is not there."""
State = Literal["outlined", "partly outlined", "not outlined", "absent", "outside the scan", "unmatched"]
Status = Literal[
    "matched",
    "new",
    "vanished",
    "not outlined at baseline",
    "not outlined at follow-up",
    "partly outlined at baseline",
    "partly outlined at follow-up",
    "outside the baseline scan",
    "outside the follow-up scan",
    "unmatched",
]
Response = Literal["CMR", "PMR", "SMD", "PMD"]
ReferenceOrgan = Literal["liver", "aorta"]

WITH_INTERVALS = ("volume_ml", "mean_corrected", "total_corrected")
NEEDED_MEASURES = (
    *(name + end for name in WITH_INTERVALS for end in ("", "_low", "_high")),
    *("mean", "max", "peak", "x_mm", "y_mm", "z_mm"),
)
LEAST_CORRELATION = 0.8


def time_title(time: int, run_count: int) -> str:
    return "baseline" if time == 0 else "follow-up" if run_count == 2 else f"follow-up {time}"


@dataclass(frozen=True)
class TimePointLesion:
    """`measures` are by column of the lesion table, and hold at least `NEEDED_MEASURES`."""

    label: int
    name: str
    measures: Mapping[str, float]
    site: str = ""

    @property
    def centre_mm(self) -> Point:
        return self.measures["x_mm"], self.measures["y_mm"], self.measures["z_mm"]


@dataclass(frozen=True, eq=False)
class TimePoint:
    """What a comparison needs of one result. Images are in the working layout; excluded lesions are gone.

    `liver_mm` is where the run found its liver reference, and `id` is what tables and pages call the run.
    """

    scan: Image
    labels: np.ndarray
    lesions: tuple[TimePointLesion, ...]
    fwhm_mm: float
    reviewed: bool
    liver_mm: Point | None = None
    id: str = ""

    @property
    def sul_per_unit(self) -> float | None:
        return {Unit.SUL: 1.0, Unit.SUV: self.scan.acquisition.get("sul_per_suv")}.get(Unit(self.scan.unit))


@dataclass(frozen=True, eq=False)
class Alignment:
    """`matrix` takes baseline RAS millimetres to the follow-up's; `shift_mm` is how far the body moved."""

    matrix: np.ndarray
    shift_mm: Point
    rotation_deg: float
    correlation: float

    @property
    def holds(self) -> bool:
        return self.correlation >= LEAST_CORRELATION


@dataclass(frozen=True)
class Change:
    """`interval_percent` is the 95% interval of `percent`, for a measure that has one on both sides."""

    baseline: float | None
    followup: float | None
    interval_percent: tuple[float, float] | None = None

    @property
    def exceeds_interval(self) -> bool | None:
        interval = self.interval_percent
        return None if interval is None else not interval[0] <= 0 <= interval[1]

    @property
    def percent(self) -> float | None:
        return (
            None if not self.baseline or self.followup is None else 100 * (self.followup / self.baseline - 1)
        )


@dataclass(frozen=True)
class Sighting:
    """One lesion in one scan. It has several labels if it split or merged.

    Where it has none, its `mean`, `max` and `peak` are those of its place, around which is `background`.
    """

    state: State
    labels: tuple[int, ...]
    centre_mm: Point
    measures: Mapping[str, float]
    background: float | None = None
    caution: str = ""

    @property
    def values(self) -> Mapping[str, float]:
        """For a course over time, in which a lesion that is not there has no volume."""
        nothing = ("volume_ml", "total_corrected", "tlg") if self.state == "absent" else ()
        return {**dict.fromkeys(nothing, 0.0), **self.measures}


@dataclass(frozen=True, kw_only=True)
class Track:
    """One lesion in every scan. Its `number` is the same in all tables, messages and pictures."""

    number: int
    name: str
    site: str
    sightings: tuple[Sighting, ...]
    corrected_by_user: bool

    @property
    def is_outside(self) -> bool:
        return any(each.state == "outside the scan" for each in self.sightings)

    @property
    def caution(self) -> str:
        return " ".join(dict.fromkeys(each.caution for each in self.sightings if each.caution))


@dataclass(frozen=True, kw_only=True)
class LesionChange(Track):
    """One lesion in the baseline and one follow-up."""

    status: Status
    changes: Mapping[str, Change]

    @property
    def baseline_labels(self) -> tuple[int, ...]:
        return self.sightings[0].labels

    @property
    def followup_labels(self) -> tuple[int, ...]:
        return self.sightings[1].labels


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
    """One follow-up against the baseline.

    `totals` holds the change in count, volume_ml, tlg, total_corrected and dmax_mm of the lesions that
    are inside both scans.
    """

    baseline: TimePoint
    followup: TimePoint
    alignment: Alignment
    lesions: tuple[LesionChange, ...]
    totals: Mapping[str, Change]
    percist: Percist

    def target_of(self, lesion: LesionChange) -> str:
        """The scans in which this lesion is PERCIST's target: "baseline", "follow-up", "both" or ""."""
        peak, target = lesion.changes["sul_peak"], self.percist.target or Change(None, None)
        first = peak.baseline is not None and peak.baseline == target.baseline
        second = peak.followup is not None and peak.followup == target.followup
        return "both" if first and second else "baseline" if first else "follow-up" if second else ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Course(Findings):
    """Every run of a subject. As `Findings`, it is the last follow-up against the baseline.

    `sums` holds, for each run, the totals of the `tracks` that are inside every scan.
    """

    followups: tuple[Findings, ...]
    tracks: tuple[Track, ...]
    sums: tuple[Mapping[str, float], ...]
    given_matches: tuple[Match, ...]
    warnings: tuple[str, ...]

    @property
    def runs(self) -> tuple[TimePoint, ...]:
        return self.baseline, *(each.followup for each in self.followups)
