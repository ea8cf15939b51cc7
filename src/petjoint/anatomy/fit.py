"""Fitting the atlas to a scan.

Each organ's evidence is the correlation between the scan and its usual look, at probes in and around it. The
fit maximises all the evidence plus the log of the atlas's prior, so an organ that is cold, missing or beyond
the scan lies where the others put it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, ndimage, optimize
from scipy.spatial.distance import pdist, squareform

from petjoint.anatomy.atlas import ORGANS, STRETCH_INDEX, atlas
from petjoint.anatomy.overview import Overview, lattice
from petjoint.kernels.trilinear import value_and_slope

_WEIGHTS = np.array([look.weight for look in ORGANS.values()])
_LARGE = _WEIGHTS >= 50
_WINDOWS = np.log([look.window for look in ORGANS.values()])
_MIDDLES, _WIDTHS = _WINDOWS.mean(axis=1, keepdims=True), np.diff(_WINDOWS) / 2
# A pattern much fainter than this share of its window's half width is no evidence.
_LEAST_CONTRAST = 0.3
# The correlation that an organ reaches on just any uptake.
_CHANCE = 0.45
_LEAST_EVIDENCE, _SURE_EVIDENCE = 25, 90
_SHOWN_MATCH, _SHOWN_SHARE = 0.5, 0.15
_SHIFT_SD_MM, _SIZE_SD = 60, 0.05
_SEARCH_STEP_MM, _SEARCH_PROBES, _SEARCH_REACH = 16, 80, (3, 3, 0)
# About how far an organ can move before it loses its match.
_MATCH_LENGTH_MM = 40
_STARTS, _ITERATIONS = 2, 15


@dataclass(frozen=True, eq=False)
class Fit:
    """For each organ: its pose, its correlation with the scan, and the share of it that the scan covers."""

    poses: np.ndarray
    match: np.ndarray
    covered: np.ndarray
    evidence: float


def fit_atlas(overview: Overview) -> Fit | None:
    """None where the scan does not show a human layout."""
    best = _best_fit(overview)
    # One hot mass is enough like a brain or a bladder, so a body must show two organs.
    shown = (best.match > _SHOWN_MATCH) & (best.covered > _SHOWN_SHARE) & _LARGE
    if best.evidence < _LEAST_EVIDENCE or shown.sum() < 2:
        return None
    # Half the organs fit a mirrored body too, and the others would be assumed on the wrong side.
    is_mirrored = (
        best.evidence < _SURE_EVIDENCE
        and _best_fit(overview.mirrored()).evidence > best.evidence + _LEAST_EVIDENCE
    )
    return None if is_mirrored else best


def _best_fit(overview: Overview) -> Fit:
    logs = np.log(np.maximum(overview.uptake.values / np.float32(overview.tissue), np.float32(0.1)))
    fits = []
    for layout, centres in _starts(overview, logs):
        fits.append(fit := _refine(overview, logs, layout, centres))
        # An organ that the search put on its neighbour starts again from where the others expect it.
        is_lost = (fit.match < _SHOWN_MATCH) | _is_on_another(fit.poses)
        is_lost &= np.isfinite(centres[:, 0]) & (fit.covered > 0.5)
        if is_lost.any() and fit.evidence > _LEAST_EVIDENCE:
            is_kept = np.isfinite(centres) & ~is_lost[:, None]
            fits.append(_refine(overview, logs, layout, np.where(is_kept, fit.poses[:, :3], np.nan)))
    return max(fits, key=lambda fit: fit.evidence)


def _is_on_another(poses: np.ndarray) -> np.ndarray:
    """For each organ: whether it and another are less than half as far apart as is usual."""
    apart, usual = (squareform(pdist(each[:, :3])) for each in (poses, atlas().mean))
    return (2 * apart < usual).any(axis=1)


@cache
def _templates() -> np.ndarray:
    logs = np.log([1, *(look.uptake for look in ORGANS.values())])
    return np.einsum("opk,ok->op", atlas().probe_percents / 100, np.tanh((logs - _MIDDLES) / _WIDTHS))


@cache
def _prior() -> np.ndarray:
    """The matrix that takes independent standard normal numbers to the poses' departures from their mean."""
    mean = atlas().mean
    shifts = np.tile(np.eye(9)[:3], len(mean))
    covariance = atlas().covariance + _SHIFT_SD_MM**2 * shifts.T @ shifts + _SIZE_SD**2 * np.outer(mean, mean)
    return linalg.cholesky(covariance, lower=True)


@cache
def _unit_steps() -> np.ndarray:
    """Changes of those numbers that each cost about as much, so that a faint organ settles with the rest."""
    curvature = _prior().T * np.repeat(_WEIGHTS, 9) / _MATCH_LENGTH_MM**2 @ _prior()
    return linalg.inv(linalg.cholesky(curvature + np.eye(len(curvature))))


def _correlate(seen: np.ndarray, template: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Along the last axis: the correlation, and its slopes against what is seen and against the weights."""
    total = weights.sum(axis=-1, keepdims=True) + 1e-3

    def mean(values: np.ndarray) -> np.ndarray:
        return (weights * values).sum(axis=-1, keepdims=True) / total

    seen, template = seen - mean(seen), template - mean(template)
    seen_variance, template_variance = mean(seen**2), mean(template**2)
    seen_scale, template_scale = seen_variance + _LEAST_CONTRAST**2, template_variance + 0.01
    scale = (seen_scale * template_scale) ** -0.5
    match = mean(seen * template) * scale
    by_seen = weights * (template * scale - match * seen / seen_scale) / total
    spreads = (seen**2 - seen_variance) / seen_scale + (template**2 - template_variance) / template_scale
    return match, by_seen, (seen * template * scale - match - match * spreads / 2) / total


def _starts(overview: Overview, logs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The best heights for the body, as the mean layout there and each organ's best centre near it.

    Each organ is tried at its mean shape, on a lattice that follows the body's axis.
    """
    mean, spread_mm = atlas().mean, np.sqrt(np.diag(atlas().covariance)).reshape(-1, 9)[:, :3] + 8
    heights_mm = np.arange(-80, overview.length_mm + 80, _SEARCH_STEP_MM)
    chests_mm = np.arange(-250, overview.length_mm + 350, _SEARCH_STEP_MM)
    offsets_mm = lattice(_SEARCH_REACH) * (8, 14, 0)

    midline_mm = mean[list(ORGANS).index("bladder"), :3] * (1, 1, 0)
    totals, centres = np.zeros(len(chests_mm)), np.full((len(chests_mm), len(mean), 3), np.nan)
    for organ in np.flatnonzero(_LARGE):
        places = (
            overview.axis_at(heights_mm)[:, None] + offsets_mm + (mean[organ, :3] - midline_mm) * (1, 1, 0)
        )
        probes = atlas().probes[organ, :_SEARCH_PROBES] @ mean[organ, STRETCH_INDEX]
        first = np.rint(overview.uptake.voxels(places)).astype(np.int32)
        steps = np.rint(probes / overview.uptake.spacing_mm).astype(np.int32)
        x, y, z = (first[..., axis, None] + steps[:, axis] for axis in range(3))
        covered = ((z[:, :1] >= 0) & (z[:, :1] < logs.shape[2])).astype(np.float32)
        seen = logs.ravel()[np.ravel_multi_index((x, y, z), logs.shape, mode="clip")]
        seen = np.tanh((seen - np.float32(_MIDDLES[organ, 0])) / np.float32(_WIDTHS[organ, 0]))
        match = _correlate(seen, _templates()[organ, :_SEARCH_PROBES].astype(np.float32), covered)[0]
        scores = _WEIGHTS[organ] * covered.mean(axis=-1) * match[..., 0].clip(0) ** 2
        scores -= ((offsets_mm / spread_mm[organ]) ** 2).sum(axis=1) / 2
        moves = (heights_mm - mean[organ, 2] - chests_mm[:, None]) / spread_mm[organ, 2]
        gains = scores.max(axis=1) - moves**2 / 2
        best, helps = gains.argmax(axis=1), gains.max(axis=1) > 0
        totals += gains.max(axis=1).clip(0)
        centres[helps, organ] = places[best, scores.argmax(axis=1)[best]][helps]
    peaks = np.flatnonzero(totals == ndimage.maximum_filter1d(totals, 9))
    starts: list[tuple[np.ndarray, np.ndarray]] = []
    for peak in peaks[np.argsort(-totals[peaks])][:_STARTS]:
        layout = mean.copy()
        layout[:, :3] += overview.axis_at(chests_mm[peak]) - midline_mm
        if not starts or totals[peak] > 0.7 * totals.max():
            starts.append((layout, centres[peak]))
    return starts


def _refine(overview: Overview, logs: np.ndarray, layout: np.ndarray, centres: np.ndarray) -> Fit:
    probes, prior, grid = atlas().probes, _prior(), overview.uptake
    fade_mm = grid.spacing_mm[2]

    def evaluate(steps: np.ndarray) -> tuple[Fit, float, np.ndarray]:
        numbers = start + _unit_steps() @ steps
        poses = layout + (prior @ numbers).reshape(layout.shape)
        points = poses[:, None, :3] + probes @ poses[:, STRETCH_INDEX]
        sampled = value_and_slope(logs, grid.voxels(points).reshape(-1, 3)).reshape(*probes.shape[:2], 4)
        seen = np.tanh((sampled[..., 0] - _MIDDLES) / _WIDTHS)
        # Probes fade out at the scan's ends.
        from_middle_mm = points[..., 2] - overview.length_mm / 2
        inside = (1 + np.tanh((overview.length_mm / 2 - np.abs(from_middle_mm)) / fade_mm)) / 2
        match, by_seen, by_inside = _correlate(seen, _templates(), inside)
        covered, positive = inside.mean(axis=1, keepdims=True), match.clip(0)
        weights = _WEIGHTS[:, None]
        by_match = 2 * weights * covered * positive
        by_point = (by_match * by_seen * (1 - seen**2) / _WIDTHS)[..., None] * sampled[..., 1:]
        by_point /= grid.spacing_mm
        by_inside = by_match * by_inside + weights * positive**2 / inside.shape[1]
        by_point[..., 2] -= by_inside * 2 * inside * (1 - inside) * np.sign(from_middle_mm) / fade_mm
        slope = (probes.transpose(0, 2, 1) @ by_point).reshape(-1, 9) @ np.eye(9)[STRETCH_INDEX.ravel()]
        slope[:, :3] = by_point.sum(axis=1)
        cost = numbers @ numbers / 2 - (weights * covered * positive**2).sum()
        fit = Fit(poses, match[:, 0], covered[:, 0], float(-cost - _CHANCE**2 * _WEIGHTS @ covered[:, 0]))
        return fit, cost, (numbers - slope.ravel() @ prior) @ _unit_steps()

    # The start is the likeliest layout that has the organs about where the search found them.
    found = np.pad(centres - layout[:, :3], ((0, 0), (0, 6)), constant_values=np.nan).ravel()
    rows = prior[np.isfinite(found)]
    start = rows.T @ np.linalg.solve(rows @ rows.T + 8**2 * np.eye(len(rows)), found[np.isfinite(found)])
    best = optimize.minimize(
        lambda steps: evaluate(steps)[1:],
        np.zeros_like(start),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _ITERATIONS},
    )
    return evaluate(best.x)[0]
