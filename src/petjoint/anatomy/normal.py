"""Which regions are an organ's normal uptake.

A region is normal only if organs account for nearly all of it, by its place and its uptake, and the uptake
at its peak has a form that the organ there takes. Tumours grow round, so a round form is normal only at the
size of a round organ.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.anatomy.form import Form, form_at, form_of
from petjoint.anatomy.habits import Habit, habits_for
from petjoint.anatomy.layout import Layout
from petjoint.anatomy.overview import lattice
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start

_MOST_POINTS = 400
_LEAST_SHARE = 0.88
_ABOVE_EVEN, _PEAK_PER_DECADE = 1.3, 0.1
# Distances outside an organ, in shares of its margin.
_DEEP, _CLOSE, _NEAR = -0.35, 0.65, 0.8
_LEAST_SHARED_ML = 40
_PARTNER_SHARE = 0.65
_NEAR_MM, _GLAND_MM = 4 * lattice((2, 2, 2)), 5 * lattice((3, 4, 4))
_RIVAL_ML, _RIVAL_REACH_MM = 8, (25, 80, 70)


@dataclass(frozen=True)
class Judgement:
    """`organ` is that whose uptake a region is or, if there is no `reason`, may be."""

    organ: str = ""
    reason: str = ""


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some points of a region. The last is its peak."""

    points_mm: np.ndarray
    outline: Form


def judge(scan: Image, layout: Layout, masks: Sequence[Patch]) -> list[Judgement]:
    """For masks on a scan in the working layout."""
    by_name = habits_for(list(layout.zones), layout.mapped, is_fdg=not layout.other_tracer)
    if not masks or not by_name:
        return [Judgement()] * len(masks)
    names, habits = list(by_name), list(by_name.values())
    samples = [_sample(scan, layout, mask) for mask in masks]
    # The arrays have a row for each organ, and a column for each point.
    points_mm = np.vstack([sample.points_mm for sample in samples])
    outside = np.array([layout.zones[name](points_mm) / habit.margin_mm for name, habit in by_name.items()])
    ceilings = np.array([[_ceiling(layout, name, habit)] for name, habit in by_name.items()])
    uptakes, stops = layout.uptake.at(points_mm), np.cumsum([len(sample.points_mm) for sample in samples])
    # The larger a region, the higher noise alone takes its peak.
    uptakes[stops - 1] /= 1 + _PEAK_PER_DECADE * np.log10(
        [1 + each.outline.volume_ml / 10 for each in samples]
    )
    accounts = (outside < 1) & (uptakes < ceilings)
    # Deep in an organ of even uptake, a focus can only be that of a neighbour with a known shape.
    is_even = np.array([[habit.even_percentile is not None] for habit in habits])
    has_shape = np.array(
        [[(habit.part_of or name).endswith(("kidney", "heart"))] for name, habit in by_name.items()]
    )
    accounts &= is_even | has_shape & (outside < _CLOSE) | ~(is_even & (outside < _DEEP)).any(axis=0)
    vouched = accounts[[habit.can_share for habit in habits]].any(axis=0)

    def judge_one(
        sample: _Sample, accounts: np.ndarray, outside: np.ndarray, vouched: np.ndarray
    ) -> Judgement:
        is_whole = (accounts | vouched).mean(axis=1) >= _LEAST_SHARE
        at_peak, shares = np.flatnonzero(accounts[:, -1] & is_whole), accounts.mean(axis=1)
        if not at_peak.size:
            return Judgement()
        form = form_at(layout.uptake, sample.points_mm, sample.outline, layout.liver_level / 4)
        for organ in at_peak:
            # A large region can be several organs. It is named after the first that has a good part of it.
            is_shared = (
                shares[organ] < 0.5
                and habits[organ].can_share
                and sample.outline.volume_ml > _LEAST_SHARED_ML
            )
            owner = int(np.argmax(shares >= min(0.3, shares.max()))) if is_shared else organ
            middle = np.median(outside[owner][accounts[owner]] if is_shared else outside[owner])
            if (
                middle < _NEAR
                and habits[organ].takes(
                    form, is_close=max(middle, outside[organ, -1]) < _CLOSE, is_whole=not is_shared
                )
                and (
                    not habits[organ].is_paired
                    or _has_partner(layout, names[organ], sample.points_mm[-1], form)
                )
                and (names[organ] != "bladder" or (middle < 0 and not _has_rival(layout, sample, samples)))
            ):
                return Judgement(habits[owner].row_of(names[owner]), habits[owner].reason)
        doubted = [organ for organ in at_peak if habits[organ].can_share or "ureter" in names[organ]]
        return Judgement(habits[doubted[0]].row_of(names[doubted[0]]) if doubted else "")

    return list(
        map(
            judge_one,
            samples,
            *(np.split(each, stops[:-1], axis=-1) for each in (accounts, outside, vouched)),
        )
    )


def _sample(scan: Image, layout: Layout, mask: Patch) -> _Sample:
    """The peak is the region's own, and not the flank of something hotter beside it, if it has one."""
    voxels = np.argwhere(mask.values if mask.values.any() else ~mask.values)
    points_mm = (voxels + box_start(mask.box)) * scan.spacing_mm
    peak_mm = layout.uptake.summit(points_mm)
    if len(voxels) > _MOST_POINTS:
        points_mm = points_mm[np.random.default_rng(0).choice(len(voxels), _MOST_POINTS, replace=False)]
    return _Sample(np.vstack([points_mm, peak_mm]), form_of(voxels, scan.spacing_mm))


def _ceiling(layout: Layout, name: str, habit: Habit) -> float:
    """The most uptake that the organ accounts for. If unknown it is NaN, which nothing is below."""
    if habit.least_livers and not layout.level(name, 95) > habit.least_livers * layout.liver_level:
        return np.nan
    even = _ABOVE_EVEN * layout.level(name, habit.even_percentile) if habit.even_percentile else np.inf
    return np.minimum(habit.most_livers * layout.liver_level, even)


def _has_partner(layout: Layout, name: str, peak_mm: np.ndarray, form: Form) -> bool:
    if layout.mirror is None:
        return False
    across_mm = layout.mirror(peak_mm) + _NEAR_MM
    if form.is_round:
        # A mass on the midline is not its own partner.
        across_mm = across_mm[np.linalg.norm(across_mm - peak_mm, axis=1) > form.width_mm]
    partner = layout.uptake.at(across_mm).max(initial=0)
    if "gland" in name:
        # A head is seldom straight, a gland is often removed, and the salivary glands take up alike.
        parotids = [layout.centres_mm[f"{side} parotid gland"] + _GLAND_MM for side in ("left", "right")]
        partner = max(partner, 0.85 * layout.uptake.at(np.array(parotids)).max(axis=1).min())
    return bool(partner > _PARTNER_SHARE * layout.uptake.at(peak_mm))


def _has_rival(layout: Layout, sample: _Sample, samples: list[_Sample]) -> bool:
    """Whether another region may be the bladder, and this a tumour of the cervix, prostate or rectum."""
    if "bladder" in layout.mapped:
        return False
    uptake = np.median(layout.uptake.at(sample.points_mm))
    for other in samples:
        if other is sample or other.outline.volume_ml < _RIVAL_ML:
            continue
        offset_mm = other.points_mm.mean(axis=0) - sample.points_mm.mean(axis=0)
        other_uptake = np.median(layout.uptake.at(other.points_mm))
        is_rival = (np.abs(offset_mm) < _RIVAL_REACH_MM).all() and other_uptake > 2 * layout.liver_level
        # The bladder lies in front of those organs, and urine is most often the hotter.
        if is_rival and (other_uptake > uptake or offset_mm[1] > 10):
            return True
    return False
