"""Fitting one lesion's surface and uptake to the measured voxels, through the scanner's response."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.kernels.blur import blur, gaussian_taps
from petjoint.kernels.lesion_model import (
    GLOBALS,
    LEVEL,
    OFFSET,
    SIZE,
    SOFTNESS,
    TRANSAXIAL,
    Observation,
    State,
    gaussian_matrices,
    most_probable,
)
from petjoint.kernels.surface import filled
from petjoint.lesions.fitting.response import Belief, optics_of
from petjoint.lesions.fitting.site import Site
from petjoint.lesions.fitting.template import CRISP_RAMP, FIELD_SPREADS, SOFT_RAMP, Scales, template_of
from petjoint.model.patch import Patch
from petjoint.model.psf import with_voxel_width
from petjoint.model.sphere import sphere_radius_mm
from petjoint.restoration.scene import Scene

# No model matches a scan to better than this share of the lesion's contrast, at the scale of the PSF.
_MODEL_ERROR = 0.02
# The cold tails are where the response is least known, so they count for less, though they are less noisy.
_TAIL_POWER = 0.15
# Prior standard deviations: as a share of the radius, of the uptake's log, and of the background.
_SIZE_SD, _LEVEL_SD, _OFFSET_SD = 0.3, 3.0, 0.02
# Below the resolution, any smaller and hotter lesion fits as well. The prior leans to the larger by this
# power of the volume, for one whose radius is twice the spread of an edge.
_LEANING = 0.4
# Before the data speak: the bumps, as a share of the radius up to a share of the spread, and the uptake's.
_BUMP_PER_RADIUS, _BUMP_PER_SPREAD, _UNEVENNESS = 0.18, 0.5, 0.1
# How many patches of surface the last is worth, and the share of a rim's variance that its template lacks.
_PRIOR_PATCHES, _LOCAL_SHARE = 4.0, 0.5
_LEAST_VOXELS = 0.2


@dataclass(frozen=True, eq=False)
class Imaging:
    """The resolution and the noise, as every fit in a scene needs them."""

    scene: Scene
    sigma_vox: np.ndarray

    @cached_property
    def spread_mm(self) -> float:
        """The standard deviation of a sharp edge's blur, averaged over the axes."""
        return float(np.cbrt(np.prod(with_voxel_width(self.sigma_vox) * self.scene.spacing_mm)))

    @cached_property
    def white_share(self) -> float:
        """The variance of white unit noise after the blur."""
        return float(np.prod([gaussian_taps(float(sigma))[0] for sigma in np.sqrt(2) * self.sigma_vox]))

    @cached_property
    def _noise_share(self) -> float:
        return self.scene.noise.variance_after_blur(self.sigma_vox) if self.scene.noise else 0.0

    def variance(self, site: Site, uptake: float, contrast: float) -> float:
        """That of the white noise which is as harmful to a fit as the scan's noise and the model's errors."""
        variance = (_MODEL_ERROR * contrast) ** 2
        if noise := self.scene.noise:
            local = np.square(noise.local_sd[site.box][site.outline]).mean()
            variance += float(self._noise_share * noise.transform.variance(max(uptake, 0)) * local)
        return variance / self.white_share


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
        scales = Scales.of(site, imaging.scene.spacing_mm, imaging.spread_mm)
        inside, seen = site.outline[site.inner].ravel().astype(np.float32), denoised[site.box]
        uptake = np.maximum(seen[site.inner].ravel(), 1e-3 * np.abs(seen).max() + 1e-12)
        return cls(site, scales, belief, imaging.sigma_vox, seen, np.zeros_like(seen), inside, inside, uptake)

    @property
    def box(self) -> tuple[slice, slice, slice]:
        return self.site.box

    @property
    def voxels(self) -> float:
        return float(self.crisp.sum())

    @property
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

    def refitted(
        self, imaging: Imaging, alone: np.ndarray, denoised: np.ndarray, background: np.ndarray
    ) -> "FittedLesion":
        """One round: a new template, and a fit about it to `alone`, the scan less the other lesions."""
        site, last, spacing_mm = self.site, self.posterior, imaging.scene.spacing_mm
        radius_mm = float(sphere_radius_mm(self.voxels * imaging.scene.voxel_ml))
        bumpiness_mm = 1 / np.hypot(
            1 / (_BUMP_PER_RADIUS * radius_mm), 1 / (_BUMP_PER_SPREAD * imaging.spread_mm)
        )
        unevenness = last.unevenness if last else _UNEVENNESS
        template = template_of(
            site,
            self.scales,
            self.soft,
            self.uptake,
            background[site.inner].ravel(),
            bumpiness_mm,
            unevenness,
        )

        beneath, rises = (
            abs(float(background[site.outline].mean())),
            np.sort((denoised - background)[site.outline]),
        )
        contrast = max(float(rises[4 * rises.size // 5]), 0.01 * beneath, 1e-9)
        at_edge, inflation = beneath + contrast / 2, max(last.misfit, 1) if last else 1
        weight = (inflation * imaging.variance(site, at_edge, contrast)) ** -0.5
        used = site.room & (imaging.scene.measured[site.box] != 0)
        weights = used * np.maximum(denoised / at_edge, 0.2) ** _TAIL_POWER * weight

        mean = np.concatenate([np.zeros(TRANSAXIAL), self.belief.mean])
        start = np.zeros(GLOBALS + 2 * np.prod([each.shape[1] for each in template.basis]), np.float32)
        start[OFFSET:GLOBALS] = (last.parameters if last else mean)[OFFSET:]
        leaning = _LEANING * min(2 * imaging.spread_mm / radius_mm, 2) ** 2
        mean[SIZE] = 3 * leaning * _SIZE_SD**2 * radius_mm
        sds = [_SIZE_SD * radius_mm, _LEVEL_SD, _OFFSET_SD * (beneath + 0.03 * contrast), 1, 1, 1]
        precision = np.diag(np.array(sds) ** -2.0)
        precision[TRANSAXIAL:, TRANSAXIAL:] = np.linalg.inv(self.belief.covariance)
        x, y, z = (each.T @ each for each in gaussian_matrices(self.sigma_vox, site.layout, SOFTNESS))
        seen = Observation((alone - background).ravel(), weights.ravel(), weight, (x, y, z), mean, precision)
        optics = optics_of(
            self.sigma_vox, site.layout, background, contrast, self.belief.added_variance_mm2 / spacing_mm**2
        )
        state, residual, covariance = most_probable(template, optics, seen, start)

        spill, voxels = state.spill.reshape(background.shape), float(state.fractions.sum())
        if voxels < _LEAST_VOXELS:
            return replace(self, background=background)
        on_lesion = np.abs(spill * used).ravel() + 1e-20
        power = (
            blur(residual.reshape(background.shape), self.sigma_vox).ravel() ** 2
            @ on_lesion
            / on_lesion.sum()
        )
        total = float(state.fractions @ state.uptake)
        by_volume, by_total = np.zeros((2, GLOBALS))
        by_volume[SIZE] = state.slopes.sum() / voxels
        by_total[[SIZE, LEVEL]] = state.slopes @ state.uptake / total, 1
        misfit = float(power) * inflation / imaging.white_share
        unevenness = _likeliest_unevenness(state, imaging)
        posterior = Posterior(state.parameters[:GLOBALS], covariance, by_volume, by_total, misfit, unevenness)
        crisp = filled(
            template.depth_mm + state.moves_mm, template.ramp_mm * (CRISP_RAMP / SOFT_RAMP), voxels
        )[0]
        crisp *= state.fractions > 0
        uptake = state.uptake * (total / float(crisp @ state.uptake))
        return replace(
            self,
            background=background,
            spill=spill,
            soft=state.fractions,
            crisp=crisp,
            uptake=uptake,
            posterior=posterior,
        )


def _likeliest_unevenness(state: State, imaging: Imaging) -> float:
    """A lesion is taken to be as uneven as its rim shows, the more so the larger that is."""
    surface = np.flatnonzero(state.slopes)
    if not surface.size:
        return _UNEVENNESS
    areas_mm2, logs = state.slopes[surface] * imaging.scene.spacing_mm.prod(), np.log(state.uptake[surface])
    patches = areas_mm2 / (np.pi * (FIELD_SPREADS * imaging.spread_mm) ** 2)
    squares = _LOCAL_SHARE * patches @ (logs - patches @ logs / patches.sum()) ** 2
    return float(np.sqrt((squares + _PRIOR_PATCHES * _UNEVENNESS**2) / (patches.sum() + _PRIOR_PATCHES)))
