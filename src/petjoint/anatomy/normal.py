"""Which regions are an organ's normal uptake.

A region is normal only if organs account for all of it, by its place and its uptake, and it has a form that
the chief of them takes. Tumours grow round, so a round form is normal only at the size of a round organ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from petjoint.anatomy.form import Form
from petjoint.anatomy.layout import Layout
from petjoint.anatomy.reference import liver_level
from petjoint.anatomy.zones import pair
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start

_NEVER, _ANY = (0.0, 0.0), np.inf


@dataclass(frozen=True)
class Habit:
    """What an organ's normal uptake is like.

    Attributes
    ----------
    margin_mm
        How far the organ may reach beyond its zone.
    most_livers
        Its highest uptake, in multiples of the liver's.
    even_percentile
        For an organ of even uptake, the percentile that nothing normal in it much exceeds.
    round_ml
        The volumes between which it may look round.
    is_paired
        Whether the other side of the head must show as much.
    """

    reason: str
    margin_mm: float
    most_livers: float
    even_percentile: float | None = None
    round_ml: tuple[float, float] = _NEVER
    widest_mm: float = _ANY
    least_livers: float = 0
    is_paired: bool = False


_EVEN = "no hotter than the rest of it"
_GLAND = Habit("the other side matches it", 14, 2, round_ml=(0, 40), is_paired=True)
# Where two account for a region equally, the first names it.
HABITS = {
    "brain": Habit(_EVEN, 14, _ANY, 98, (300, _ANY), least_livers=2),
    "bladder": Habit("it has the place and shape of urine in it", 12, _ANY, round_ml=(0, _ANY), least_livers=1.5),
    "kidney": Habit("it is cortex or urine, and no mass", 9, _ANY, round_ml=(0, 4)),
    "renal pelvis": Habit("it is urine, and no mass", 4, _ANY, round_ml=(0, 4)),
    "liver": Habit(_EVEN, 15, 1.6, 75, (300, _ANY)),
    "spleen": Habit(_EVEN, 15, 1.35, 75, (40, _ANY)),
    "heart": Habit("it is shaped like its wall or its blood", 14, _ANY),
    "spine": Habit("no hotter than the other vertebrae", 14, 1.9, 95, (4.5, _ANY)),
    "parotid gland": _GLAND,
    "submandibular gland": _GLAND,
    "mouth and tonsils": replace(_GLAND, margin_mm=10, round_ml=(0, 6)),
    "stomach": Habit("it is spread through it", 15, 1.5, round_ml=(40, _ANY)),
    "prostate": Habit("it is spread through it", 15, 1.3, round_ml=(10, _ANY)),
    "genitals": Habit("it is spread through them", 15, 1.5, round_ml=(10, _ANY)),
    "ureter": Habit("it is a thin line on its course", 8, _ANY, widest_mm=14),
    "blood pool": Habit("it follows a great vessel", 8, 1.15),
    "bowel": Habit("it is shaped like a loop of it", 15, 2.6, widest_mm=50),
}
_ROUND = 0.72
_ABOVE_EVEN = 1.3
_LEAST_SHARE = 0.9
_PARTNER_SHARE, _PARTNER_REACH_MM = 0.7, 12
_MOST_POINTS = 400


@dataclass(frozen=True)
class Placed:
    """Where a region lies. `organ` is that whose uptake it is or, without a `reason`, may be."""

    site: str = ""
    organ: str = ""
    reason: str = ""


def habit_of(name: str) -> Habit | None:
    return HABITS.get(name.removeprefix("left ").removeprefix("right "))


def judge(scan: Image, layout: Layout, masks: Sequence[Patch], organs: Sequence[str] = tuple(HABITS)) -> list[Placed]:
    """Each region's place, where only the uptake of `organs` can be normal."""
    if not masks:
        return []
    samples = [_sample(scan, mask) for mask in masks]
    points_mm = np.vstack(samples)
    distances = {name: zone(points_mm) for name, zone in layout.zones.items()}
    habits = {
        name: HABITS[kind]
        for kind in organs
        for name in (kind, f"left {kind}", f"right {kind}")
        if name in distances
    }
    liver = liver_level(scan, layout)
    ceilings = {name: _ceiling(layout, name, habit, liver) for name, habit in habits.items()}
    uptakes = layout.uptake.at(points_mm)
    accounts = {
        name: (distances[name] < habit.margin_mm) & (uptakes < ceilings[name]) for name, habit in habits.items()
    }
    stops = np.cumsum([len(each) for each in samples])
    placed = []
    for own in map(slice, [0, *stops], stops):
        middles = {name: each[own].mean() for name, each in distances.items()}
        site = _site(layout, middles, points_mm[own])
        peak = own.start + uptakes[own].argmax()
        # Anything hot could be called a ureter, so a ureter vouches for no part of another organ's region.
        others = np.any([accounts[name][own] for name in habits if "ureter" not in name], axis=0)
        chiefs = [
            name
            for name in habits
            if accounts[name][peak] and (accounts[name][own] | others).mean() >= _LEAST_SHARE
        ]
        placed.append(Placed(site, chiefs[0] if chiefs else ""))
        form = Form.of(layout.uptake, points_mm[own], liver / 4) if chiefs else None
        for name in chiefs:
            if form and _takes_form(layout, name, habits[name], form, distances[name][peak]):
                if accounts[name][own].mean() < 0.5:
                    name = next((each for each in habits if accounts[each][own].mean() > 0.5), name)
                placed[-1] = Placed(site, name, habits[name].reason)
                break
    return placed


def _sample(scan: Image, mask: Patch) -> np.ndarray:
    """Some of a region's points, with its hottest."""
    voxels = np.argwhere(mask.values)
    chosen = np.random.default_rng(0).permutation(len(voxels))[:_MOST_POINTS] if len(voxels) > _MOST_POINTS else slice(None)
    hottest = voxels[scan.data[mask.box][mask.values].argmax()]
    return (np.vstack([voxels[chosen], hottest]) + box_start(mask.box)) * scan.spacing_mm


def _ceiling(layout: Layout, name: str, habit: Habit, liver: float) -> float:
    if habit.least_livers and not layout.level(name, 95) > habit.least_livers * liver:
        return 0
    if habit.even_percentile is None:
        return habit.most_livers * liver
    return np.minimum(habit.most_livers * liver, _ABOVE_EVEN * layout.level(name, habit.even_percentile))


def _site(layout: Layout, distances_mm: dict[str, float], points_mm: np.ndarray) -> str:
    solid = [name for name in layout.points_mm if distances_mm[name] < 0]
    return min(solid, key=distances_mm.__getitem__) if solid else layout.part_at(points_mm.mean(axis=0))


def _takes_form(layout: Layout, name: str, habit: Habit, form: Form, outside_mm: float) -> bool:
    is_round = form.roundness > _ROUND
    if is_round and not (habit.round_ml[0] <= form.volume_ml <= habit.round_ml[1] and outside_mm < habit.margin_mm / 2):
        return False
    return form.width_mm < habit.widest_mm and (not habit.is_paired or _has_partner(layout, name, form, is_round))


def _has_partner(layout: Layout, name: str, form: Form, is_round: bool) -> bool:
    if not layout.centres_mm:
        return False
    near_mm = (np.indices((11, 5, 5)).reshape(3, -1).T - (5, 2, 2)) * 4
    across_mm = near_mm + (2 * (pair(layout.centres_mm, "parotid gland")[0] - form.peak_mm[0]), 0, 0)
    # A mass on the midline is not its own partner.
    across_mm = across_mm[np.linalg.norm(across_mm, axis=1) > is_round * form.width_mm]
    partner = layout.uptake.at(form.peak_mm + across_mm).max(initial=0)
    if "submandibular" in name:
        # One is often removed, and the salivary glands take up alike.
        parotids = [layout.centres_mm[f"{side} parotid gland"] + near_mm for side in ("left", "right")]
        partner = max(partner, 0.85 * layout.uptake.at(np.array(parotids)).max(axis=1).min())
    return bool(partner > _PARTNER_SHARE * form.peak)
