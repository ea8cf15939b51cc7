"""A fitted lesion's volume and uptake, how sure they are, and what weakens them."""

from dataclasses import dataclass

import numpy as np

from petjoint.lesions.fitting.lesions import FittedLesion, Lesions
from petjoint.model.patch import Patch, box_start
from petjoint.model.psf import Psf
from petjoint.model.sphere import sphere_radius_mm
from petjoint.restoration.scene import Scene

TOO_SMALL = "too small to resolve"
CUT_OFF = "cut by the image's edge"
SPILL_IN = "spill-in from a hotter neighbour"
POOR_FIT = "poor fit"

_RESOLVED_FWHMS = 1.5
_SPILL_IN_SHARE = 0.05
_POOR_MISFIT = 4.0
# What the model cannot see: a PSF that is not quite Gaussian, and an edge that is not quite sharp.
# The more uneven the uptake, the less sharp the edge tends to be, and the less sure a cold part's place.
_MODEL_SD, _SD_PER_UNEVENNESS = 0.025, 0.25
_TRACED_MODEL_SD, _VOLUME_PER_MEAN_SD = 0.05, 1.5
_SIZE_SD_PER_CLUTTER, _MEAN_SD_PER_CLUTTER = 2.0, 0.3
_WIDEST_LOG_SD = 1.5


@dataclass(frozen=True)
class Quantity:
    """A positive value, and the standard deviation of its logarithm."""

    value: float
    log_sd: float

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        factor = float(np.exp(1.96 * min(self.log_sd, _WIDEST_LOG_SD)))
        return self.value / factor, self.value * factor


@dataclass(frozen=True, eq=False)
class Estimate:
    """One lesion, on the whole image's grid and in its unit."""

    mask: Patch
    fractions: Patch
    centre_vox: np.ndarray
    volume_ml: Quantity
    mean: Quantity
    total: Quantity
    flags: tuple[str, ...]


def estimate_lesions(scene: Scene, lesions: Lesions) -> list[Estimate]:
    spill = lesions.spill()
    return [
        _estimate(scene, lesion, spill[lesion.site.box] - lesion.fit.spill, lesions.psf)
        for lesion in lesions.members
    ]


def _estimate(scene: Scene, lesion: FittedLesion, spill_in: np.ndarray, psf: Psf) -> Estimate:
    shape, fit, posterior = lesion.shape, lesion.fit, lesion.posterior
    assert posterior is not None
    voxels = max(float(fit.fractions.sum()), 1e-3)
    activity = max(float(fit.fractions @ fit.uptake), 1e-6)
    # Gradients of the logs of volume and total by the shape's parameters.
    by_volume = np.pad(shape.swellings @ fit.slopes, (0, len(shape.patterns))) / voxels
    by_total = (
        np.append(shape.swellings @ (fit.slopes * fit.uptake), shape.patterns @ fit.fractions) / activity
    )
    covariance = posterior.covariance[: by_total.size, : by_total.size]
    unevenness = np.sqrt(fit.fractions @ (fit.uptake * voxels / activity - 1) ** 2 / voxels)
    model_sd = np.hypot(_TRACED_MODEL_SD if shape.is_traced else _MODEL_SD, _SD_PER_UNEVENNESS * unevenness)

    # A faint lesion among uneven uptake can take in what lies beside it, or give up a part of itself.
    around, added = lesion.background[lesion.site.away < 1], max(fit.spill[lesion.mask.values].mean(), 1e-3)
    clutter = float(around.std() * abs(around.mean()) / added**2)
    mean_sd = np.hypot(model_sd, _MEAN_SD_PER_CLUTTER * clutter)
    volume_sd, total_sd = np.hypot([_VOLUME_PER_MEAN_SD * model_sd, model_sd], _SIZE_SD_PER_CLUTTER * clutter)

    def quantity(value: float, gradient: np.ndarray, unseen_sd: float) -> Quantity:
        return Quantity(value, float(np.sqrt(gradient @ covariance @ gradient + unseen_sd**2)))

    volume_ml, mean = voxels * scene.voxel_ml, activity / voxels * scene.body.level
    mask = scene.place(lesion.mask)
    inside = np.argwhere(mask.values) + box_start(mask.box)
    flags = {
        TOO_SMALL: 2 * sphere_radius_mm(volume_ml) < _RESOLVED_FWHMS * psf.mean_fwhm_mm,
        CUT_OFF: (inside == 0).any() or (inside == np.array(scene.body.smooth.shape) - 1).any(),
        SPILL_IN: spill_in[mask.values].mean() > _SPILL_IN_SHARE * lesion.fit.spill[mask.values].mean(),
        POOR_FIT: posterior.misfit > _POOR_MISFIT,
    }
    positions = np.array(np.unravel_index(shape.voxels, mask.values.shape))
    return Estimate(
        mask,
        scene.place(lesion.fractions),
        np.average(positions, axis=1, weights=fit.fractions + 1e-9) + box_start(mask.box),
        quantity(volume_ml, by_volume, volume_sd),
        quantity(mean, by_total - by_volume, mean_sd),
        quantity(mean * volume_ml, by_total, total_sd),
        tuple(flag for flag, raised in flags.items() if raised),
    )
