"""Which regions are an organ's normal uptake.

A region is normal only if organs account for nearly all of it, by its place and its uptake, and the uptake
at its peak has a form that the organ there takes. Tumours grow round, so a round form is normal only at the
size of a round organ.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.anatomy.form import Form, form_at
from petjoint.anatomy.habits import Habit, habits_for
from petjoint.anatomy.layout import Layout
from petjoint.anatomy.overview import lattice
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start

_MOST_POINTS = 400
_LEAST_SHARE = 0.88
_ABOVE_EVEN = 1.3
_PARTNER_SHARE = 0.65
_NEAR_MM = 4 * lattice((2, 2, 2))
_RIVAL_ML, _RIVAL_REACH_MM = 8, (25, 80, 70)


@dataclass(frozen=True)
class Judgement:
    """`organ` is that whose uptake a region is or, if there is no `reason`, may be."""

    organ: str = ""
    reason: str = ""


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some points of a region, with its hottest."""

    points_mm: np.ndarray
    volume_ml: float


def judge(scan: Image, layout: Layout, masks: Sequence[Patch]) -> list[Judgement]:
    """For masks on a scan in the working layout."""
    habits = habits_for(list(layout.zones), layout.mapped, is_fdg=not layout.other_tracer)
    if not masks or not habits:
        return [Judgement()] * len(masks)
    samples = [_sample(scan, layout, mask) for mask in masks]
    points_mm = np.vstack([sample.points_mm for sample in samples])
    uptakes, names = layout.uptake.at(points_mm), list(habits)
    outside = np.array([layout.zones[name](points_mm) / habit.margin_mm for name, habit in habits.items()])
    ceilings = np.array([[_ceiling(layout, name, habit)] for name, habit in habits.items()])
    # Deep in an organ of even uptake, nothing else can account for a focus.
    is_even = np.array([[habit.even_percentile is not None] for habit in habits.values()])
    is_exact = np.array([["kidney" in name or name in ("heart", "myocardium")] for name in names])
    is_taken = (is_even & (outside < -0.35)).any(axis=0)
    accounts = (outside < 1) & (uptakes < ceilings) & (is_even | is_exact & (outside < 0.5) | ~is_taken)
    # Anything hot could be called a ureter, so a ureter vouches for no part of another organ's region.
    vouched = accounts[["ureter" not in name for name in names]].any(axis=0)

    def judge_one(sample: _Sample, own: slice) -> Judgement:
        peak, shares = own.start + uptakes[own].argmax(), accounts[:, own].mean(axis=1)
        is_whole = (accounts[:, own] | vouched[own]).mean(axis=1) >= _LEAST_SHARE
        chiefs = np.flatnonzero(accounts[:, peak] & is_whole)
        if not chiefs.size:
            return Judgement()
        form = form_at(
            layout.uptake, points_mm[peak], sample.points_mm, sample.volume_ml, layout.liver_level / 4
        )
        for chief in chiefs:
            name, habit = names[chief], habits[names[chief]]
            # A region that is mostly another organ's may hold a bit of this one.
            owner = chief if shares[chief] > 0.5 or shares.max() <= 0.5 else int(np.argmax(shares > 0.5))
            is_central = outside[chief, peak] < 0.65 and outside[owner, own].mean() < 0.65
            if (
                (
                    habit.round_ml[0] <= form.volume_ml <= habit.round_ml[1] and is_central
                    if form.is_round
                    else True
                )
                and outside[owner, own].mean() < 0.8
                and (form.width_mm < habit.widest_mm)
                and (owner == chief or sample.volume_ml > 40)
                and (not habit.is_paired or _has_partner(layout, name, points_mm[peak], form))
                and (
                    name != "bladder"
                    or (outside[chief, own].mean() < 0 and not _has_rival(layout, sample, samples))
                )
            ):
                return Judgement(_organ(names[owner], habits[names[owner]]), habits[names[owner]].reason)
        return Judgement(_organ(names[chiefs[0]], habits[names[chiefs[0]]]))

    stops = np.cumsum([len(sample.points_mm) for sample in samples])
    return list(map(judge_one, samples, map(slice, [0, *stops], stops)))


def _organ(name: str, habit: Habit) -> str:
    return (
        name.replace(name.removeprefix("left ").removeprefix("right "), habit.part_of)
        if habit.part_of
        else name
    )


def _sample(scan: Image, layout: Layout, mask: Patch) -> _Sample:
    voxels = np.argwhere(mask.values if mask.values.any() else ~mask.values)
    points_mm = (voxels + box_start(mask.box)) * scan.spacing_mm
    if len(voxels) > _MOST_POINTS:
        chosen = np.random.default_rng(0).choice(len(voxels), _MOST_POINTS, replace=False)
        points_mm = points_mm[[*chosen, layout.uptake.at(points_mm).argmax()]]
    return _Sample(points_mm, len(voxels) * scan.voxel_ml)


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
    if "submandibular" in name:
        # One is often removed, and the salivary glands take up alike.
        parotids = [layout.centres_mm[f"{side} parotid gland"] + 1.5 * _NEAR_MM for side in ("left", "right")]
        partner = max(partner, 0.8 * layout.uptake.at(np.array(parotids)).max(axis=1).min())
    return bool(partner > _PARTNER_SHARE * layout.uptake.at(peak_mm))


def _has_rival(layout: Layout, sample: _Sample, samples: list[_Sample]) -> bool:
    """Whether another region may be the bladder, and this a tumour of the cervix, prostate or rectum."""
    if "bladder" in layout.mapped:
        return False
    uptake = np.median(layout.uptake.at(sample.points_mm))
    for other in samples:
        if other is sample or other.volume_ml < _RIVAL_ML:
            continue
        offset_mm = other.points_mm.mean(axis=0) - sample.points_mm.mean(axis=0)
        other_uptake = np.median(layout.uptake.at(other.points_mm))
        is_rival = (np.abs(offset_mm) < _RIVAL_REACH_MM).all() and other_uptake > 2 * layout.liver_level
        # The bladder lies in front of those organs, and urine is most often the hotter.
        if is_rival and (other_uptake > uptake or offset_mm[1] > 10):
            return True
    return False
