"""Fitting one lesion's surface and uptake to the measured voxels, through the scanner's response."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.lesion_model import (
    GLOBALS,
    LEVEL,
    OFFSET,
    SIZE,
    TRANSAXIAL,
    Observation,
    State,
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
        inside, seen = site.outline[site.inner].ravel().astype(np.float32), denoised[site.box]
        uptake = np.maximum(seen[site.inner].ravel(), 1e-3 * np.abs(seen).max() + 1e-12)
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

    @property
    def fractions(self) -> Patch:
        """The share of each voxel that is inside the lesion."""
        return self.site.patch(self.crisp)

    @property
    def activity(self) -> Patch:
        """The lesion's own true activity in each voxel."""
        return self.site.patch(self.crisp * self.uptake)

    @property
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
        under, unevenness = sight.background[site.inner].ravel(), last.unevenness if last else _UNEVENNESS
        template = template_of(site, self.scales, self.soft, self.uptake, under, bumpiness_mm, unevenness)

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

        voxels, total = float(state.fractions.sum()), float(state.fractions @ state.uptake)
        if voxels < _LEAST_VOXELS:
            return replace(self, background=sight.background)
        by_volume, by_total = np.zeros((2, GLOBALS))
        by_volume[SIZE], by_total[SIZE] = state.slopes.sum() / voxels, state.slopes @ state.uptake / total
        by_total[LEVEL] = 1
        misfit, unevenness = (
            sight.misfit(residual, state.spill) / trust**2,
            _likeliest_unevenness(state, imaging),
        )
        crisp = filled(template.depth_mm + state.moves_mm, template.ramp_mm * _CRISP_PER_SOFT, voxels)[0]
        crisp *= state.fractions > 0
        return replace(
            self,
            background=sight.background,
            spill=state.spill.reshape(alone.shape),
            soft=state.fractions,
            crisp=crisp,
            uptake=state.uptake * (total / float(crisp @ state.uptake)),
            posterior=Posterior(
                state.parameters[:GLOBALS], covariance, by_volume, by_total, misfit, unevenness
            ),
        )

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


def _likeliest_unevenness(state: State, imaging: Imaging) -> float:
    """A lesion is taken to be as uneven as its rim shows, the more so the larger that is."""
    surface = np.flatnonzero(state.slopes)
    if not surface.size:
        return _UNEVENNESS
    areas_mm2, logs = state.slopes[surface] * imaging.scene.spacing_mm.prod(), np.log(state.uptake[surface])
    patches = areas_mm2 / (np.pi * (FIELD_SPREADS * imaging.spread_mm) ** 2)
    squares = _HIDDEN_VARIANCE * patches @ (logs - patches @ logs / patches.sum()) ** 2
    return float(np.sqrt((squares + _PRIOR_PATCHES * _UNEVENNESS**2) / (patches.sum() + _PRIOR_PATCHES)))
