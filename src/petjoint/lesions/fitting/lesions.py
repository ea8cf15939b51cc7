"""The lesions of a scan, refined together so that each is fitted with its neighbours' spill taken away."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.kernels.threads import parallel_map
from petjoint.lesions.fitting.edge_response import EFFECTS, RINGING, Belief, Evidence, for_one_lesion, pooled
from petjoint.lesions.fitting.fit import Fit, Observation, Posterior, evaluate, fit_lesion, white_noise_power
from petjoint.lesions.fitting.round_shape import round_shape
from petjoint.lesions.fitting.shape import Shape, Sketch
from petjoint.lesions.fitting.traced_shape import traced_shape
from petjoint.lesions.surroundings import continue_inwards, distance_from
from petjoint.model.image import Box
from petjoint.model.patch import Patch, grow_box
from petjoint.model.psf import FWHM_PER_SIGMA, Psf
from petjoint.restoration.scene import Scene

# Distances from the first outline, in FWHM: how far a lesion may grow, where the background is
# hidden by its spill, and which voxels it is fitted to.
_REACH, _HIDDEN, _FITTED, _BOX = 0.8, 1.25, 1.1, 1.6
# Voxels blur too, so those distances take the FWHM to be at least this.
LEAST_FWHM_VOX = 1.3
_POOLING_WIDTH_SD = 0.03
_MOST_POOLINGS, _SETTLED_RINGING = 3, 0.15
_TELLING_MISFIT = 2.5
# Beside a very hot lesion the background is hidden wherever the spill exceeds this share of it.
_HIDING_SPILL = 0.2
# No model matches a scan to better than this share of the lesion's contrast.
_MODEL_ERROR = 0.05


@dataclass(frozen=True, eq=False)
class Site:
    """A lesion's box, and over it the first outline, the distance from that in FWHM, and the voxels
    that no other lesion is nearer to."""

    box: Box
    outline: np.ndarray
    away: np.ndarray
    own: np.ndarray


@dataclass(frozen=True, eq=False)
class FittedLesion:
    site: Site
    shape: Shape
    background: np.ndarray
    fit: Fit
    posterior: Posterior | None = None

    @property
    def fractions(self) -> Patch:
        """The share of each voxel that is inside the lesion."""
        return self._spread(self.fit.fractions)

    @property
    def activity(self) -> Patch:
        """The lesion's own true activity in each voxel."""
        return self._spread(self.fit.fractions * np.maximum(self.fit.uptake, 0))

    @property
    def mask(self) -> Patch:
        """The voxels that are at least half inside; for a lesion that fills none so far, its fullest."""
        return self._spread(self.fit.fractions >= min(0.5, self.fit.fractions.max()))

    @property
    def edge_evidence(self) -> Evidence | None:
        """What a compact lesion says of the scan's edge response."""
        return self.posterior.evidence if self.posterior and not self.shape.is_traced else None

    def _spread(self, values: np.ndarray) -> Patch:
        in_box = np.zeros(self.site.outline.shape, values.dtype)
        in_box.ravel()[self.shape.voxels] = values
        return Patch(self.site.box, in_box)


@dataclass(frozen=True, eq=False)
class Lesions:
    """All the lesions, and the voxels where their spill hides the background."""

    members: tuple[FittedLesion, ...]
    hidden: np.ndarray
    psf: Psf
    sigma_vox: np.ndarray

    @classmethod
    def from_outlines(cls, scene: Scene, denoised: np.ndarray, outlines: list[Patch], psf: Psf) -> "Lesions":
        """First guesses, from masks that do not overlap."""
        sigma_vox = psf.sigma_vox(scene.spacing_mm)
        fwhm_vox = np.maximum(sigma_vox * FWHM_PER_SIGMA, LEAST_FWHM_VOX)
        outlined, hidden = np.zeros(scene.shape, bool), np.zeros(scene.shape, bool)
        for outline in outlines:
            outlined[outline.box] |= outline.values

        def site_of(outline: Patch) -> Site:
            box = grow_box(outline.box, np.ceil(_BOX * fwhm_vox).astype(int), scene.shape)
            mask = outline.within(box)
            away, others = distance_from(mask, 1 / fwhm_vox), outlined[box] & ~mask
            return Site(
                box, mask, away, away < (distance_from(others, 1 / fwhm_vox) if others.any() else np.inf)
            )

        def guess(site: Site) -> FittedLesion:
            background = continue_inwards(denoised[site.box], ~hidden[site.box], sigma_vox)
            reach = np.flatnonzero((site.away < _REACH) & site.own)
            excess = np.maximum(denoised[site.box] - background, 1e-6)
            sketch = Sketch(site.outline, reach, excess, background, scene.spacing_mm, sigma_vox)
            shape = round_shape(sketch) or traced_shape(sketch)
            start = np.pad(shape.start, (0, 1 + EFFECTS))
            return FittedLesion(site, shape, background, evaluate(shape, start, background, sigma_vox))

        sites = parallel_map(site_of, outlines, lambda outline: outline.values.size)
        for site in sites:
            hidden[site.box] |= site.away < _HIDDEN
        return cls(tuple(parallel_map(guess, sites, lambda site: site.away.size)), hidden, psf, sigma_vox)

    @property
    def evidence(self) -> list[Evidence]:
        """That of the lesions whose model suits them."""
        suited = (each for each in self.members if each.posterior and each.posterior.misfit < _TELLING_MISFIT)
        return [evidence for lesion in suited if (evidence := lesion.edge_evidence)]

    @cached_property
    def edge_prior(self) -> Belief:
        """The edge response that all the lesions showed in their last fits."""
        # A lesion's soft edge must not pass for skew, so the width is left free while they are pooled.
        return for_one_lesion(pooled(self.evidence, _POOLING_WIDTH_SD), self.psf.relative_sd)

    def refined(self, scene: Scene, denoised: np.ndarray) -> "Lesions":
        """Refitted until they agree on the ringing, which a first fit partly takes for hot rims."""
        lesions = self
        for _ in range(_MOST_POOLINGS):
            before, lesions = lesions.edge_prior, lesions.refitted(scene, denoised, lesions.edge_prior)
            if abs(lesions.edge_prior.mean[RINGING] - before.mean[RINGING]) < _SETTLED_RINGING:
                break
        return lesions

    def refitted(self, scene: Scene, denoised: np.ndarray, prior: Belief) -> "Lesions":
        """Each lesion fitted to the measured voxels, starting from where it is."""
        spill = self.spill()
        hidden = self.hidden.copy()
        for box in (lesion.site.box for lesion in self.members):
            hidden[box] |= spill[box] > _HIDING_SPILL * np.maximum(denoised[box] - spill[box], 1)
        redundancy = 1.0
        if scene.noise:
            redundancy = scene.noise.variance_after_blur(self.sigma_vox) / white_noise_power(self.sigma_vox)

        def refit(lesion: FittedLesion) -> FittedLesion:
            site, box = lesion.site, lesion.site.box
            background = continue_inwards(denoised[box] - spill[box], ~hidden[box], self.sigma_vox)
            rim = max(float(np.quantile(lesion.fit.spill[site.outline], 0.8)), 0.1)
            variance = np.full(background.shape, (_MODEL_ERROR * rim) ** 2, np.float32)
            if scene.noise:
                # One variance for hot and cold voxels alike: the cold tails are where the PSF is least known.
                at_edge = float(background[site.outline].mean()) + rim / 2
                variance += scene.noise.transform.variance(at_edge) * scene.noise.local_sd[box] ** 2
            weights = ((site.away < _FITTED) & site.own) / np.sqrt(variance)
            alone = scene.measured[box] - spill[box] + lesion.fit.spill
            seen = Observation(alone, background, weights, redundancy, self.sigma_vox)
            spreads = lesion.posterior.spreads if lesion.posterior else lesion.shape.spreads
            fit, posterior = fit_lesion(lesion.shape, seen, prior, lesion.fit.parameters, spreads)
            return FittedLesion(site, lesion.shape, background, fit, posterior)

        # A spot that its neighbours' spill explains is no lesion.
        fitted = parallel_map(
            refit, self.members, lambda lesion: lesion.background.size * lesion.shape.spreads.size
        )
        members = tuple(each for each in fitted if each.fit.fractions @ each.fit.contrast > 0)
        return replace(self, members=members, hidden=hidden)

    def spill(self) -> np.ndarray:
        """What the lesions add to the measured image."""
        total = np.zeros(self.hidden.shape, np.float32)
        for lesion in self.members:
            total[lesion.site.box] += lesion.fit.spill
        return total

    def mask(self) -> np.ndarray:
        total = np.zeros(self.hidden.shape, bool)
        for lesion in self.members:
            total[lesion.site.box] |= lesion.mask.values
        return total
