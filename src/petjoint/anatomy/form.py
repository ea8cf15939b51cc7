"""The shape of the uptake that a region is part of."""

from dataclasses import dataclass, replace
from itertools import chain, takewhile

import numpy as np
from scipy import ndimage

from petjoint.anatomy.overview import Volume
from petjoint.model.patch import box_between, box_start, grow_box

_AROUND_MM = 32
_OTHER_UPTAKE = 2.5
_FACES = ndimage.generate_binary_structure(3, 1)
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
    values, seed = uptake.values[box], tuple(voxels[-1] - box_start(box))
    rise = max(values[seed] - max(np.median(values[::2, ::2, ::2]), floor), 0)
    # A far hotter neighbour is something else, and so is its flank.
    is_other = ndimage.maximum_filter(values, 5) > _OTHER_UPTAKE * values[seed]
    is_other[tuple((voxels - box_start(box)).T)] = False
    values = np.where(is_other, -np.inf, values)

    def down_to(height: float) -> Form:
        pieces = ndimage.label(values >= values[seed] - (1 - height) * rise, _FACES)[0]
        piece = np.unravel_index(np.flatnonzero(pieces == pieces[seed]), values.shape)
        return form_of(np.transpose(piece), uptake.spacing_mm)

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
    offsets_mm = (voxels - voxels.mean(axis=0)) * spacing_mm
    spreads = offsets_mm.T @ offsets_mm / len(voxels)
    volume = len(voxels) * spacing_mm.prod()
    # The voxels' own width is left out of the spread, or no ball of a few voxels would be round.
    ball = max(4 / 3 * np.pi * (5 / 3 * np.trace(spreads)) ** 1.5, volume)
    length_mm = np.sqrt(12 * np.linalg.eigvalsh(spreads)[-1] + spacing_mm.min() ** 2)
    return Form(volume / 1000, volume / ball, np.sqrt(4 / np.pi * volume / length_mm))
