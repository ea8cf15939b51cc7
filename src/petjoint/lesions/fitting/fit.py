"""Fitting one lesion's boundary and uptake to the measured voxels, through the PSF.

The parameters are the shape's own, then an offset of the background, then the edge effects.
"""

from dataclasses import dataclass

import numpy as np

from petjoint.kernels.blur import blur, gaussian_taps
from petjoint.lesions.fitting.edge_response import EFFECTS, Belief, Evidence, effects_on
from petjoint.lesions.fitting.shape import BUMPS, CORE, UNEVENNESS, Shape

OFFSET = -EFFECTS - 1
_MOST_STEPS = 8
# The fit ends when a step gains less than this in chi-square.
_SETTLED = 3.0
_OFFSET_SD = 0.01
_NUDGE = 0.002
_FINE_VOXELS_PER_PSF = 150
# How many parameters' worth of belief the shape's own spreads carry against the data.
_PRIOR_WEIGHT = 0.5
# A good fit absorbs about half of the noise at the scale of the PSF.
_SURVIVING_NOISE = 0.5


@dataclass(frozen=True, eq=False)
class Observation:
    """What a lesion is fitted to, as arrays over its box.

    Attributes
    ----------
    measured
        The scan less the other lesions.
    weights
        1 / the noise's standard deviation, and 0 for voxels too far away to matter.
    redundancy
        By how much the noise's correlation multiplies the variance of a fitted value.
    """

    measured: np.ndarray
    background: np.ndarray
    weights: np.ndarray
    redundancy: float
    sigma_vox: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """A lesion with given parameters.

    Attributes
    ----------
    fractions, slopes, uptake, contrast
        At the shape's voxels: the share inside and its derivative, the uptake, and that less the background.
    effects, distortion, spill
        Over the box: one unit of each edge effect, their weighted sum, and all that the lesion adds to
        the measured image.
    """

    parameters: np.ndarray
    fractions: np.ndarray
    slopes: np.ndarray
    uptake: np.ndarray
    contrast: np.ndarray
    effects: np.ndarray
    distortion: np.ndarray
    spill: np.ndarray


@dataclass(frozen=True, eq=False)
class Posterior:
    """How sure a fit is.

    Attributes
    ----------
    spreads
        The prior standard deviations that the lesion's data chose for its shape.
    misfit
        The residual's power over that of the noise; about 1 for a good fit.
    """

    spreads: np.ndarray
    covariance: np.ndarray
    evidence: Evidence
    misfit: float


def evaluate(shape: Shape, parameters: np.ndarray, background: np.ndarray, sigma_vox: np.ndarray) -> Fit:
    fractions, slopes = shape.fractions(parameters)
    uptake = shape.uptake(parameters)
    contrast = uptake - background.ravel()[shape.voxels] - np.float32(parameters[OFFSET])
    excess = np.zeros(background.shape, np.float32)
    excess.ravel()[shape.voxels] = fractions * contrast
    blurred = blur(excess, sigma_vox)
    mean = float(fractions @ uptake) / max(float(fractions.sum()), 1e-6)
    effects = effects_on(excess, blurred, background, mean, sigma_vox).reshape(EFFECTS, -1)
    distortion = (parameters[-EFFECTS:].astype(np.float32) @ effects).reshape(blurred.shape)
    return Fit(parameters, fractions, slopes, uptake, contrast, effects, distortion, blurred + distortion)


def white_noise_power(sigma_vox: np.ndarray) -> float:
    """The variance of white unit noise after the blur."""
    return float(np.prod([gaussian_taps(float(sigma))[0] for sigma in np.sqrt(2) * sigma_vox]))


def fit_lesion(
    shape: Shape, seen: Observation, belief: Belief, parameters: np.ndarray, spreads: np.ndarray
) -> tuple[Fit, Posterior]:
    """Gauss-Newton steps from `parameters` to the most probable lesion."""
    used = np.flatnonzero(seen.weights)
    weights = seen.weights.ravel()[used]
    target = (seen.measured - seen.background).ravel()[used]
    centre = np.concatenate([np.zeros(spreads.size + 1), belief.mean])
    centre[len(shape.swellings)] = 1
    prior = np.zeros((centre.size, centre.size))
    prior[OFFSET, OFFSET] = (_OFFSET_SD * (abs(float(seen.background.mean())) + 0.2)) ** -2
    prior[-EFFECTS:, -EFFECTS:] = np.linalg.inv(belief.covariance)
    own = np.arange(spreads.size)

    def residual_of(fit: Fit) -> np.ndarray:
        return (target - fit.spill.ravel()[used] - np.float32(fit.parameters[OFFSET])) * weights

    def cost(fit: Fit) -> float:
        residual, off_centre = residual_of(fit), fit.parameters - centre
        return float(residual @ residual / variance + off_centre @ prior @ off_centre)

    fit, variance = evaluate(shape, parameters, seen.background, seen.sigma_vox), seen.redundancy
    for _ in range(_MOST_STEPS):
        jacobian = _changes(shape, fit, seen)[:, used]
        jacobian *= weights
        residual = residual_of(fit)
        curvature, pull = (jacobian @ jacobian.T).astype(float), (jacobian @ residual).astype(float)
        # Rounding in float32 could otherwise leave it short of positive definite.
        curvature[np.diag_indices_from(curvature)] *= 1 + 1e-5
        for rounds_left in (2, 1, 0):
            prior[own, own] = spreads**-2.0
            covariance = np.linalg.inv(curvature / variance + prior)
            step = covariance @ (pull / variance - prior @ (fit.parameters - centre))
            if rounds_left == 2:
                misfit = _misfit(residual - step.astype(np.float32) @ jacobian, used, seen, fit)
                variance = seen.redundancy * max(misfit, 1)
            if rounds_left:
                spreads = _likeliest_spreads(
                    shape, (fit.parameters + step)[own], covariance[own, own], spreads
                )
        before, aim = cost(fit), fit.parameters + step
        for share in (1, 0.5, 0.2):
            trial = evaluate(shape, fit.parameters + share * step, seen.background, seen.sigma_vox)
            if (gain := before - cost(trial)) > 0:
                fit = trial
                break
        if not gain > _SETTLED:
            break

    found, known = aim[-EFFECTS:], np.linalg.inv(covariance[-EFFECTS:, -EFFECTS:])
    assumed = prior[-EFFECTS:, -EFFECTS:]
    evidence = Evidence(known - assumed, known @ found - assumed @ belief.mean)
    return fit, Posterior(spreads, covariance, evidence, misfit)


def _changes(shape: Shape, fit: Fit, seen: Observation) -> np.ndarray:
    """How the image changes with each parameter."""
    changes = np.zeros((shape.spreads.size + 1, fit.spill.size), np.float32)
    first = len(shape.swellings)
    edge, inside = np.flatnonzero(fit.slopes), np.flatnonzero(fit.fractions)
    changes[:first, shape.voxels[edge]] = shape.swellings[:, edge] * (fit.slopes * fit.contrast)[edge]
    changes[first:-1, shape.voxels[inside]] = shape.patterns[:, inside] * fit.fractions[inside]
    changes[-1] = 1
    changes[-1, shape.voxels] -= fit.fractions
    changes = blur(changes.reshape(-1, *fit.spill.shape), seen.sigma_vox).reshape(changes.shape)
    # The Gaussian alone is near enough, except for a small lesion's size and uptake, which trade off finely.
    if inside.size < _FINE_VOXELS_PER_PSF * np.prod(seen.sigma_vox + 0.5):
        for index in (0, first):
            nudged = fit.parameters + _NUDGE * (np.arange(fit.parameters.size) == index)
            spill = evaluate(shape, nudged, seen.background, seen.sigma_vox).spill
            changes[index] = (spill - fit.spill).ravel() / _NUDGE
    return np.concatenate([changes, fit.effects])


def _misfit(residual: np.ndarray, used: np.ndarray, seen: Observation, fit: Fit) -> float:
    """The residual's power on the lesion, at the scale of the PSF, over what noise alone would leave."""
    image = np.zeros(seen.measured.shape, np.float32)
    image.ravel()[used] = residual
    power = residual * blur(image, np.sqrt(2) * seen.sigma_vox).ravel()[used]
    on_lesion = np.abs(fit.spill * seen.weights).ravel()[used] + 1e-12
    expected = white_noise_power(seen.sigma_vox) * seen.redundancy * _SURVIVING_NOISE
    return float(power @ on_lesion / on_lesion.sum()) / expected


def _likeliest_spreads(
    shape: Shape, parameters: np.ndarray, variances: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """MacKay's update: a lesion is taken to be as lumpy or as uneven as its data show."""
    count = max(BUMPS, UNEVENNESS, CORE) + 1
    determined = np.bincount(shape.groups, np.maximum(1 - variances / spreads**2, 0), count)
    shown = np.bincount(shape.groups, (parameters / shape.spreads) ** 2, count)
    scales = np.ones(count)
    learnt = [BUMPS, UNEVENNESS, CORE]
    scales[learnt] = np.sqrt((shown + _PRIOR_WEIGHT) / (determined + _PRIOR_WEIGHT))[learnt]
    return shape.spreads * scales[shape.groups]
