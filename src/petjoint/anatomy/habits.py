"""What each organ's normal uptake is like, and for which tracers."""

import re
from dataclasses import dataclass, replace
from math import inf

from petjoint.anatomy.form import Form
from petjoint.model.image import Image


@dataclass(frozen=True)
class Habit:
    """Where an organ's normal uptake lies, how high it is, and what forms it takes.

    Attributes
    ----------
    margin_mm
        How far the organ may reach beyond its zone.
    most_livers, least_livers
        Its highest uptake, and what it must reach somewhere, in multiples of the liver's.
    even_percentile
        For an organ of even uptake, the percentile that nothing normal in it much exceeds.
    round_ml
        The volumes between which it may look round. By default it never does.
    widest_mm, most_roundness
        Limits on its form.
    is_paired
        Whether the other side of the head must show as much.
    part_of
        The organ in whose row it belongs, and whose zone it has unless it has its own.
    hollow_from_ml
        The volume from which a round outline may be that of its wall and its cavity.
    may_stand_alone
        Whether it may be joined to no other uptake.
    can_share
        Whether it may account for part of any region. One whose zone could hold anything may do so only
        for a region that has its form throughout.
    """

    reason: str
    margin_mm: float
    most_livers: float = inf
    least_livers: float = 0
    even_percentile: float | None = None
    round_ml: tuple[float, float] = (0, 0)
    widest_mm: float = inf
    is_paired: bool = False
    part_of: str = ""
    most_roundness: float = inf
    can_share: bool = True
    may_stand_alone: bool = True
    hollow_from_ml: float = inf

    def takes(self, form: Form, *, is_close: bool, is_whole: bool) -> bool:
        """`is_close` if the region lies well in the zone, and `is_whole` if no other organ shares it."""
        if form.stands_alone and not self.may_stand_alone:
            return False
        if form.is_outline and form.volume_ml > self.hollow_from_ml:
            return is_close
        if form.is_round and not (is_close and self.round_ml[0] <= form.volume_ml <= self.round_ml[1]):
            return False
        return form.roundness < self.most_roundness and (form.width_mm < self.widest_mm or not is_whole)

    def shares(self, outline: Form) -> bool:
        """Whether it may account for part of a region with that outline."""
        return self.can_share or self.takes(outline, is_close=False, is_whole=True)

    def row_of(self, name: str) -> str:
        return re.sub("^(left |right )?.*", rf"\1{self.part_of}", name) if self.part_of else name


_EVEN, _SPREAD = "no hotter than the rest of the organ", "spread through the organ"
_MOUTH = "mouth and tonsils"
_LOOP = "the place and shape of a loop"
_WALL = "the place and shape of its wall or its blood"
_URINE = Habit("the place and shape of cortex or urine", 9, round_ml=(0, 8))
_GLAND = Habit("matched on the other side", 18, 2, round_ml=(0, 40), is_paired=True)
# Where several account for a region, the first names it.
HABITS = {
    "brain": Habit(_EVEN, 14, least_livers=2, even_percentile=98, round_ml=(300, inf)),
    "bladder": Habit("the place and shape of urine", 12, least_livers=1.5, round_ml=(0, inf)),
    "kidney": _URINE,
    "cortex": replace(_URINE, most_livers=2.5, round_ml=(35, 400), part_of="kidney"),
    "renal pelvis": replace(_URINE, margin_mm=4, least_livers=1.5, part_of="kidney"),
    "liver": Habit(_EVEN, 18, 1.6, even_percentile=75, round_ml=(300, inf)),
    "spleen": Habit(_EVEN, 18, 1.75, even_percentile=75, round_ml=(40, inf)),
    "myocardium": Habit(_WALL, 14, part_of="heart", hollow_from_ml=80),
    "heart": Habit(_WALL, 14, 2),
    "spine": Habit("no hotter than the other vertebrae", 16, 1.9, even_percentile=60, round_ml=(4.5, inf)),
    "parotid gland": _GLAND,
    "submandibular gland": _GLAND,
    "salivary glands": _GLAND,
    "tonsils": replace(_GLAND, margin_mm=10, round_ml=(0, 6), part_of=_MOUTH),
    "mouth": replace(_GLAND, margin_mm=10, most_livers=2.4, round_ml=(0, 0), part_of=_MOUTH),
    "stomach": Habit(_SPREAD, 15, 1.5, round_ml=(40, inf)),
    "genitals": Habit(_SPREAD, 15, 1.5, round_ml=(10, inf)),
    "ureter": Habit("a thin line along its course", 8, widest_mm=15, can_share=False),
    "blood pool": Habit("the course of a great vessel", 12, 1.2),
    "bowel": Habit(_LOOP, 15, 1.7, widest_mm=55),
    "small bowel": Habit(_LOOP, 15, 2.6, widest_mm=32, part_of="bowel"),
    "bend": Habit(_LOOP, 15, 1.3, round_ml=(4, 30), part_of="bowel", may_stand_alone=False),
    "muscle or vessels": Habit(
        "a long band or sheet outside the organs", 1, 1.45, widest_mm=40, most_roundness=0.35, can_share=False
    ),
}
_OF_ANY_TRACER = ("kidney", "cortex", "renal pelvis", "liver", "spleen")
_FDG = re.compile("fdg|glu[ck]os", re.IGNORECASE)
# Headers often name only the nuclide.
_UNNAMED = re.compile(
    r"[\W_]*(\^?18\^?\W*f(luorine)?|f(luorine)?\W*18|unknown|none|other|solution)?[\W_]*", re.IGNORECASE
)
_FLUORINE_HALF_LIFE_S = 6586


def other_tracer(scan: Image) -> str:
    """What the scan says of its tracer if that is not FDG, which is otherwise assumed."""
    name = str(scan.acquisition.get("tracer") or "")
    half_life_s = scan.acquisition.get("half_life_s") or _FLUORINE_HALF_LIFE_S
    if _FDG.search(name):
        return ""
    if not _UNNAMED.fullmatch(name):
        return name
    return "not labelled with fluorine-18" if abs(half_life_s / _FLUORINE_HALF_LIFE_S - 1) > 0.05 else ""


def habits_for(names: list[str], mapped: frozenset[str], *, is_fdg: bool) -> dict[str, Habit]:
    """With another tracer the bladder may be cold and the prostate hot, which only a map tells apart."""
    kinds = [
        kind for kind in HABITS if is_fdg or kind in _OF_ANY_TRACER or (kind == "bladder" and kind in mapped)
    ]
    return {
        name: HABITS[kind]
        for kind in kinds
        for name in (kind, f"left {kind}", f"right {kind}")
        if name in names or HABITS[kind].row_of(name) in names
    }
