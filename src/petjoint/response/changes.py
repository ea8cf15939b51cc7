"""How each lesion, and all of them together, changed from the baseline."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from petjoint.measures.thresholds import THRESHOLD_COLUMNS
from petjoint.model.comparison import (
    WITH_INTERVALS,
    Change,
    LesionChange,
    State,
    Status,
    TimePoint,
    TimePointLesion,
    Track,
)
from petjoint.model.totals import totals_of

MEASURES = ("peak", "max", "mean", "tlg", *WITH_INTERVALS, *THRESHOLD_COLUMNS.values(), "sul_peak", "sul_tlg")
TOTALS = ("count", "volume_ml", "tlg", "total_corrected", "dmax_mm")

# A lesion's status if the baseline has this state, and if the follow-up has it.
_STATUSES: dict[State, tuple[Status, Status]] = {
    "outlined": ("matched", "matched"),
    "absent": ("new", "vanished"),
    "not outlined": ("not outlined at baseline", "not outlined at follow-up"),
    "partly outlined": ("partly outlined at baseline", "partly outlined at follow-up"),
    "outside the scan": ("outside the baseline scan", "outside the follow-up scan"),
    "unmatched": ("unmatched", "unmatched"),
}


def lesion_change(track: Track) -> LesionChange:
    """Of a track through two runs."""
    before, after = track.sightings
    return LesionChange(
        **vars(track),
        status=_STATUSES[after.state][1] if before.state == "outlined" else _STATUSES[before.state][0],
        changes={name: change_in(name, before.measures, after.measures) for name in MEASURES},
    )


def sums_of(runs: Sequence[TimePoint], tracks: Sequence[Track]) -> tuple[dict[str, float], ...]:
    """Each run's totals. Lesions that a scan does not reach are left out, or a shorter scan would respond."""
    sums = []
    for time, run in enumerate(runs):
        labels = {label for track in tracks if not track.is_outside for label in track.sightings[time].labels}
        lesions = [lesion for lesion in run.lesions if lesion.label in labels]
        totals = totals_of(SimpleNamespace(**lesion.measures) for lesion in lesions)
        sums.append({"total_corrected": 0.0} | totals | pooled(lesions))
    return tuple(sums)


def pooled(lesions: Sequence[TimePointLesion]) -> dict[str, float]:
    """The measures of several lesions as one. Their bounds add, since their errors are largely shared."""
    rows = [lesion.measures for lesion in lesions]
    if not rows:
        return {}
    volumes_ml = [row["volume_ml"] for row in rows]
    measures = {"tlg": sum(row["mean"] * row["volume_ml"] for row in rows)}
    for name in set(rows[0]).intersection(*rows):
        values = [row[name] for row in rows]
        if name in ("max", "peak"):
            measures[name] = max(values)
        elif name.startswith("mean"):
            measures[name] = float(np.average(values, weights=volumes_ml))
        elif name.startswith(("volume", "total")):
            measures[name] = sum(values)
    return measures


def change_in(name: str, before: Mapping[str, float], after: Mapping[str, float]) -> Change:
    """The interval is that of the ratio, with the two runs' errors taken as independent."""
    bounds = [side.get(name + end) or 0 for side in (before, after) for end in ("_low", "", "_high")]
    if min(bounds) <= 0:
        return Change(before.get(name), after.get(name))
    low, first, high, next_low, second, next_high = map(math.log, bounds)
    least = second - first - math.hypot(high - first, second - next_low)
    most = second - first + math.hypot(first - low, next_high - second)
    return Change(before[name], after[name], (100 * math.expm1(least), 100 * math.expm1(most)))
