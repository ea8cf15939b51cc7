"""Which fits are good enough to stand for their lesions in the denoised and corrected images."""

from dataclasses import replace
from itertools import compress

import numpy as np

from petjoint.kernels.blur import blurred
from petjoint.kernels.threads import map_by_size
from petjoint.lesions.fitting.lesions import FittedLesion, Lesions
from petjoint.lesions.fitting.site import HIDDEN
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.restoration.scene import Scene

# The power of what a fit may leave at the scale of the PSF, over that of the noise, and what chance adds
# to that in one element of resolution.
_MOST_LEFT, _CHANCE = 1.5, 3.0
# In multiples of soft tissue. Anything much hotter would ring if it were sharpened without its fit.
_RINGING_UPTAKE = 15.0


def well_pictured(scene: Scene, lesions: Lesions) -> Lesions:
    """The lesions but for those that have more detail in or around them than their fits, as a cortex has."""
    noise = scene.noise
    if noise is None:
        return lesions
    spill = lesions.spill()
    of_noise = noise.variance_after_blur(lesions.sigma_vox / 2)
    resolution_vox = np.maximum(FWHM_PER_SIGMA * lesions.sigma_vox, 1).prod()

    def is_well_pictured(lesion: FittedLesion) -> bool:
        box, near = lesion.box, lesion.site.own & (lesion.site.away < HIDDEN)
        model = lesion.background + spill[box]
        residual = blurred(scene.measured[box] - model, lesions.sigma_vox, 0.5)[near]
        variance = noise.transform.variance(model[near]) * noise.local_sd[box][near] ** 2
        allowed = _MOST_LEFT + _CHANCE * np.sqrt(resolution_vox / residual.size)
        allowed *= 1 + (lesion.mean / scene.soft_tissue / _RINGING_UPTAKE) ** 2
        return bool(residual @ residual <= allowed * of_noise * variance.sum())

    verdicts = map_by_size(is_well_pictured, lesions.members, lambda each: each.spill.size)
    return replace(lesions, members=tuple(compress(lesions.members, verdicts)))
