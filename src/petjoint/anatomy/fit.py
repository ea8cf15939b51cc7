"""Fitting the atlas to a scan.

The fit maximises all the organs' evidence plus the log of the atlas's prior, so an organ that is cold,
missing or beyond the scan lies where the others put it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, ndimage, optimize
from scipy.spatial.distance import pdist, squareform

from petjoint.anatomy.atlas import ORGANS, STRETCH_INDEX, atlas
from petjoint.anatomy.evidence import evidence_in_poses, evidence_on_voxels, looks
from petjoint.anatomy.overview import Overview, lattice

_WEIGHTS = np.array([look.weight for look in ORGANS.values()])
_LARGE = _WEIGHTS >= 50
# The correlation that an organ reaches on just any uptake.
_CHANCE = 0.45
_LEAST_EVIDENCE, _SURE_EVIDENCE = 25, 90
_SHOWN_MATCH, _SHOWN_SHARE = 0.5, 0.15
_SHIFT_SD_MM, _SIZE_SD = 60, 0.05
_SEARCH_STEP_MM, _SEARCH_PROBES, _SEARCH_REACH = 16, 80, (3, 3, 0)
_LEAST_UPTAKE = 0.1
# The search sees the logs of the uptake in 256 levels.
_LOGS = np.linspace(np.log(_LEAST_UPTAKE), np.log(300), 256)
# About how far an organ can move before it loses its match.
_MATCH_LENGTH_MM = 40
_STARTS, _ITERATIONS = 2, 15
_STRETCH_SUMS = np.eye(9)[STRETCH_INDEX.ravel()]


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
    logs = np.log(np.maximum(overview.uptake.values / np.float32(overview.tissue), np.float32(_LEAST_UPTAKE)))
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


def _starts(overview: Overview, logs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The best heights for the body, as the mean layout there and each organ's best centre near it.

    Each organ is tried at its mean shape, on a lattice that follows the body's axis.
    """
    mean, spread_mm = atlas().mean, np.sqrt(np.diag(atlas().covariance)).reshape(-1, 9)[:, :3] + 8
    heights_mm = np.arange(-80, overview.length_mm + 80, _SEARCH_STEP_MM)
    chests_mm = np.arange(-250, overview.length_mm + 350, _SEARCH_STEP_MM)
    offsets_mm = lattice(_SEARCH_REACH) * (8, 14, 0)
    levels = ((logs - float(_LOGS[0])) / float(_LOGS[1] - _LOGS[0]) + 0.5).clip(max=255).astype(np.uint8)

    midline_mm = mean[list(ORGANS).index("bladder"), :3] * (1, 1, 0)
    totals, centres = np.zeros(len(chests_mm)), np.full((len(chests_mm), len(mean), 3), np.nan)
    for organ in np.flatnonzero(_LARGE):
        places = (
            overview.axis_at(heights_mm)[:, None] + offsets_mm + (mean[organ, :3] - midline_mm) * (1, 1, 0)
        )
        probes = atlas().probes[organ, :_SEARCH_PROBES] @ mean[organ, STRETCH_INDEX]
        scores = _WEIGHTS[organ] * evidence_on_voxels(
            levels,
            np.tanh((_LOGS - looks().middles[organ]) / looks().widths[organ]),
            looks().templates[organ, :_SEARCH_PROBES],
            np.rint(overview.uptake.voxels(places.reshape(-1, 3))).astype(int, order="C"),
            np.rint(probes / overview.uptake.spacing_mm).astype(int, order="C"),
        ).reshape(places.shape[:2])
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
    ends = (np.array([0, overview.length_mm]) - grid.start_mm[2]) / grid.spacing_mm[2]

    def evaluate(steps: np.ndarray) -> tuple[Fit, float, np.ndarray]:
        numbers = start + _unit_steps() @ steps
        poses = layout + (prior @ numbers).reshape(layout.shape)
        voxels = probes @ (poses[:, STRETCH_INDEX] / grid.spacing_mm) + grid.voxels(poses[:, None, :3])
        match, covered, by_voxel = evidence_in_poses(logs, looks(), voxels, ends)
        slope = (probes.transpose(0, 2, 1) @ by_voxel / grid.spacing_mm).reshape(-1, 9) @ _STRETCH_SUMS
        slope[:, :3] = np.ones(probes.shape[1]) @ by_voxel / grid.spacing_mm
        slope *= _WEIGHTS[:, None]
        cost = numbers @ numbers / 2 - _WEIGHTS * covered @ match.clip(0) ** 2
        fit = Fit(poses, match, covered, float(-cost - _CHANCE**2 * _WEIGHTS @ covered))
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
