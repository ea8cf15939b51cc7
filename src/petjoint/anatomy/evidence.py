"""An organ's evidence: the correlation between the scan and its usual look, at probes in and around it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from petjoint.anatomy.atlas import ORGANS, atlas
from petjoint.kernels.compiling import kernel
from petjoint.kernels.trilinear import value_and_slope

# A pattern much fainter than this share of its window's half width is no evidence.
_LEAST_CONTRAST = 0.3
_SEEN_FLOOR, _USUAL_FLOOR = _LEAST_CONTRAST**2, 0.01


class Looks(NamedTuple):
    """For each organ: its window on the log of the uptake, and what its probes usually see through that."""

    middles: np.ndarray
    widths: np.ndarray
    templates: np.ndarray


@cache
def looks() -> Looks:
    windows = np.log([look.window for look in ORGANS.values()])
    middles, widths = windows.mean(axis=1), np.diff(windows)[:, 0] / 2
    logs = np.log([1, *(look.uptake for look in ORGANS.values())])
    usual = np.tanh((logs - middles[:, None]) / widths[:, None])
    templates = np.einsum("opk,ok->op", atlas().probe_percents / 100, usual, order="C")
    return Looks(middles, widths, templates)


@kernel
def _correlation(seen: np.ndarray, usual: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """The correlation and the total weight, then the two means, and the two variances."""
    total, of_seen, of_usual, seen_squares, usual_squares, products = 1e-3, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(seen.size):
        total += weights[i]
        of_seen += weights[i] * seen[i]
        of_usual += weights[i] * usual[i]
        seen_squares += weights[i] * seen[i] * seen[i]
        usual_squares += weights[i] * usual[i] * usual[i]
        products += weights[i] * seen[i] * usual[i]
    of_seen, of_usual = of_seen / total, of_usual / total
    seen_variance, usual_variance = seen_squares / total - of_seen**2, usual_squares / total - of_usual**2
    scale = 1 / np.sqrt((seen_variance + _SEEN_FLOOR) * (usual_variance + _USUAL_FLOOR))
    return (
        (products / total - of_seen * of_usual) * scale,
        total,
        of_seen,
        of_usual,
        seen_variance,
        usual_variance,
    )


@kernel
def evidence_on_voxels(
    levels: np.ndarray, window: np.ndarray, usual: np.ndarray, centres: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """At each centre, for probes those steps from it. `window` takes a voxel's level to what is seen."""
    (nx, ny, nz), evidence = levels.shape, np.empty(len(centres))
    seen, inside = np.empty(len(steps)), np.empty(len(steps))
    for place in range(len(centres)):
        x, y, z = centres[place, 0], centres[place, 1], centres[place, 2]
        for probe in range(len(steps)):
            i, j = min(max(x + steps[probe, 0], 0), nx - 1), min(max(y + steps[probe, 1], 0), ny - 1)
            k = min(max(z + steps[probe, 2], 0), nz - 1)
            seen[probe] = window[levels[np.uint64(i), np.uint64(j), np.uint64(k)]]
            inside[probe] = k == z + steps[probe, 2]
        match, total = _correlation(seen, usual, inside)[:2]
        evidence[place] = total / len(steps) * max(match, 0.0) ** 2
    return evidence


@kernel
def evidence_in_poses(
    logs: np.ndarray, looks: Looks, voxels: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each organ's probes: its correlation, the share covered, and its evidence's slope at each.

    The evidence is that share times the correlation squared. Probes fade out at the scan's `ends` along z.
    """
    organs, probes = looks.templates.shape
    matches, covered, slopes = np.empty(organs), np.empty(organs), np.empty_like(voxels)
    seen, inside = np.empty(probes), np.empty(probes)
    for organ in range(organs):
        at, slope, usual, width = voxels[organ], slopes[organ], looks.templates[organ], looks.widths[organ]
        for i in range(probes):
            value, slope[i, 0], slope[i, 1], slope[i, 2] = value_and_slope(logs, at[i, 0], at[i, 1], at[i, 2])
            seen[i] = 2 / (1 + np.exp(2 * (looks.middles[organ] - value) / width)) - 1
            inside[i] = 1 / (1 + np.exp(2 * max(ends[0] - at[i, 2], at[i, 2] - ends[1])))
        match, total, of_seen, of_usual, seen_variance, usual_variance = _correlation(seen, usual, inside)
        matches[organ], covered[organ], positive = match, total / probes, max(match, 0.0)
        seen_scale, usual_scale = seen_variance + _SEEN_FLOOR, usual_variance + _USUAL_FLOOR
        scale = 1 / np.sqrt(seen_scale * usual_scale)
        for i in range(probes):
            own, expected = seen[i] - of_seen, usual[i] - of_usual
            by_seen = 2 * positive * inside[i] * (expected * scale - match * own / seen_scale)
            for axis in range(3):
                slope[i, axis] *= by_seen * (1 - seen[i] ** 2) / width / probes
            spreads = (own**2 - seen_variance) / seen_scale + (expected**2 - usual_variance) / usual_scale
            by_inside = positive * (2 * own * expected * scale - match - match * spreads) / probes
            slope[i, 2] += (
                by_inside * 2 * inside[i] * (1 - inside[i]) * np.sign(ends[0] + ends[1] - 2 * at[i, 2])
            )
    return matches, covered, slopes
