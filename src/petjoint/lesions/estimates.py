"""A fitted lesion's volume and uptake, how sure they are, and what weakens them."""

import math
from dataclasses import dataclass

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import extents
from petjoint.kernels.picking import picked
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
        factor = math.exp(SDS_IN_95 * min(self.log_sd, _WIDEST_LOG_SD))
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


def _estimate(scene: Scene, lesion: FittedLesion, spill_in: np.ndarray, psf: Psf) -> Estimate:
    assert lesion.posterior is not None
    volume_ml, mean = lesion.voxels * scene.voxel_ml, lesion.mean * scene.body.level
    mask, fractions, site = scene.place(lesion.mask), scene.place(lesion.fractions), lesion.site
    active_voxels, active_total, cold_share, rim_uptake = _activity(
        lesion.crisp, lesion.uptake, site.flat(lesion.background)
    )
    added, spilled_in, clutter = _surroundings(
        mask.values, lesion.spill, spill_in, lesion.background, site.away
    )
    centre_vox, first_vox, last_vox = _place(fractions.values, mask.values, box_start(mask.box))
    fading = 1 - rim_uptake / lesion.mean
    volume_sd, mean_sd, total_sd = _log_sds(
        lesion, volume_ml, clutter / max(added, 1e-9), cold_share, fading, psf
    )
    flags = {
        TOO_SMALL: 2 * sphere_radius_mm(volume_ml) < _RESOLVED_FWHMS * psf.mean_fwhm_mm,
        CUT_OFF: 0 in first_vox or 1 in scene.body.smooth.shape - last_vox,
        SPILL_IN: spilled_in > _SPILL_IN_SHARE * added,
        POOR_FIT: lesion.posterior.misfit > _POOR_MISFIT,
        UNSURE: 2 * SDS_IN_95 * max(volume_sd, mean_sd) > math.log(_USABLE_SPAN),
    }
    return Estimate(
        mask,
        fractions,
        centre_vox,
        Quantity(volume_ml, volume_sd),
        Quantity(mean, mean_sd),
        Quantity(mean * volume_ml, total_sd),
        tuple(flag for flag, raised in flags.items() if raised),
        min(active_voxels / lesion.voxels, 1),
        min(active_total / (lesion.voxels * lesion.mean), 1),
    )


def _log_sds(
    lesion: FittedLesion, volume_ml: float, clutter: float, cold_share: float, fading: float, psf: Psf
) -> list[float]:
    """The standard deviations of the logs of the volume, the mean and the total."""
    posterior = lesion.posterior
    assert posterior is not None
    gradients = np.array([posterior.by_volume, posterior.by_total - posterior.by_volume, posterior.by_total])
    variances = _SHARE_OF_FIT_SD**2 * np.vecdot(gradients @ posterior.covariance, gradients)
    smallness = (2 * lesion.scales.spread_mm / sphere_radius_mm(volume_ml)) ** 2
    variances += _MODEL_SDS**2 + (_SDS_PER_RINGING * (lesion.belief.mean[-1] * smallness)) ** 2
    variances *= 1 if psf.response else _UNCALIBRATED**2
    # A faint lesion among uneven uptake can take in what lies beside it, or give up a part of itself.
    variances += (_SDS_PER_CLUTTER * clutter) ** 2
    # Where the surface is cold, as across a gap in a rim, nothing in the scan places it. Uptake that fades
    # outwards has no sharp edge to find, and a hot rim's two edges blur together.
    of_edge = max(_SD_PER_FADING * fading, -_SD_PER_HOT_RIM * fading)
    variances[:2] += (_SD_PER_COLD_SURFACE * cold_share) ** 2 + of_edge**2
    if lesion.site.is_fixed:
        variances[0], variances[1] = 0, variances[2]
    return np.sqrt(variances).tolist()


@kernel
def _activity(crisp: np.ndarray, uptake: np.ndarray, background: np.ndarray) -> tuple[float, ...]:
    """The volume and the total of what is not cold, the cold share of the surface, and its mean uptake."""
    excess, squares, total = uptake.copy(), 0.0, 0.0
    for i in range(crisp.size):
        excess[i] = max(uptake[i] - background[i], 1e-9)
        squares += crisp[i] * excess[i] ** 2
        total += crisp[i] * excess[i]
    # Weighted by itself, so that it is the same with a cold core and without.
    cold, active = _COLD_TO_ACTIVE[0] * squares / total, _COLD_TO_ACTIVE[1] * squares / total
    voxels = active_total = cold_surface = on_surface = surface = 0.0
    for i in range(crisp.size):
        share, edge = min(max((excess[i] - cold) / (active - cold), 0), 1), (1 - crisp[i]) * crisp[i]
        voxels += crisp[i] * share
        active_total += crisp[i] * share * uptake[i]
        surface += edge
        cold_surface += edge * (1 - share)
        on_surface += edge * uptake[i]
    return voxels, active_total, cold_surface / (surface + 1e-9), on_surface / (surface + 1e-9)


@kernel
def _surroundings(
    mask: np.ndarray, spill: np.ndarray, spill_in: np.ndarray, background: np.ndarray, away: np.ndarray
) -> tuple[float, float, float]:
    """What the lesion and its neighbours add in its mask, and the background's spread within a FWHM of it."""
    return picked(spill, mask).mean(), picked(spill_in, mask).mean(), picked(background, away < 1).std()


@kernel
def _place(fractions: np.ndarray, mask: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, ...]:
    """The centre, and the mask's first and last voxel along each axis."""
    centre, total, box = np.zeros(3), 0.0, extents(mask, np.int64(1))[0][0]
    for x, y, z in np.ndindex(fractions.shape):
        total += fractions[x, y, z]
        for axis, place in enumerate((x, y, z)):
            centre[axis] += fractions[x, y, z] * place
    return start + centre / total, start + box[:, 0], start + box[:, 1] - 1
