"""Reading the scanner's resolution from the edges of lesions."""

import math
from dataclasses import replace

import numpy as np

from petjoint.kernels.lesion_model import RINGING, TRANSAXIAL
from petjoint.lesions.detection.finding import find_outlines
from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.lesions.fitting.response import WIDENING, Expectation
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# The search starts here, and goes wherever the edges lead.
_START_VOXELS = 2.2
_FREE_WIDTH_SD, _FREE_ASPECT_SD = 0.4, 0.2
_MOST_LESIONS, _MOST_ROUNDS, _SETTLED = 12, 6, 0.04
# Even the sharpest real edge is a little soft, and each lesion's in its own way.
_SYSTEMATIC_SD, _LESION_SD = 0.06, 0.05
_LEAST_SURE_SD = 0.15
# No scanner's axes differ more. An edge that seems to has moved, or is cut by the image.
_MOST_ASPECT = 2.5
# From the response's parameters to the logs of the best Gaussian's transaxial and axial widths.
_TO_WIDTHS = np.array([[1, 0, WIDENING], [0, 1, WIDENING]])
_TO_MEAN_WIDTH = np.array([2, 1]) / 3 @ _TO_WIDTHS


def estimate_psf(scene: Scene, denoised: np.ndarray) -> Psf:
    """The PSF that the sharpest large lesions show. A scan with no such lesion is refused."""
    psf = Psf.within_limits(_START_VOXELS * np.cbrt(scene.spacing_mm.prod()))
    outlines = sorted(find_outlines(scene, denoised, psf), key=lambda outline: -_telling(outline, denoised))
    for _ in range(_MOST_ROUNDS):
        growth, sd = sharpest_edges(
            scene, denoised, Lesions.from_outlines(scene, denoised, outlines[:_MOST_LESIONS], psf)
        )
        psf = Psf.within_limits(growth * psf.fwhm_mm)
        if (change := np.abs(growth - 1).max()) < _SETTLED:
            break
    relative_sd = max(sd, change)
    if relative_sd > _LEAST_SURE_SD or max(psf.fwhm_mm) > _MOST_ASPECT * min(psf.fwhm_mm):
        raise PetjointError(
            "The resolution cannot be estimated from this scan: it has no large, compact hot region with a "
            "sharp edge. Give it with --fwhm; `petjoint phantom` measures it on a NEMA phantom."
        )
    x_mm, y_mm, z_mm = (round(width, 2) for width in psf.fwhm_mm)
    return Psf((x_mm, y_mm, z_mm), math.hypot(relative_sd, _SYSTEMATIC_SD), "estimated")


def sharpest_edges(scene: Scene, denoised: np.ndarray, lesions: Lesions) -> tuple[np.ndarray, float]:
    """The factor on the FWHM along x, y and z that the lesions' edges ask for, and its relative SD.

    A real edge can look blurrier than the scanner is, but never sharper, so the lesions that are clearly
    softer than another are left out.
    """
    free = Expectation(
        replace(lesions.psf, relative_sd=_FREE_WIDTH_SD, response=None), aspect_sd=_FREE_ASPECT_SD
    )
    fitted = lesions.telling(scene).expecting(free).fitted(scene, denoised).members
    if not fitted:
        return np.ones(3), _FREE_WIDTH_SD
    responses, sds = map(np.array, zip(*map(_response, fitted), strict=True))
    widths = responses @ _TO_MEAN_WIDTH
    weights = (widths - 2 * sds < np.min(widths + 2 * sds)) / sds**2
    growth = np.exp(_TO_WIDTHS @ np.average(responses, axis=0, weights=weights))
    return growth[[0, 0, 1]], float(weights.sum() ** -0.5)


def width_strain(lesion: FittedLesion) -> float:
    """The log of the factor on the FWHM that a fit would have taken without its prior."""
    response, sd = _response(lesion)
    prior = _TO_MEAN_WIDTH @ lesion.belief.covariance @ _TO_MEAN_WIDTH
    learnt = max(1 - (sd**2 - _LESION_SD**2) / prior, 0.3)
    return float(_TO_MEAN_WIDTH @ (response - lesion.belief.mean) / learnt)


def _response(lesion: FittedLesion) -> tuple[np.ndarray, float]:
    """Its fitted parameters, and the standard deviation of the mean width's log."""
    assert lesion.posterior is not None
    part = slice(TRANSAXIAL, RINGING + 1)
    variance = _TO_MEAN_WIDTH @ lesion.posterior.covariance[part, part] @ _TO_MEAN_WIDTH
    return lesion.posterior.parameters[part], math.sqrt(variance + _LESION_SD**2)


def _telling(outline: Patch, denoised: np.ndarray) -> float:
    """Hot, large regions say the most about an edge."""
    values = denoised[outline.box][outline.values]
    return float(values.mean() * values.size ** (1 / 3))
