"""Denoising inside the lesions, by their fits.

A lesion has few voxels alike, so averaging leaves much of its noise and flattens its peak. Its fit, blurred
as the scanner blurs, is a far cleaner picture of it, and what the fit leaves unexplained is only smoothed.
"""

import numpy as np

from petjoint.kernels.blur import blurred
from petjoint.kernels.compiling import kernel
from petjoint.kernels.threads import map_by_size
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
        redrawn = lesion.background + spill[box]
        redrawn += blurred(scene.measured[box] - redrawn, lesions.sigma_vox, _RESIDUAL_BLUR)
        return _change(
            denoised[box].copy(), redrawn, lesion.spill, lesion.background, lesion.mean, site.own, site.away
        )

    changes = map_by_size(change, lesions.members, lambda each: each.spill.size)
    for lesion, changed in zip(lesions.members, changes, strict=True):
        detailed[lesion.box] += changed
    return detailed


@kernel
def _change(
    denoised: np.ndarray,
    redrawn: np.ndarray,
    spill: np.ndarray,
    background: np.ndarray,
    mean: float,
    own: np.ndarray,
    away: np.ndarray,
) -> np.ndarray:
    change = np.empty_like(denoised)
    for i, value in enumerate(denoised.ravel()):
        added = max(spill.flat[i], 0)
        share = added / (added + _TELLING_SPILL * max(background.flat[i], 0.01 * mean))
        share *= own.flat[i] * min(max(2 - 2 * away.flat[i] / _REACH, 0), 1)
        change.flat[i] = share * (max(redrawn.flat[i], min(value, 0)) - value)
    return change
