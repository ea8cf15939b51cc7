"""Fitting one lesion's surface and uptake to the measured voxels, through the scanner's response."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.compiling import kernel
from petjoint.kernels.lesion_model import (
    GLOBALS,
    LEVEL,
    OFFSET,
    SIZE,
    TRANSAXIAL,
    Observation,
    State,
    Template,
    most_probable,
)
from petjoint.kernels.surface import filled
from petjoint.lesions.fitting.response import Belief
from petjoint.lesions.fitting.sight import Imaging, Sight
from petjoint.lesions.fitting.site import Site
from petjoint.lesions.fitting.template import CRISP_RAMP, FIELD_SPREADS, SOFT_RAMP, Scales, template_of
from petjoint.model.image import Box
from petjoint.model.patch import Patch
from petjoint.model.sphere import sphere_radius_mm

# Prior standard deviations: as a share of the radius, of the uptake's log, and of the background.
_SIZE_SD, _LEVEL_SD, _OFFSET_SD = 0.3, 3.0, 0.02
# Below the resolution, any smaller and hotter lesion fits as well. The prior leans to the larger by this
# power of the volume, for one whose radius is twice the spread of an edge.
_LEANING = 0.5
# Before the data speak: the bumps, as a share of the radius up to a share of the spread, and the uptake's.
_BUMP_PER_RADIUS, _BUMP_PER_SPREAD, _UNEVENNESS = 0.18, 0.5, 0.1
# How many patches of surface the last is worth, and by what factor the blur hides a rim's variance.
_PRIOR_PATCHES, _HIDDEN_VARIANCE = 4.0, 2.0
_LEAST_VOXELS = 0.2
_CRISP_PER_SOFT = CRISP_RAMP / SOFT_RAMP


@dataclass(frozen=True, eq=False)
class Posterior:
    """What a fit has learnt.

    Attributes
    ----------
    parameters, covariance
        The global ones.
    by_volume, by_total
        The gradients of the logs of volume and total by those.
    misfit
        The residual's power over that of the noise and of the model's usual errors.
    unevenness
        The prior of the uptake's field that the data chose.
    """

    parameters: np.ndarray
    covariance: np.ndarray
    by_volume: np.ndarray
    by_total: np.ndarray
    misfit: float
    unevenness: float


@dataclass(frozen=True, eq=False)
class FittedLesion:
    """A lesion. Before its first fit, it is its outline.

    Attributes
    ----------
    background, spill
        Over the box: the measured image as it would be without the lesion, and what the lesion adds to it.
    soft, crisp, uptake
        Flat images of the inner box: the share of each voxel inside the lesion as the fit sees it and as it
        is, and the uptake there.
    """

    site: Site
    scales: Scales
    belief: Belief
    sigma_vox: np.ndarray
    background: np.ndarray
    spill: np.ndarray
    soft: np.ndarray
    crisp: np.ndarray
    uptake: np.ndarray
    posterior: Posterior | None = None

    @classmethod
    def outlined(cls, site: Site, imaging: Imaging, belief: Belief, denoised: np.ndarray) -> "FittedLesion":
        scales = imaging.scales(site)
        inside, seen = site.flat(site.outline).astype(np.float32), denoised[site.box]
        uptake = np.maximum(site.flat(seen), 1e-3 * np.abs(seen).max() + 1e-12, dtype=np.float32)
        return cls(site, scales, belief, imaging.sigma_vox, seen, np.zeros_like(seen), inside, inside, uptake)

    @property
    def box(self) -> Box:
        return self.site.box

    @cached_property
    def voxels(self) -> float:
        return float(self.crisp.sum())

    @cached_property
    def mean(self) -> float:
        return float(self.crisp @ self.uptake) / self.voxels

    @cached_property
    def fractions(self) -> Patch:
        """The share of each voxel that is inside the lesion."""
        return self.site.patch(self.crisp)

    @property
    def activity(self) -> Patch:
        """The lesion's own true activity in each voxel."""
        return self.site.patch(self.crisp * self.uptake)

    @cached_property
    def mask(self) -> Patch:
        """The voxels that are at least half inside; for a lesion that fills none so far, its fullest."""
        return self.site.patch(self.crisp >= min(0.5, self.crisp.max()))

    @property
    def distortion(self) -> np.ndarray:
        """The part of `spill` that the best Gaussian does not explain."""
        return self.spill - blur(
            self.activity.values - self.fractions.values * self.background, self.sigma_vox
        )

    def refitted(self, sight: Sight, alone: np.ndarray) -> "FittedLesion":
        """One round: a new template, and a fit about it to `alone`, the scan less the other lesions."""
        site, last, imaging = self.site, self.posterior, sight.imaging
        radius_mm = float(sphere_radius_mm(self.voxels * imaging.scene.voxel_ml))
        bumpiness_mm = 1 / math.hypot(
            1 / (_BUMP_PER_RADIUS * radius_mm), 1 / (_BUMP_PER_SPREAD * imaging.spread_mm)
        )
        room, under = site.flat(site.room), site.flat(sight.background)
        unevenness = last.unevenness if last else _UNEVENNESS
        template = template_of(
            self.scales, room, site.is_fixed, self.soft, self.uptake, under, bumpiness_mm, unevenness
        )

        # Data that the last round could not explain count for less.
        trust = max(last.misfit, 1) ** -0.5 if last else 1.0
        mean, precision = self._prior(sight, radius_mm)
        excess, weights = (alone - sight.background).ravel(), trust * sight.weights
        seen = Observation(
            excess, weights, trust * sight.edge_weight, self.scales.twice_blur, mean, precision
        )
        start = np.zeros(GLOBALS + 2 * math.prod(each.shape[1] for each in template.basis), np.float32)
        start[OFFSET:GLOBALS] = (last.parameters if last else mean)[OFFSET:]
        state, residual, covariance = most_probable(template, sight.optics, seen, start)

        voxels, crisp, uptake, by_volume, by_total = _crisply(template, state)
        if voxels < _LEAST_VOXELS:
            return replace(self, background=sight.background)
        misfit = sight.misfit(residual, state.spill) / trust**2
        unevenness = _likeliest_unevenness(
            state.slopes, state.uptake, imaging.scene.voxel_ml, imaging.spread_mm
        )
        posterior = Posterior(state.parameters[:GLOBALS], covariance, by_volume, by_total, misfit, unevenness)
        images = sight.background, state.spill.reshape(alone.shape), state.fractions, crisp, uptake
        return FittedLesion(site, self.scales, self.belief, self.sigma_vox, *images, posterior)

    def _prior(self, sight: Sight, radius_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the precision of the global parameters."""
        mean, precision = np.zeros(GLOBALS), np.zeros((GLOBALS, GLOBALS))
        mean[TRANSAXIAL:] = self.belief.mean_at(1 + sight.contrast / (sight.beneath + 1e-9))
        precision[TRANSAXIAL:, TRANSAXIAL:] = self.belief.precision
        leaning = _LEANING * min(2 * sight.imaging.spread_mm / radius_mm, 2) ** 2
        mean[SIZE], precision[SIZE, SIZE] = (
            3 * leaning * _SIZE_SD**2 * radius_mm,
            (_SIZE_SD * radius_mm) ** -2,
        )
        precision[LEVEL, LEVEL] = _LEVEL_SD**-2
        precision[OFFSET, OFFSET] = (_OFFSET_SD * (sight.beneath + 0.03 * sight.contrast)) ** -2
        return mean, precision


@kernel
def _crisply(template: Template, state: State) -> tuple:
    """The volume, the shares and uptake of a crisp lesion as large and as active, and the gradients."""
    depth_mm, ramp_mm, uptake = template.depth_mm.copy(), template.ramp_mm.copy(), state.uptake.copy()
    voxels = total = area = on_surface = crisp_total = 0.0
    for i in range(uptake.size):
        depth_mm[i] += state.moves_mm[i]
        ramp_mm[i] *= _CRISP_PER_SOFT
        voxels += state.fractions[i]
        total += state.fractions[i] * uptake[i]
        area += state.slopes[i]
        on_surface += state.slopes[i] * uptake[i]
    crisp, by_volume, by_total = filled(depth_mm, ramp_mm, voxels)[0], np.zeros(GLOBALS), np.zeros(GLOBALS)
    for i in range(uptake.size):
        crisp[i] *= state.fractions[i] > 0
        crisp_total += crisp[i] * uptake[i]
    for i in range(uptake.size):
        uptake[i] *= total / crisp_total
    by_volume[SIZE], by_total[SIZE], by_total[LEVEL] = area / voxels, on_surface / total, 1
    return voxels, crisp, uptake, by_volume, by_total


@kernel
def _likeliest_unevenness(slopes: np.ndarray, uptake: np.ndarray, voxel_ml: float, spread_mm: float) -> float:
    """A lesion is taken to be as uneven as its rim shows, the more so the larger that is."""
    patches, logs, squares = 1e-12, 0.0, 0.0
    for i in range(slopes.size):
        if slopes[i]:
            own, log = (
                slopes[i] * 1000 * voxel_ml / (np.pi * (FIELD_SPREADS * spread_mm) ** 2),
                np.log(uptake[i]),
            )
            patches, logs, squares = patches + own, logs + own * log, squares + own * log * log
    squares = _HIDDEN_VARIANCE * (squares - logs**2 / patches)
    return np.sqrt((squares + _PRIOR_PATCHES * _UNEVENNESS**2) / (patches + _PRIOR_PATCHES))
