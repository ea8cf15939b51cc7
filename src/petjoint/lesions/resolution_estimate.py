"""Reading the scanner's resolution from the edges of lesions."""

import math
from dataclasses import replace

import numpy as np

from petjoint.kernels.lesion_model import RINGING, TRANSAXIAL
from petjoint.lesions.detection.finding import find_outlines
from petjoint.lesions.detection.mild_organs import without_organs
from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.lesions.fitting.response import WIDENING, Expectation
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene

# The search starts here, and goes wherever the edges lead.
_START_VOXELS = 2.2
_FREE_WIDTH_SD, _FREE_ASPECT_SD, _FREE_RINGING_SD = 0.4, 0.2, 0.6
_MOST_LESIONS, _MOST_ROUNDS, _SETTLED = 12, 6, 0.04
# No real edge is a perfect step, and each lesion's departs from one in its own way.
_SYSTEMATIC_SD, _LESION_SD, _SD_PER_UNEVENNESS = 0.07, 0.05, 1.5
_LEAST_SURE_SD = 0.15
# A free width also takes up detail that the smooth model lacks, and comes out too narrow by this factor.
_OVERSHARPNESS = 1.08
# No scanner's axes differ more. An edge that seems to has moved, or is cut by the image.
_MOST_ASPECT = 2.5
# From the response's parameters to the logs of the best Gaussian's transaxial and axial widths.
_TO_WIDTHS = np.array([[1, 0, WIDENING], [0, 1, WIDENING]])
_TO_MEAN_WIDTH = np.array([2, 1]) / 3 @ _TO_WIDTHS


def estimate_psf(scene: Scene, denoised: np.ndarray) -> Psf:
    """The PSF that large, even lesions show. A scan with no such lesion is refused."""
    psf = Psf.within_limits(_START_VOXELS * np.cbrt(scene.spacing_mm.prod()))
    found = without_organs(find_outlines(scene, denoised, psf), denoised)[0]
    outlines = sorted(found, key=lambda outline: -_telling(outline, denoised))
    for _ in range(_MOST_ROUNDS):
        growth, sd = _shown_by_edges(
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
    widths_mm = np.round(_OVERSHARPNESS * np.array(psf.fwhm_mm), 2)
    return replace(
        Psf.within_limits(widths_mm), relative_sd=math.hypot(relative_sd, _SYSTEMATIC_SD), origin="estimated"
    )


def _shown_by_edges(scene: Scene, denoised: np.ndarray, lesions: Lesions) -> tuple[np.ndarray, float]:
    """The factor on the FWHM along x, y and z that the lesions' edges ask for, and its relative SD.

    A fading edge looks too soft and a thin rim too sharp, so this is a median in which even ones count most.
    """
    free = Expectation(
        replace(lesions.psf, relative_sd=_FREE_WIDTH_SD, response=None),
        ringing_sd=_FREE_RINGING_SD,
        aspect_sd=_FREE_ASPECT_SD,
    )
    fitted = lesions.telling(scene).expecting(free).fitted(scene, denoised).members
    if not fitted:
        return np.ones(3), _FREE_WIDTH_SD
    responses, sds = map(np.array, zip(*map(_response, fitted), strict=True))
    unevenness = np.array([each.posterior.unevenness for each in fitted if each.posterior])
    widths, weights = responses @ _TO_MEAN_WIDTH, 1 / (sds**2 + (_SD_PER_UNEVENNESS * unevenness) ** 2)
    aspect = np.average(responses @ _TO_WIDTHS.T - widths[:, None], axis=0, weights=weights)
    growth = np.exp(np.quantile(widths, 0.5, weights=weights, method="inverted_cdf") + aspect)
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
