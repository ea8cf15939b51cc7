"""The shape of the uptake that a region is part of."""

import math
from dataclasses import dataclass, replace
from itertools import chain, takewhile

import numpy as np
from scipy.linalg import lapack

from petjoint.anatomy.overview import Volume
from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import flood, highest_near
from petjoint.kernels.picking import ranked
from petjoint.model.patch import box_between, box_start, grow_box

_AROUND_MM = 32
_OTHER_UPTAKE, _FLANK_VOX = 2.5, 2
_FOOT_HEIGHT, _CORE_HEIGHTS = 0.3, (0.62, 0.74)
# A volume over that of a ball with the same spread: 0.7 for an egg twice as long as it is wide.
_ROUND, _ROUND_OUTLINE, _ROUND_FOOT = 0.77, 0.8, 0.55
_LEAST_CORE_SHARE, _LEAST_CORE_ML = 0.3, 0.7


@dataclass(frozen=True)
class Form:
    """All that is connected to a point, down to some share of its height. `width_mm` is that of a tube.

    `is_outline` says that only the region's outline is round, as when that fills a cold core, and
    `stands_alone` that a round form joins nothing else even at its foot.
    """

    volume_ml: float
    roundness: float
    width_mm: float
    is_outline: bool = False
    stands_alone: bool = False

    @property
    def is_round(self) -> bool:
        return self.roundness > _ROUND


def form_at(uptake: Volume, points_mm: np.ndarray, outline: Form, floor: float) -> Form:
    """The form at half the last point's height above its surroundings, which are at least `floor`.

    A focus that touches other uptake joins it there. So if, higher up, the region has a round core, or if it
    was outlined round, that is its form.
    """
    voxels = uptake.nearest(points_mm)
    box = box_between(voxels.min(axis=0), voxels.max(axis=0) + 1)
    box = grow_box(box, (_AROUND_MM / uptake.spacing_mm).astype(int), uptake.values.shape)
    values, own = uptake.values[box].copy(), tuple((voxels - box_start(box)).T)
    seed, room = tuple(int(each[-1]) for each in own), np.empty((values.size, 3), np.int32)
    rise = max(values[seed] - max(ranked(values[::2, ::2, ::2].flatten(), 0.5), floor), 0)
    # A far hotter neighbour is something else, and so is its flank.
    is_free = highest_near(values, np.full(3, _FLANK_VOX)) <= _OTHER_UPTAKE * values[seed]
    is_free[own] = True

    def down_to(height: float) -> Form:
        above = is_free & (values >= values[seed] - (1 - height) * rise)
        return form_of(flood(above, seed, room), uptake.spacing_mm)

    half = down_to(0.5)
    least_ml = max(_LEAST_CORE_SHARE * outline.volume_ml, _LEAST_CORE_ML)
    cores = takewhile(lambda core: core.volume_ml > least_ml, map(down_to, _CORE_HEIGHTS))
    is_drawn_round = outline.roundness > _ROUND_OUTLINE and outline.volume_ml > _LEAST_CORE_ML
    outlines = [replace(outline, is_outline=True)] if is_drawn_round else []
    for form in chain([half], cores, outlines):
        if form.is_round:
            return replace(form, stands_alone=down_to(_FOOT_HEIGHT).roundness > _ROUND_FOOT)
    return half


def form_of(voxels: np.ndarray, spacing_mm: np.ndarray) -> Form:
    spreads, volume = _spreads(voxels, spacing_mm), len(voxels) * math.prod(spacing_mm.tolist())
    variances = lapack.dsyev(spreads, compute_v=False)[0].tolist()
    # The voxels' own width is left out of the spread, or no ball of a few voxels would be round.
    ball = max(4 / 3 * math.pi * max(5 / 3 * sum(variances), 0) ** 1.5, volume)
    length_mm = math.sqrt(12 * variances[-1] + min(spacing_mm.tolist()) ** 2)
    return Form(volume / 1000, volume / ball, math.sqrt(4 / math.pi * volume / length_mm))


@kernel
def _spreads(voxels: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The covariance of their positions."""
    spreads = np.empty((3, 3))
    for one in range(3):
        for other in range(one + 1):
            products = of_one = of_other = 0
            for i in range(len(voxels)):
                products += voxels[i, one] * voxels[i, other]
                of_one += voxels[i, one]
                of_other += voxels[i, other]
            covariance = (products - of_one / len(voxels) * of_other) / len(voxels)
            spreads[one, other] = spreads[other, one] = covariance * spacing_mm[one] * spacing_mm[other]
    return spreads
