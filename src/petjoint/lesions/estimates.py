"""A fitted lesion's volume and uptake, how sure they are, and what weakens them."""

from dataclasses import dataclass

import numpy as np

from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.patch import Patch, box_start
from petjoint.model.psf import Psf
from petjoint.model.sphere import sphere_radius_mm
from petjoint.restoration.scene import Scene

TOO_SMALL = "too small to resolve"
CUT_OFF = "cut by the image's edge"
SPILL_IN = "spill-in from a hotter neighbour"
POOR_FIT = "poor fit"
UNSURE = "interval too wide to use"

_RESOLVED_FWHMS = 1.5
_SPILL_IN_SHARE = 0.05
_POOR_MISFIT = 4.0
# An interval whose ends are further apart than this factor says little.
_USABLE_SPAN = 2.5
SDS_IN_95 = 1.96
# The fit allows for more error in the model than most scans bring, and the terms below count it too.
_SHARE_OF_FIT_SD = 0.62
# For the volume, the mean and the total: what the model cannot see, and how much more without a phantom.
_MODEL_SDS, _UNCALIBRATED = np.array([0.042, 0.032, 0.02]), 1.25
_SDS_PER_CLUTTER = np.array([0.3, 0.04, 0.25])
# Overshoot gathers in the middle of a small lesion, where its size and contrast decide how strong it is.
_SDS_PER_RINGING = np.array([0.15, 0.1, 0.05])
_SD_PER_COLD_SURFACE, _SD_PER_FADING, _SD_PER_HOT_RIM = 0.5, 0.8, 0.12
# Tissue is cold below the first share of the lesion's typical excess over its background.
_COLD_TO_ACTIVE = (0.2, 0.4)
_WIDEST_LOG_SD = 1.5


@dataclass(frozen=True)
class Quantity:
    """A positive value, and the standard deviation of its logarithm."""

    value: float
    log_sd: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        factor = float(np.exp(SDS_IN_95 * min(self.log_sd, _WIDEST_LOG_SD)))
        return self.value / factor, self.value * factor


@dataclass(frozen=True, eq=False)
class Estimate:
    """One lesion, on the whole image's grid and in its unit. The active shares lie outside cold cores."""

    mask: Patch
    fractions: Patch
    centre_vox: np.ndarray
    volume_ml: Quantity
    mean: Quantity
    total: Quantity
    flags: tuple[str, ...]
    active_volume_share: float = 1.0
    active_total_share: float = 1.0


def estimate_lesions(scene: Scene, lesions: Lesions) -> list[Estimate]:
    spill = lesions.spill()
    return [_estimate(scene, each, spill[each.box] - each.spill, lesions.psf) for each in lesions.members]


def _log_sds(lesion: FittedLesion, volume_ml: float, active: np.ndarray, psf: Psf) -> np.ndarray:
    """The standard deviations of the logs of the volume, the mean and the total."""
    posterior = lesion.posterior
    assert posterior is not None
    gradients = np.array([posterior.by_volume, posterior.by_total - posterior.by_volume, posterior.by_total])
    variances = _SHARE_OF_FIT_SD**2 * np.einsum("qi,ij,qj->q", gradients, posterior.covariance, gradients)
    # A faint lesion among uneven uptake can take in what lies beside it, or give up a part of itself.
    clutter = lesion.background[lesion.site.away < 1].std() / max(
        lesion.spill[lesion.mask.values].mean(), 1e-9
    )
    smallness = (2 * lesion.scales.spread_mm / sphere_radius_mm(volume_ml)) ** 2
    variances += _MODEL_SDS**2 + (_SDS_PER_RINGING * lesion.belief.mean[-1] * smallness) ** 2
    variances *= 1 if psf.response else _UNCALIBRATED**2
    variances += (_SDS_PER_CLUTTER * clutter) ** 2
    # Where the surface is cold, as across a gap in a rim, nothing in the scan places it.
    edge = 1 - lesion.crisp
    surface = edge @ lesion.crisp + 1e-9
    variances[:2] += (_SD_PER_COLD_SURFACE * (edge @ (lesion.crisp - active)) / surface) ** 2
    # Uptake that fades outwards has no sharp edge to find, and a hot rim's two edges blur together.
    fading = 1 - (edge * lesion.crisp) @ lesion.uptake / (surface * lesion.mean)
    variances[:2] += max(_SD_PER_FADING * fading, -_SD_PER_HOT_RIM * fading) ** 2
    if lesion.site.is_fixed:
        variances[0], variances[1] = 0, variances[2]
    return np.sqrt(variances)


def _active(lesion: FittedLesion) -> np.ndarray:
    """The share of each voxel that is inside the lesion and not cold."""
    excess = np.maximum(lesion.uptake - lesion.background[lesion.site.inner].ravel(), 1e-9)
    # Weighted by itself, so that it is the same with a cold core and without.
    typical = lesion.crisp @ excess**2 / (lesion.crisp @ excess)
    return lesion.crisp * np.interp(excess / typical, _COLD_TO_ACTIVE, (0, 1))


def _estimate(scene: Scene, lesion: FittedLesion, spill_in: np.ndarray, psf: Psf) -> Estimate:
    assert lesion.posterior is not None
    volume_ml, mean = lesion.voxels * scene.voxel_ml, lesion.mean * scene.body.level
    active = _active(lesion)
    volume_sd, mean_sd, total_sd = _log_sds(lesion, volume_ml, active, psf).tolist()
    mask, fractions = scene.place(lesion.mask), scene.place(lesion.fractions)
    inside = np.argwhere(mask.values) + box_start(mask.box)
    flags = {
        TOO_SMALL: 2 * sphere_radius_mm(volume_ml) < _RESOLVED_FWHMS * psf.mean_fwhm_mm,
        CUT_OFF: (inside == 0).any() or (inside == np.array(scene.body.smooth.shape) - 1).any(),
        SPILL_IN: spill_in[mask.values].mean() > _SPILL_IN_SHARE * lesion.spill[mask.values].mean(),
        POOR_FIT: lesion.posterior.misfit > _POOR_MISFIT,
        UNSURE: 2 * SDS_IN_95 * max(volume_sd, mean_sd) > np.log(_USABLE_SPAN),
    }
    filled = np.nonzero(fractions.values)
    return Estimate(
        mask,
        fractions,
        np.average(filled, axis=1, weights=fractions.values[filled]) + box_start(mask.box),
        Quantity(volume_ml, volume_sd),
        Quantity(mean, mean_sd),
        Quantity(mean * volume_ml, total_sd),
        tuple(flag for flag, raised in flags.items() if raised),
        float(active.sum()) / lesion.voxels,
        float(active @ lesion.uptake) / (lesion.voxels * lesion.mean),
    )
