"""How each lesion, and all of them together, changed between two runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
from nibabel.affines import apply_affine

from petjoint.measures.background import local_background
from petjoint.measures.thresholds import THRESHOLD_COLUMNS
from petjoint.measures.uptake import uptake_in
from petjoint.model.comparison import (
    WITH_INTERVALS,
    Change,
    LesionChange,
    Pair,
    Point,
    Status,
    TimePoint,
    TimePointLesion,
)
from petjoint.model.patch import Patch
from petjoint.model.totals import totals_of
from petjoint.response.matching import Group, match_lesions, sites_in

MEASURES = ("peak", "max", "mean", "tlg", *WITH_INTERVALS, *THRESHOLD_COLUMNS.values())

# A lesion without a partner is in the other scan all the same, if that has this share of its excess uptake.
_STILL_THERE_SHARE = 0.5
# The status of a lesion that only the baseline lists, and of one that only the follow-up does.
_ABSENT: tuple[Status, Status] = ("vanished", "new")
_UNLISTED: tuple[Status, Status] = ("not outlined at follow-up", "not outlined at baseline")
_UNSEEN: tuple[Status, Status] = ("outside the follow-up scan", "outside the baseline scan")


def lesion_changes(
    runs: tuple[TimePoint, TimePoint], matrix: np.ndarray, given: Sequence[Pair]
) -> tuple[LesionChange, ...]:
    """New lesions first, and then from the highest peak down."""
    matrices = matrix, np.linalg.inv(matrix)
    sites = [sites_in(runs[1 - side], runs[side], matrices[side]) for side in (0, 1)]
    own_masks = [sites_in(run, run, np.eye(4)) for run in runs]
    by_label = [{lesion.label: lesion for lesion in run.lesions} for run in runs]

    def change_of(group: Group) -> LesionChange:
        members = [
            [by_label[side][label] for label in labels]
            for side, labels in enumerate((group.baseline, group.followup))
        ]
        measures = [_pooled(lesions) for lesions in members]
        centres = [lesions[0].centre_mm if lesions else None for lesions in members]
        status: Status = "matched"
        backgrounds: list[float | None] = [None, None]
        if not all(members):
            side, other = (0, 1) if members[0] else (1, 0)
            lesion = members[side][0]
            centres[other] = _moved(matrices[side], lesion.centre_mm)
            status = _UNSEEN[side]
            if site := sites[side][lesion.label]:
                measures[other] = asdict(uptake_in(runs[other].scan, site))
                backgrounds[other] = background = local_background(runs[other].scan, site)
                excess = _excess(runs[side], lesion, own_masks[side][lesion.label])
                still_there = measures[other]["mean"] - background > _STILL_THERE_SHARE * excess
                status = _UNLISTED[side] if still_there and not group.by_user else _ABSENT[side]
        assert centres[0] and centres[1]
        return LesionChange(
            status=status,
            name=" / ".join(dict.fromkeys(each.name for lesions in members for each in lesions if each.name)),
            baseline_labels=group.baseline,
            followup_labels=group.followup,
            baseline_mm=centres[0],
            followup_mm=centres[1],
            changes={name: _change(name, *measures) for name in MEASURES},
            followup_background=backgrounds[1],
            corrected_by_user=group.by_user,
        )

    def rank(lesion: LesionChange) -> tuple[bool, float]:
        peak = lesion.changes["peak"]
        return lesion.status != "new", -max(peak.baseline or 0, peak.followup or 0)

    return tuple(sorted(map(change_of, match_lesions(runs, sites, matrix, given)), key=rank))


def total_changes(runs: tuple[TimePoint, TimePoint]) -> dict[str, Change]:
    totals = [totals_of(SimpleNamespace(**lesion.measures) for lesion in run.lesions) for run in runs]
    sums = [
        {"total_corrected": 0.0} | total | _pooled(run.lesions)
        for run, total in zip(runs, totals, strict=True)
    ]
    return {
        name: _change(name, *sums) for name in ("count", "volume_ml", "tlg", "total_corrected", "dmax_mm")
    }


def _moved(matrix: np.ndarray, point_mm: Point) -> Point:
    x, y, z = apply_affine(matrix, point_mm).tolist()
    return x, y, z


def _excess(run: TimePoint, lesion: TimePointLesion, mask: Patch | None) -> float:
    return lesion.measures["mean"] - (local_background(run.scan, mask) if mask else 0)


def _pooled(lesions: Sequence[TimePointLesion]) -> dict[str, float]:
    """The measures of several lesions as one. Their bounds add, since their errors are largely shared."""
    rows = [lesion.measures for lesion in lesions]
    if not rows:
        return {}
    volumes_ml = [row["volume_ml"] for row in rows]
    pooled = {"tlg": sum(row["mean"] * row["volume_ml"] for row in rows)}
    for name in set(rows[0]).intersection(*rows):
        values = [row[name] for row in rows]
        if name in ("max", "peak"):
            pooled[name] = max(values)
        elif name.startswith("mean"):
            pooled[name] = float(np.average(values, weights=volumes_ml))
        elif name.startswith(("volume", "total")):
            pooled[name] = sum(values)
    return pooled


def _change(name: str, before: Mapping[str, float], after: Mapping[str, float]) -> Change:
    """A change exceeds its interval if the 95% interval of the ratio leaves out 1."""
    bounds = [side.get(name + end) or 0 for side in (before, after) for end in ("_low", "", "_high")]
    if min(bounds) <= 0:
        return Change(before.get(name), after.get(name))
    low, first, high, next_low, second, next_high = map(math.log, bounds)
    facing = (high - first, second - next_low) if second > first else (first - low, next_high - second)
    return Change(before[name], after[name], abs(second - first) > math.hypot(*facing))
