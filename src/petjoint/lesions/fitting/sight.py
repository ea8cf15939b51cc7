"""How the scan shows one lesion: against what background, through which optics, and with what noise."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from petjoint.kernels.blur import blurred, gaussian_taps
from petjoint.kernels.compiling import kernel
from petjoint.kernels.lesion_model import Optics
from petjoint.kernels.picking import picked, ranked
from petjoint.lesions.fitting.response import Belief, optics_of
from petjoint.lesions.fitting.site import Site
from petjoint.lesions.fitting.template import Scales
from petjoint.lesions.surroundings import continue_inwards
from petjoint.model.psf import with_voxel_width
from petjoint.restoration.scene import Scene

# No model matches a scan to better than this share of the lesion's contrast, at the scale of the PSF.
_MODEL_ERROR = 0.02
# The cold tails are where the response is least known, so they count for less, though they are less noisy.
_TAIL_POWER, _FAINTEST_TAIL = np.float32(0.15), 0.2


@dataclass(frozen=True, eq=False)
class Imaging:
    """The resolution and the noise, as every fit in a scene needs them."""

    scene: Scene
    sigma_vox: np.ndarray
    _scales: dict[bytes, Scales] = field(default_factory=dict)

    @cached_property
    def spread_mm(self) -> float:
        """The standard deviation of a sharp edge's blur, averaged over the axes."""
        return float(np.cbrt(np.prod(with_voxel_width(self.sigma_vox) * self.scene.spacing_mm)))

    @cached_property
    def white_share(self) -> float:
        """The variance of white unit noise after the blur."""
        return float(np.prod([gaussian_taps(float(sigma))[0] for sigma in np.sqrt(2) * self.sigma_vox]))

    @cached_property
    def noise_share(self) -> float:
        """The same for the scan's own noise."""
        return self.scene.noise.variance_after_blur(self.sigma_vox) if self.scene.noise else 0.0

    def scales(self, site: Site) -> Scales:
        """Small lesions are many, and their boxes alike."""
        if (key := site.layout.tobytes()) not in self._scales:
            self._scales[key] = Scales.of(site, self.scene.spacing_mm, self.spread_mm, self.sigma_vox)
        return self._scales[key]

    def variance(self, site: Site, uptake: float, contrast: float) -> float:
        """That of the white noise which is as harmful to a fit as the scan's noise and the model's errors."""
        variance = (_MODEL_ERROR * contrast) ** 2
        if noise := self.scene.noise:
            local_sds = noise.local_sd[site.box][site.outline]
            local = local_sds @ local_sds / local_sds.size
            variance += float(self.noise_share * noise.transform.variance(max(uptake, 0)) * local)
        return variance / self.white_share


@dataclass(frozen=True, eq=False)
class Sight:
    """What stays the same in every round of a lesion's fit.

    Attributes
    ----------
    background, beneath
        The measured image as it would be without the lesion, over its box and as a mean in its outline.
    contrast
        By how much its brighter voxels exceed that.
    weights, edge_weight
        1 / the standard deviation of each voxel, in a flat image, and of one on the lesion's edge.
    """

    imaging: Imaging
    background: np.ndarray
    beneath: float
    contrast: float
    weights: np.ndarray
    edge_weight: float
    optics: Optics

    @classmethod
    def of(
        cls, site: Site, imaging: Imaging, belief: Belief, denoised: np.ndarray, hidden: np.ndarray
    ) -> "Sight":
        """`denoised` and `hidden`, where spill hides the background, are over the scene."""
        scene, seen = imaging.scene, denoised[site.box].copy()
        known = scene.known[site.box]
        background = continue_inwards(seen, known & ~hidden[site.box], imaging.sigma_vox)
        beneath, contrast, weights = _against(seen, background, site.outline, site.room & known)
        weight = imaging.variance(site, beneath + contrast / 2, contrast) ** -0.5
        added_vox = belief.added_variance_mm2 / scene.spacing_mm**2
        optics = optics_of(imaging.sigma_vox, site.layout, background, contrast, added_vox)
        return cls(imaging, background, beneath, contrast, weights * weight, weight, optics)

    def misfit(self, residual: np.ndarray, spill: np.ndarray) -> float:
        """A weighted residual's power on the lesion, at the scale of the PSF, over what is expected."""
        residual, imaging = residual.reshape(self.background.shape), self.imaging
        return _power_on(residual, spill, self.weights, imaging.sigma_vox) / imaging.white_share


@kernel
def _against(
    seen: np.ndarray, background: np.ndarray, outline: np.ndarray, counts: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The mean background and the contrast in the outline, and each voxel's weight over the edge's."""
    under, weights = picked(background, outline), np.zeros(seen.size, np.float32)
    beneath = abs(under.sum()) / under.size
    contrast = max(ranked(picked(seen, outline) - under, 0.8), 0.01 * beneath, 1e-9)
    for i in range(seen.size):
        if counts.flat[i]:
            weights[i] = (
                np.float32(max(seen.flat[i] / (beneath + contrast / 2), _FAINTEST_TAIL)) ** _TAIL_POWER
            )
    return beneath, contrast, weights


@kernel
def _power_on(residual: np.ndarray, spill: np.ndarray, weights: np.ndarray, sigma_vox: np.ndarray) -> float:
    power = total = 0.0
    for i, smooth in enumerate(blurred(residual, sigma_vox, 1.0).ravel()):
        on_lesion = abs(spill[i]) * (weights[i] > 0) + 1e-20
        power += smooth * smooth * on_lesion
        total += on_lesion
    return power / total
