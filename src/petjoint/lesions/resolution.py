"""Which PSF a run uses, and what to tell the user about it."""

from dataclasses import replace

import numpy as np

from petjoint.lesions.fitting.edge_response import EFFECTS, RINGING, WIDTH
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.lesions.resolution_estimate import estimate_psf, resolved_lesions, sharpest_edges, width_growth
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# Factors on the given FWHM, two standard deviations clear.
_CLEARLY_SHARPER, _CLEARLY_BLURRIER = 0.85, 1.17
_IMPOSSIBLE_RINGING = -0.35
_RINGING_ODDS = 0.01


def settle_psf(given: Psf | None, sd_percent: float | None, scene: Scene, denoised: np.ndarray) -> Psf:
    """The given PSF or else an estimate, with the user's own uncertainty if there is one."""
    psf = given or estimate_psf(scene, denoised)
    return psf if sd_percent is None else replace(psf, relative_sd=sd_percent / 100)


def remarks_on_psf(scene: Scene, lesions: Lesions) -> tuple[str, ...]:
    """How an estimate came about, or that the lesions' edges clearly disagree with a given FWHM."""
    psf = lesions.psf
    if psf.origin == "estimated":
        return (
            f"No FWHM was given. The scan's sharpest edges show {psf.fwhm_mm[0]:.1f} mm within slices and "
            f"{psf.fwhm_mm[2]:.1f} mm along the axis, give or take {psf.relative_sd:.0%}; the intervals "
            "allow for that. A value measured on a phantom is surer.",
        )
    resolved = resolved_lesions(lesions, scene)
    scan = sharpest_edges(resolved, _RINGING_ODDS)
    growth, margin = np.cbrt(width_growth(scan).prod()), 2 * np.sqrt(scan.covariance[WIDTH, WIDTH])
    # Far too wide a PSF is no longer a small change of width: the fits then sharpen it by negative ringing.
    ringing = [lesion.fit.parameters[RINGING - EFFECTS] for lesion in resolved]
    if growth + margin < _CLEARLY_SHARPER or (ringing and np.median(ringing) < _IMPOSSIBLE_RINGING):
        looks, reads = "sharper", "high"
    elif growth - margin > _CLEARLY_BLURRIER:
        looks, reads = "blurrier", "low"
    else:
        return ()
    return (
        f"The sharpest lesions' edges are clearly {looks} than a FWHM of {psf.mean_fwhm_mm:.1f} mm implies. "
        f"If the FWHM is wrong, corrected uptake is too {reads}. Check it, or leave it out to have it "
        "estimated.",
    )
