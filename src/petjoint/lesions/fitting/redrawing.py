"""Denoising inside the lesions, by their fits.

A lesion has few voxels alike, so averaging leaves much of its noise and flattens its peak. Its fit, blurred
as the scanner blurs, is a far cleaner picture of it, and what the fit leaves unexplained is only smoothed.
"""

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import parallel_map
from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.restoration.scene import Scene

# The fit takes over where its lesion adds more than this share of the background.
_TELLING_SPILL = 0.25
# In FWHM from the first outline: by here the fit has faded out.
_REACH = 1.0
# In PSF widths.
_RESIDUAL_BLUR = 1.15


def with_lesion_detail(scene: Scene, denoised: np.ndarray, lesions: Lesions) -> np.ndarray:
    """The denoised image with its lesions redrawn. One that was never denoised stays as it is."""
    if denoised is scene.measured:
        return denoised
    spill, detailed = lesions.spill(), denoised.copy()

    def change(lesion: FittedLesion) -> np.ndarray:
        site, box = lesion.site, lesion.site.box
        model = lesion.background + spill[box]
        redrawn = model + blur(scene.measured[box] - model, _RESIDUAL_BLUR * lesions.sigma_vox)
        added = np.maximum(lesion.spill, 0)
        share = added / (added + _TELLING_SPILL * np.maximum(lesion.background, 0.01 * lesion.mean))
        share *= site.own * np.clip(2 - 2 * site.away / _REACH, 0, 1)
        return share * (np.maximum(redrawn, np.minimum(denoised[box], 0)) - denoised[box])

    for lesion, changed in zip(lesions.members, parallel_map(change, lesions.members), strict=True):
        detailed[lesion.site.box] += changed
    return detailed
