"""The shape of a compact lesion: a sphere with smooth bumps.

Its first outline only starts the fit, since noise says more of a small outline's bumps than the lesion does.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from petjoint.kernels.harmonics import harmonics
from petjoint.lesions.fitting.shape import (
    BUMPS,
    CORE,
    FREE,
    LEVEL_SD,
    UNEVENNESS,
    Shape,
    Sketch,
    ramp_across_voxel_mm,
)
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.model.sphere import sphere_radius_mm

_MOST_ROUND_VOXELS = 12_000
# An outline is compact if a smooth radius follows it to within this many resolution lengths.
_ROUND_TOLERANCE = 0.25
# Prior standard deviations, as shares of the radius and of the uptake.
_SIZE_SD, _SHIFT_SD, _BUMP_SD, _UNEVEN_SD, _CORE_SD = 0.25, 0.2, 0.035, 0.08, 0.03
_LEAST_RADIUS = 0.6
_CORE_RADII = (0.4, 0.65)
# Radii, in resolution lengths, above which an outline has a shape of its own and a centre to trust, and
# the uptake has room for a cold core and for cubic terms.
_SHAPED_SIZE, _CENTRED_SIZE, _CORED_SIZE, _CUBIC_SIZE = 0.8, 1.2, 1.3, 1.5


def round_shape(sketch: Sketch) -> Shape | None:
    """None if the outline is too large or irregular."""
    mask, voxels, excess, spacing_mm = sketch.mask, sketch.voxels, sketch.excess, sketch.spacing_mm
    if mask.sum() > _MOST_ROUND_VOXELS:
        return None
    resolution_mm = FWHM_PER_SIGMA * sketch.spread_mm
    radius_mm = max(
        float(sphere_radius_mm(mask.sum() * spacing_mm.prod() / 1000)), _LEAST_RADIUS * resolution_mm
    )
    size = radius_mm / resolution_mm
    # Weighting a small lesion's whole blur places it between voxels; a large one's outline is surer.
    weights = np.minimum(excess / np.median(excess[mask]), 1) ** 2 if size < _CENTRED_SIZE else mask
    positions_mm = np.array(np.unravel_index(voxels, mask.shape)) * spacing_mm[:, None]
    centre_mm = np.average(positions_mm, axis=1, weights=weights.ravel()[voxels])
    # The nudge gives a voxel at the very centre a direction.
    offsets_mm = (positions_mm - centre_mm[:, None]).astype(np.float32) + np.float32(1e-4)
    distance_mm = np.linalg.norm(offsets_mm, axis=0)
    directions = offsets_mm / distance_mm
    degree = int(np.clip(2 * size + 1.5, 2, 6))
    swellings = harmonics(directions, degree)
    degrees = np.sqrt(np.arange(len(swellings))).astype(int)
    swelling_spreads = np.select(
        [degrees == 0, degrees == 1], [_SIZE_SD, _SHIFT_SD], _BUMP_SD * (2 / np.maximum(degrees, 1)) ** 2
    )

    growth = np.zeros(len(swellings))
    if size > _SHAPED_SIZE:
        inner = mask & ~ndimage.binary_erosion(mask, border_value=1)
        surface = (inner | (ndimage.binary_dilation(mask) & ~mask)).ravel()[voxels]
        basis, logs = swellings[:, surface].astype(float), np.log(distance_mm[surface] / radius_mm)
        voxel_error = np.cbrt(spacing_mm.prod()) / 2 / radius_mm
        growth = np.linalg.solve(
            basis @ basis.T + np.diag((voxel_error / swelling_spreads) ** 2), basis @ logs
        )
        if (
            not logs.size
            or np.mean((logs - growth @ basis) ** 2) > voxel_error**2 + (_ROUND_TOLERANCE / size) ** 2
        ):
            return None

    ramp_mm = ramp_across_voxel_mm(directions, spacing_mm)
    # A curved surface takes less of a voxel than its tangent plane would.
    sag_mm = (np.square(spacing_mm).sum() / 24 - ramp_mm**2 / 10) / radius_mm
    scaled = offsets_mm / np.float32(radius_mm)
    patterns, pattern_spreads, pattern_groups = [np.ones_like(distance_mm)], [LEVEL_SD], [FREE]
    for power in range(1, 3 if size < _CUBIC_SIZE else 4):
        for axes in combinations_with_replacement(range(3), power):
            patterns.append(np.prod(scaled[list(axes)], axis=0))
            pattern_spreads.append(_UNEVEN_SD / power)
            pattern_groups.append(UNEVENNESS)
    relative = distance_mm / (radius_mm * np.exp(growth @ swellings))
    for core in _CORE_RADII if size > _CORED_SIZE else ():
        patterns.append(np.exp(-((relative / core) ** 4)))
        pattern_spreads.append(_CORE_SD)
        pattern_groups.append(CORE)
    uptake = float(np.mean(sketch.background[mask]) + np.quantile(excess[mask], 0.8) / min(size, 1))
    return Shape(
        voxels,
        (radius_mm - distance_mm - sag_mm).astype(np.float32),
        ramp_mm,
        radius_mm,
        swellings,
        uptake * np.array(patterns, np.float32),
        np.concatenate([growth, [1], np.zeros(len(patterns) - 1)]),
        np.concatenate([swelling_spreads, pattern_spreads]),
        np.concatenate([np.where(degrees > 1, BUMPS, FREE), pattern_groups]),
    )
