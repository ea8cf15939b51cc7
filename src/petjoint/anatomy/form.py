"""The shape of the uptake that a region is part of, whatever outline it was given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from petjoint.anatomy.overview import Volume
from petjoint.model.patch import box_between, box_start, grow_box

_AROUND_MM = 32
_HEIGHT = 0.55


@dataclass(frozen=True)
class Form:
    """All that is connected to a region's hottest point at about half its height above its surroundings.

    `roundness` is its volume over that of a ball whose points are as far from their centre: 1 for a ball, 0.7
    for an egg twice as long as wide, and less for a tube, a wall or a network.
    """

    volume_ml: float
    roundness: float
    width_mm: float
    peak_mm: np.ndarray
    peak: float

    @classmethod
    def of(cls, uptake: Volume, points_mm: np.ndarray, least_background: float) -> Form:
        voxels = np.rint(uptake.voxels(points_mm)).astype(int).clip(0, np.array(uptake.values.shape) - 1)
        hottest = voxels[uptake.values[tuple(voxels.T)].argmax()]
        box = box_between(voxels.min(axis=0), voxels.max(axis=0) + 1)
        box = grow_box(box, (_AROUND_MM / uptake.spacing_mm).astype(int), uptake.values.shape)
        values, peak = uptake.values[box], uptake.values[tuple(hottest)]
        background = min(max(np.median(values[::2, ::2, ::2]), least_background), peak)
        pieces = ndimage.label(values >= peak - (1 - _HEIGHT) * (peak - background))[0]
        inside_mm = np.argwhere(pieces == pieces[tuple(hottest - box_start(box))]) * uptake.spacing_mm
        spreads = np.cov(inside_mm.T, bias=True) + np.diag(uptake.spacing_mm**2 / 12)
        volume = len(inside_mm) * uptake.spacing_mm.prod()
        ball = 4 / 3 * np.pi * (5 / 3 * np.trace(spreads)) ** 1.5
        # A tube's width, from its volume and its length.
        width_mm = np.sqrt(4 / np.pi * volume / np.sqrt(12 * np.linalg.eigvalsh(spreads)[-1]))
        return cls(volume / 1000, volume / ball, width_mm, hottest * uptake.spacing_mm + uptake.start_mm, peak)
