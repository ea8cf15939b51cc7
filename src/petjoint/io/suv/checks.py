"""Checking the facts behind an SUV against each other, and against the image."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from petjoint.io.suv.facts import (
    BQ_PER_ML_IN,
    DAY_S,
    LATEST_INJECTION_S,
    MOST_HALF_LIVES,
    NEEDS,
    TO_INJECTION,
    Claim,
    Inputs,
    NoSuv,
)
from petjoint.model.image import FrameTimes
from petjoint.model.reading import LIMITS, SMALL_ANIMAL_KG
from petjoint.model.units import NORMALISED, Unit

# Two claims agree if they move the SUV by less than this.
_AGREEMENT = 0.02
# A scan of the whole subject holds all of the dose, give or take its calibration.
_MOST_DOSES = 1.3
# Small animals are scanned up to four at a time.
_MOST_ANIMALS = 4
# No field of view is half filled with tissue above this SUV.
_HIGHEST_MEDIAN_SUV = 15
# Only therapy gives more, and its uptake is intense.
_DIAGNOSTIC_MBQ, _FAINT_SUV = 2500, 0.5
# No tracer leaves a scan this empty, but a day of decay that went uncounted does.
_EMPTY_SUV = 0.1
# Past these, values are out by a thousand: SUV labelled as Bq/mL, or the reverse.
_FAINTEST_BQ_PER_ML, _HIGHEST_SUV = 100, 500
# Where no image can confirm a late scan.
_LIKELY_HALF_LIVES = 10
_BOLUS_S, _ARRIVAL_S, _ARRIVAL_CHANGE = 60, 900, 0.2
_SAMPLED_VOXELS, _BLOCKS_PER_SIDE = 100_000, 4
_TIME = "decay_time_s"


@dataclass(frozen=True, eq=False)
class Content:
    """What a scan's values, times `scale`, say about it."""

    data: np.ndarray
    voxel_ml: float
    frames: FrameTimes | None
    scale: float = 1.0

    @cached_property
    def total_ml(self) -> float:
        """Value times volume, in the average frame."""
        with np.errstate(all="ignore"):
            total = self.data.sum(dtype=float)
        if not math.isfinite(total):
            total = self.data.sum(dtype=float, where=np.isfinite(self.data))
        return float(total) * self.scale * self.voxel_ml / math.prod(self.data.shape[3:])

    @cached_property
    def _sample(self) -> np.ndarray:
        step = math.ceil((math.prod(self.data.shape[:3]) / _SAMPLED_VOXELS) ** (1 / 3))
        return np.nan_to_num(self.data[::step, ::step, ::step].astype(float), posinf=0, neginf=0)

    def percentile(self, percent: float) -> float:
        values = self._sample[self._sample != 0]
        return float(np.percentile(values, percent)) * self.scale if values.size else 0.0

    @cached_property
    def shows_arrival(self) -> bool:
        """Whether the scan starts with the injection: it is framed for a bolus, or soon changes a lot."""
        if self.data.ndim == 3:
            return False
        early = self.data.shape[3]
        if self.frames:
            starts_s, durations_s = np.array(self.frames.start_s), self.frames.duration_s
            if durations_s[0] <= _BOLUS_S and 2 * durations_s[0] <= max(durations_s):
                return True
            early = max(2, int(np.count_nonzero(starts_s - starts_s[0] < _ARRIVAL_S)))
        # Sums over large blocks leave noise and movement out.
        blocks = self._sample[..., :early]
        for axis, side in enumerate(blocks.shape[:3]):
            blocks = np.add.reduceat(blocks, range(0, side, math.ceil(side / _BLOCKS_PER_SIDE)), axis)
        changes = np.abs(blocks - blocks[..., :1]).sum(axis=(0, 1, 2))
        return bool((changes > _ARRIVAL_CHANGE * np.abs(blocks).sum(axis=(0, 1, 2))).any())


def settled(inputs: Inputs, content: Content, unit: str) -> Inputs:
    """The claims that physics allows. A fact on which they still differ, or none is left, becomes a gap."""
    names = [name for name, claims in inputs.claims.items() if claims]
    possible, fault = [], None
    for choice in product(*(inputs.claims[name] for name in names)):
        chosen = dict(zip(names, choice, strict=True))
        if not (fault := _fault(inputs.taking(*choice), chosen, content, unit)):
            possible.append(chosen)
    if fault and not possible:
        return settled(inputs.without(*fault), content, unit)
    inputs = inputs.taking(*possible[0].values())
    for name in names:
        # A source's fallback counts only where its first claim is impossible.
        firsts = {each[name].source: each[name] for each in reversed(possible)}
        first = possible[0][name]
        for rival in firsts.values():
            if difference := _difference(first, rival, inputs):
                why = f"{first.source} and {rival.source} disagree about {NEEDS[name][0]}: {difference}"
                inputs = inputs.without(name, why)
    return inputs


def _difference(first: Claim, second: Claim, inputs: Inputs) -> str | None:
    for name in first.facts.keys() & second.facts.keys():
        one, other = first.facts[name], second.facts[name]
        if name not in (_TIME, "uptake_time_s"):
            return None if math.isclose(one, other, rel_tol=_AGREEMENT) else f"{one:.5g} and {other:.5g}"
        if abs(one - other) * math.log(2) > _AGREEMENT * inputs.facts.get("half_life_s", 3600):
            return f"they are {abs(one - other) / 60:.3g} min apart"
    return None


def _fault(inputs: Inputs, chosen: dict[str, Claim], content: Content, unit: str) -> tuple[str, str] | None:
    """A fact that cannot be true, and why."""
    for name in chosen.keys() - {_TIME}:
        if not inputs.has(name):
            return name, f"{chosen[name].source} makes {NEEDS[name][0]} {inputs.facts[name]:g}"
    doses = None
    if unit in BQ_PER_ML_IN:
        with suppress(NoSuv):
            any_weight = inputs.of_any_weight()
            doses = content.total_ml * any_weight.suv_per(unit) / any_weight.need("weight_kg") / 1000
    most_half_lives = _LIKELY_HALF_LIVES if doses is None else MOST_HALF_LIVES
    if _TIME not in inputs.vouched and (why := _untimely(inputs, content, most_half_lives)):
        return _TIME, f"{chosen[_TIME].source if _TIME in chosen else 'the header'} puts the injection {why}"
    if doses is not None and _lacks_a_day(inputs, content, unit):
        return (
            _TIME,
            f"nearly all of the scan is below SUV {_EMPTY_SUV}, so the injection was on an earlier day",
        )
    if doses is not None and (why := _misdosed(inputs, doses, content, unit)):
        return "dose_mbq", (
            f"with a dose of {inputs.need('dose_mbq'):.4g} MBq {why}, so the dose is in another unit, such "
            "as mCi, or the time of injection needs --uptake-time-min"
        )
    return None


def _untimely(inputs: Inputs, content: Content, most_half_lives: int) -> str | None:
    """No interval is told, since it may be the shift that hides a patient's dates."""
    facts = inputs.facts
    decay_s = None if facts.get("decay_reference") == TO_INJECTION else facts.get(_TIME)
    if (uptake_s := facts.get("uptake_time_s", decay_s)) is None:
        return None
    half_life_s = facts["half_life_s"] if inputs.has("half_life_s") else DAY_S / most_half_lives
    if uptake_s > most_half_lives * half_life_s:
        return f"over {most_half_lives} half-lives before the scan"
    if uptake_s < -LATEST_INJECTION_S:
        return "over an hour after the scan's start"
    if uptake_s < min(_BOLUS_S, half_life_s / 100) and not content.shows_arrival:
        return (
            "at or after the scan's start, as is written when it is unknown, and no tracer is seen to arrive"
        )
    return None


def _lacks_a_day(inputs: Inputs, content: Content, unit: str) -> bool:
    if _TIME in inputs.vouched or not (inputs.has("weight_kg") and inputs.facts.get(_TIME)):
        return False
    lasts = inputs.need("half_life_s") * _LIKELY_HALF_LIVES > DAY_S
    return lasts and content.percentile(99) * inputs.suv_per(unit) < _EMPTY_SUV


def _misdosed(inputs: Inputs, doses: float, content: Content, unit: str) -> str | None:
    if doses > _most_doses(inputs):
        return f"the scan holds {doses:.3g} times the activity that was injected"
    if "dose_mbq" in inputs.vouched or not inputs.has("weight_kg"):
        return None
    if (median := content.percentile(50) * inputs.suv_per(unit)) > _HIGHEST_MEDIAN_SUV:
        return f"half of the scan is above SUV {median:.3g}"
    top = content.percentile(99) * inputs.suv_per(unit)
    if inputs.need("dose_mbq") > _DIAGNOSTIC_MBQ and top < _FAINT_SUV:
        return f"nearly all of the scan is below SUV {top:.2g}"
    return None


def _most_doses(inputs: Inputs) -> float:
    is_alone = inputs.has("weight_kg") and inputs.need("weight_kg") >= SMALL_ANIMAL_KG
    return _MOST_DOSES * (1 if is_alone else _MOST_ANIMALS)


def exceeds_dose(total_ml: float, unit: str, inputs: Inputs) -> bool:
    """For values that are normalised already: a subject's SUV averages 1 over its weight."""
    if unit == Unit.PERCENT_ID_PER_G:
        return total_ml / 100 > _most_doses(inputs)
    if not inputs.has("weight_kg"):
        return total_ml / 1000 > LIMITS["weight_kg"][1]
    return total_ml / 1000 > _most_doses(inputs) * inputs.need("weight_kg")


def rules_out(content: Content, unit: str, inputs: Inputs) -> bool:
    """Whether the values cannot be in that unit."""
    top = content.percentile(99)
    if unit in BQ_PER_ML_IN and top * BQ_PER_ML_IN[unit] < _FAINTEST_BQ_PER_ML:
        return True
    try:
        return top * (1 if unit in NORMALISED else inputs.suv_per(unit)) > _HIGHEST_SUV
    except NoSuv:
        return False
