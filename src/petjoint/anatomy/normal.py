"""Which regions are an organ's normal uptake.

A region is normal only if organs account for nearly all of it, by its place and its uptake, and the uptake
at its peak has a form that the organ there takes. Tumours grow round, so a round form is normal only at the
size of a round organ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from petjoint.anatomy.form import Form, form_at, form_of
from petjoint.anatomy.habits import Habit, habits_for
from petjoint.anatomy.layout import Layout
from petjoint.anatomy.overview import lattice
from petjoint.kernels.morphology import voxels_of
from petjoint.kernels.threads import map_by_size, parallel_map
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start

_MOST_POINTS = 400
_LEAST_ACCOUNTED = 0.88
# How far normal uptake exceeds an even organ's level, and a peak that for each tenfold of its volume.
_ABOVE_EVEN, _PEAK_PER_DECADE, _ONE_PEAK_ML = 1.3, 0.1, 10
# Distances outside an organ, in shares of its margin.
_DEEP, _CLOSE = -0.55, 0.65
_LEAST_SHARED_ML, _NAMING_SHARE = 40, 0.3
_BACKGROUND_IN_LIVERS = 0.25
# The share of a peak that the other side of the head, or else the fainter parotid gland, must reach.
_PARTNER_SHARE, _PAROTID_SHARE = 0.55, 0.75
_NEAR_MM, _GLAND_MM = 4 * lattice((2, 2, 2)), 5 * lattice((3, 4, 4))
# What may be the bladder: its least size and uptake, and how far it can lie from where it is expected.
_BLADDER_ML, _URINE_IN_LIVERS, _BLADDER_MM = 8, 2, (30, 80, 70)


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


@dataclass(frozen=True, eq=False)
class _Claim:
    """For each point of a region: whether an organ accounts for it, and how far outside the organ it lies.

    A point `is_plain` if it lies in an even organ and does not exceed its level: no focus, whatever its form.
    """

    name: str
    habit: Habit
    accounts: np.ndarray
    outside: np.ndarray
    is_plain: np.ndarray

    @property
    def row(self) -> str:
        return self.habit.row_of(self.name)


def judge(scan: Image, layout: Layout, masks: Sequence[Patch]) -> list[Judgement]:
    """For masks on a scan in the working layout."""
    habits = habits_for(list(layout.zones), layout.mapped, is_fdg=not layout.other_tracer)
    if not masks or not habits:
        return [Judgement()] * len(masks)
    samples = map_by_size(partial(_sample, scan, layout), masks, lambda mask: mask.values.size)
    stops = np.cumsum([len(sample.points_mm) for sample in samples])
    claims = _claims(layout, habits, samples, stops - 1)
    accounts = np.array([each.accounts for each in claims])

    def judged(index: int) -> Judgement:
        if not accounts[:, stops[index] - 1].any():
            return Judgement()
        own = slice(stops[index] - len(samples[index].points_mm), stops[index])
        its = [
            _Claim(each.name, each.habit, each.accounts[own], each.outside[own], each.is_plain[own])
            for each in compress(claims, accounts[:, own].max(axis=1))
        ]
        return _judge_one(layout, samples[index], its, samples)

    return map_by_size(judged, range(len(samples)), lambda index: masks[index].values.size)


def _claims(
    layout: Layout, habits: dict[str, Habit], samples: list[_Sample], peaks: np.ndarray
) -> list[_Claim]:
    """On the points of all the regions at once."""
    points_mm = np.vstack([sample.points_mm for sample in samples])
    uptakes, volumes_ml = layout.uptake.at(points_mm), np.array([each.outline.volume_ml for each in samples])
    # The larger a region, the higher noise alone takes its peak.
    uptakes[peaks] /= 1 + _PEAK_PER_DECADE * np.log10(1 + volumes_ml / _ONE_PEAK_ML)
    zones = {name: name if name in layout.zones else habit.row_of(name) for name, habit in habits.items()}
    used = list(dict.fromkeys(zones.values()))
    distances_mm = dict(
        zip(used, parallel_map(lambda zone: layout.zones[zone](points_mm), used), strict=True)
    )
    claims = []
    for name, habit in habits.items():
        outside = distances_mm[zones[name]] / habit.margin_mm
        level = layout.even_level(name, habit.even_percentile) if habit.even_percentile else np.inf
        accounts = (outside < 1) & (uptakes < np.minimum(_ceiling(layout, name, habit), _ABOVE_EVEN * level))
        claims.append(
            _Claim(name, habit, accounts, outside, (outside < 0) & (uptakes < level) & (level < np.inf))
        )
    # Deep in an organ of even uptake, a peak can only be that of a close neighbour with a known shape.
    is_deep = np.any([each.outside[peaks] < _DEEP for each in claims if each.habit.even_percentile], axis=0)
    for claim in claims:
        if not claim.habit.even_percentile:
            has_shape = claim.row.endswith(("kidney", "heart"))
            claim.accounts[peaks] &= ~is_deep | has_shape & (claim.outside[peaks] < _CLOSE)
    return claims


def _judge_one(layout: Layout, sample: _Sample, claims: list[_Claim], samples: list[_Sample]) -> Judgement:
    vouched = np.any([each.accounts for each in claims if each.habit.shares(sample.outline)], axis=0)
    at_peak = [
        each for each in claims if each.accounts[-1] and (each.accounts | vouched).mean() >= _LEAST_ACCOUNTED
    ]
    if not at_peak:
        return Judgement()
    form = form_at(
        layout.uptake, sample.points_mm, sample.outline, layout.liver_level * _BACKGROUND_IN_LIVERS
    )
    shares = np.array([each.accounts.mean() for each in claims])
    for claim in at_peak:
        # A large region can be several organs. It is named after the first that has a good part of it.
        is_large = sample.outline.volume_ml > _LEAST_SHARED_ML
        is_shared = is_large and claim.habit.can_share and claim.accounts.mean() < 0.5
        owner = claims[np.argmax(shares >= min(_NAMING_SHARE, shares.max()))] if is_shared else claim
        middle = np.median(owner.outside[owner.accounts] if is_shared else owner.outside)
        is_close = max(middle, claim.outside[-1]) < _CLOSE
        if (
            (claim.is_plain[-1] or claim.habit.takes(form, is_close=is_close, is_whole=not is_shared))
            and (not claim.habit.is_paired or _has_partner(layout, claim.name, sample.points_mm[-1], form))
            and (claim.name != "bladder" or (middle < 0 and _is_sure_bladder(layout, sample, samples)))
        ):
            return Judgement(owner.row, owner.habit.reason)
    # Whatever is mild could be muscle, so that is no cause for doubt.
    return Judgement(next((each.row for each in at_peak if "muscle" not in each.name), ""))


def _sample(scan: Image, layout: Layout, mask: Patch) -> _Sample:
    """The peak is the region's own, and not the flank of something hotter beside it, if it has one."""
    voxels = voxels_of(mask.values.copy() if mask.count else ~mask.values.copy())
    points_mm = (voxels + box_start(mask.box)) * scan.spacing_mm
    peak_mm = layout.uptake.summit(points_mm)
    if len(voxels) > _MOST_POINTS:
        points_mm = points_mm[np.random.default_rng(0).choice(len(voxels), _MOST_POINTS, replace=False)]
    return _Sample(np.concatenate([points_mm, peak_mm[None]]), form_of(voxels, scan.spacing_mm))


def _ceiling(layout: Layout, name: str, habit: Habit) -> float:
    """The most uptake that the organ accounts for. If unknown it is NaN, which nothing is below."""
    if habit.least_livers and not layout.level(name, 95) > habit.least_livers * layout.liver_level:
        return np.nan
    return habit.most_livers * layout.liver_level


def _has_partner(layout: Layout, name: str, peak_mm: np.ndarray, form: Form) -> bool:
    if layout.mirror is None:
        return False
    across_mm = layout.mirror(peak_mm) + _NEAR_MM
    if form.is_round:
        # A mass on the midline is not its own partner.
        across_mm = across_mm[np.linalg.norm(across_mm - peak_mm, axis=1) > form.width_mm]
    most = layout.uptake.at(across_mm).max(initial=0) / _PARTNER_SHARE
    if "gland" in name:
        # A head is seldom straight, a gland is often removed, and the salivary glands take up alike.
        parotids = [layout.centres_mm[f"{side} parotid gland"] + _GLAND_MM for side in ("left", "right")]
        most = max(most, layout.uptake.at(np.array(parotids)).max(axis=1).min() / _PAROTID_SHARE)
    return bool(layout.uptake.at(peak_mm) < most)


def _is_sure_bladder(layout: Layout, sample: _Sample, samples: list[_Sample]) -> bool:
    """Off the midline, or beside another region that may be the bladder, this may be a tumour."""
    if "bladder" in layout.mapped or not layout.overview:
        return True
    centre_mm, uptake = sample.points_mm.mean(axis=0), np.median(layout.uptake.at(sample.points_mm))
    for other in samples:
        if other is sample or other.outline.volume_ml < _BLADDER_ML:
            continue
        offset_mm = other.points_mm.mean(axis=0) - centre_mm
        if (np.abs(offset_mm) > _BLADDER_MM).any():
            continue
        # The bladder lies in front of cervix, prostate and rectum, and urine is most often the hotter.
        other_uptake = np.median(layout.uptake.at(other.points_mm))
        if other_uptake > _URINE_IN_LIVERS * layout.liver_level and (
            other_uptake > uptake or offset_mm[1] > 0
        ):
            return False
    return bool(abs(centre_mm[0] - layout.overview.axis_at(centre_mm[2])[0]) < _BLADDER_MM[0])
