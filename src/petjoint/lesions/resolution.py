"""Which PSF a run uses, and what to tell the user about it."""

from dataclasses import replace

import numpy as np

from petjoint.lesions.fitting.lesions import Lesions
from petjoint.lesions.resolution_estimate import estimate_psf, width_strain
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# Factors on the given FWHM.
_CLEARLY_SHARPER, _CLEARLY_BLURRIER = 0.76, 1.17
_LEAST_WITNESSES = 2


def settle_psf(given: Psf | None, sd_percent: float | None, scene: Scene, denoised: np.ndarray) -> Psf:
    """The given PSF or else an estimate, with the user's own uncertainty if there is one."""
    psf = given or estimate_psf(scene, denoised)
    return psf if sd_percent is None else replace(psf, relative_sd=sd_percent / 100)


def remarks_on_psf(scene: Scene, lesions: Lesions) -> tuple[str, ...]:
    """How an estimate came about, or that the lesions' edges clearly disagree with a given FWHM."""
    psf = lesions.psf
    if psf.origin == "estimated":
        return (
            f"No FWHM was given. The lesions' edges show {psf.fwhm_mm[0]:.1f} mm within slices and "
            f"{psf.fwhm_mm[2]:.1f} mm along the axis, give or take {psf.relative_sd:.0%}; the intervals "
            "allow for that. A value measured on a phantom is surer.",
        )
    strains = [width_strain(lesion) for lesion in lesions.telling(scene).members]
    if len(strains) < _LEAST_WITNESSES:
        return ()
    # A thin rim looks sharp and a fading edge soft, so most lesions must agree.
    if np.median(strains) < np.log(_CLEARLY_SHARPER):
        looks, reads = "sharper", "high"
    elif np.median(strains) > np.log(_CLEARLY_BLURRIER):
        looks, reads = "blurrier", "low"
    else:
        return ()
    return (
        f"The lesions' edges are clearly {looks} than a FWHM of {psf.mean_fwhm_mm:.1f} mm implies. "
        f"If the FWHM is wrong, corrected uptake is too {reads}. Check it, or leave it out to have it "
        "estimated.",
    )
