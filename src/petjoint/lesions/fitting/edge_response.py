"""How a reconstruction's edges depart from the Gaussian that describes them best.

Iterative reconstruction converges sooner where uptake is high, so an edge is steep on its hot side and
trails off on its cold side: it is skewed. Modelling the PSF in the reconstruction adds ringing. A fit
that ignored these would read lesions too small and too hot. Each effect here only moves activity.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from petjoint.kernels.blur import blur
from petjoint.model.psf import FWHM_PER_SIGMA, with_voxel_width

# The effects. The last two are the log of the FWHM's growth, and of its axial over its transaxial growth.
SKEW, RINGING, WIDTH, ASPECT = range(4)
EFFECTS = 4
# Skew and ringing of the two kinds of reconstruction, without and with PSF modelling, and how they vary.
_KINDS = np.array([[0.2, 0.02], [0.15, 0.75]])
_KIND_SDS = np.array([[0.2, 0.05], [0.15, 0.25]])
_RINGING_ODDS = 0.1
_WITHIN_SCAN_SD = np.array([0.1, 0.07, 0.04, 0.04])
_ASPECT_SD = 0.03
_RINGING_SPREADS = 1.3


@dataclass(frozen=True, eq=False)
class Belief:
    """A normal distribution over the effects."""

    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one lesion's voxels say of the effects e: a log-likelihood of pull · e − e · precision · e / 2."""

    precision: np.ndarray
    pull: np.ndarray

    def on_scan(self) -> "Evidence":
        """What they say of the scan's effects, from which each lesion's differ a little."""
        damping = np.linalg.inv(np.eye(EFFECTS) + self.precision * _WITHIN_SCAN_SD**2)
        return Evidence(damping @ self.precision, damping @ self.pull)


def pooled(
    evidence: list[Evidence],
    width_sd: float,
    aspect_sd: float = _ASPECT_SD,
    ringing_odds: float = _RINGING_ODDS,
) -> Belief:
    """The scan's effects, given its lesions and how far the FWHM may be off."""
    scan = [lesion.on_scan() for lesion in evidence]
    precisions = np.array([lesion.precision for lesion in scan]).reshape(-1, EFFECTS, EFFECTS)
    pulls = np.array([lesion.pull for lesion in scan]).reshape(-1, EFFECTS)
    centres = np.pad(_KINDS, ((0, 0), (0, 2)))
    priors = np.array([np.diag(np.append(sds, [width_sd, aspect_sd]) ** -2.0) for sds in _KIND_SDS])
    prior_pulls = np.einsum("kij,kj->ki", priors, centres)
    vague = np.eye(EFFECTS)
    own = np.linalg.solve(precisions + vague, pulls[..., None])[..., 0]
    weights = np.ones(len(scan))
    for _ in range(4):
        covariances = np.linalg.inv(priors + np.tensordot(weights, precisions, 1))
        total_pulls = prior_pulls + weights @ pulls
        means = np.einsum("kij,kj->ki", covariances, total_pulls)
        log_odds = np.log([1, ringing_odds]) + 0.5 * (
            np.sum(means * total_pulls - centres * prior_pulls, axis=1)
            + np.linalg.slogdet(priors @ covariances)[1]
        )
        shares = special.softmax(log_odds)
        mean = shares @ means
        # A lesion that disagrees with the rest, as one with a soft edge or a hot rim does, counts for less.
        surprise = np.einsum("li,lij,lj->l", own - mean, precisions, own - mean)
        # These are a Student t's weights, with 4 degrees of freedom in 4 dimensions.
        weights = np.minimum(8 / (4 + surprise), 1)
    covariance = np.tensordot(shares, covariances, 1) + (means - mean).T * shares @ (means - mean)
    mean[:2] = np.maximum(mean[:2], 0)
    return Belief(mean, covariance)


def for_one_lesion(scan: Belief, width_sd: float, aspect_sd: float = _ASPECT_SD) -> Belief:
    """The prior of a lesion's skew and ringing, from the scan's. The FWHM stays as it was given."""
    covariance = np.diag([*_WITHIN_SCAN_SD[:2], max(width_sd, 1e-4), aspect_sd]) ** 2
    covariance[:2, :2] += scan.covariance[:2, :2]
    return Belief(np.append(scan.mean[:2], [0, 0]), covariance)


def effects_on(
    excess: np.ndarray, blurred: np.ndarray, background: np.ndarray, uptake: float, sigma_vox: np.ndarray
) -> np.ndarray:
    """For each effect, how one unit of it changes a lesion's image. `blurred` is the blurred `excess`."""
    effects = _raw_effects(excess, blurred, background, uptake, sigma_vox)
    effects[:2] -= _widening(tuple(sigma_vox))[:, None, None, None] * effects[WIDTH]
    return effects


def _raw_effects(
    excess: np.ndarray, blurred: np.ndarray, background: np.ndarray, uptake: float, sigma_vox: np.ndarray
) -> np.ndarray:
    spread_vox = with_voxel_width(sigma_vox)
    cold = np.maximum(background, 0) + np.float32(0.05)
    hot = np.maximum(cold + blurred, np.float32(0.01))
    halfway = np.float32(np.e * (max(uptake, 0) + cold.mean()) / 2)
    # Diffusion at a rate that falls with the log of the uptake.
    potential = hot * np.log(hot / halfway) - cold * np.log(cold / halfway)
    # The reconstruction's updates multiply, so it rings in the log of the uptake: on an edge's hot side.
    ringing_vox, detail = _RINGING_SPREADS * spread_vox, np.log(hot / cold)
    # Three high-pass filters leave the band that rings. A fourth, below, keeps the total.
    for _ in range(3):
        detail = detail - blur(detail, ringing_vox)
    detail *= hot
    return np.stack(
        [
            2 * (potential - blur(potential, 0.7 * spread_vox)),
            2 * (blur(detail, ringing_vox) - detail),
            # Finite differences, for a growth of 3% in the width and in the aspect.
            (blur(excess, 1.03 * sigma_vox) - blurred) / np.float32(0.03),
            (blur(excess, sigma_vox * (0.99, 0.99, 1.02)) - blurred) / np.float32(0.03),
        ]
    )


@lru_cache(maxsize=32)
def _widening(sigma_vox: tuple[float, ...]) -> np.ndarray:
    """How much skew and ringing widen the best Gaussian of a large sphere. The given FWHM includes that."""
    sigmas = np.array(sigma_vox)
    radius_vox = 2 * FWHM_PER_SIGMA * np.sqrt(sigmas**2 + 1 / 4)
    offsets = np.moveaxis(np.indices(np.ceil(1.8 * radius_vox).astype(int)), 0, -1) + 0.5
    depth = (1 - np.linalg.norm(offsets / radius_vox, axis=-1)) * radius_vox.mean()
    excess = (5 * np.clip(depth + 0.5, 0, 1)).astype(np.float32)
    effects = _raw_effects(excess, blur(excess, sigmas), np.ones_like(excess), 6, sigmas).reshape(EFFECTS, -1)
    return effects[:2] @ effects[WIDTH] / max(effects[WIDTH] @ effects[WIDTH], 1e-12)
