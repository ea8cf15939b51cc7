"""Reading the scanner's resolution from the edges of lesions."""

import math

import numpy as np

from petjoint.lesions.detection.finding import find_outlines
from petjoint.lesions.fitting.edge_response import ASPECT, RINGING, WIDTH, Belief, for_one_lesion, pooled
from petjoint.lesions.fitting.lesions import FittedLesion, Lesions
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.model.sphere import sphere_volume_ml
from petjoint.restoration.scene import Scene

# The search starts here, and goes wherever the edges lead.
_START_VOXELS = 2.2
_FREE_WIDTH_SD, _FREE_ASPECT_SD = 0.4, 0.2
_MOST_LESIONS, _MOST_ROUNDS, _SETTLED = 12, 8, 0.03
# In a lesion narrower than this many FWHM, size and blur cannot be told apart.
_LEAST_DIAMETER = 1.8
_GOOD_MISFIT = 1.6
# Even the sharpest real edge is a little soft.
_SYSTEMATIC_SD = 0.05
_LEAST_SURE_SD = 0.12
# No scanner's axes differ more. An edge that seems to has moved, or is cut by the image.
_MOST_ASPECT = 2.5
# Ringing on a narrow PSF looks much like uneven lesions on a wider one, and the fit cannot choose. So the
# search assumes none, and the more the edges look like ringing, the less sure its result is.
_NO_RINGING_ODDS, _SD_PER_RINGING = 1e-200, 0.15


def estimate_psf(scene: Scene, denoised: np.ndarray) -> Psf:
    """The PSF that the sharpest large lesions show. A scan with no such lesion is refused."""
    psf = Psf.within_limits(_START_VOXELS * np.cbrt(scene.spacing_mm.prod()))
    outlines = sorted(find_outlines(scene, denoised, psf), key=lambda outline: -_telling(outline, denoised))
    scan = sharpest_edges([], _NO_RINGING_ODDS)
    for _ in range(_MOST_ROUNDS):
        lesions = Lesions.from_outlines(scene, denoised, outlines[:_MOST_LESIONS], psf)
        lesions = lesions.refitted(scene, denoised, for_one_lesion(scan, _FREE_WIDTH_SD, _FREE_ASPECT_SD))
        resolved = resolved_lesions(lesions, scene)
        good = [each for each in resolved if each.posterior and each.posterior.misfit < _GOOD_MISFIT]
        scan = sharpest_edges(good if len(good) > 2 else resolved, _NO_RINGING_ODDS)
        growth = width_growth(scan)
        psf = Psf.within_limits(growth * psf.fwhm_mm)
        if (change := np.abs(growth - 1).max()) < _SETTLED:
            break
    relative_sd = max(math.sqrt(scan.covariance[WIDTH, WIDTH]), change)
    if relative_sd > _LEAST_SURE_SD or max(psf.fwhm_mm) > _MOST_ASPECT * min(psf.fwhm_mm):
        raise PetjointError(
            "The resolution cannot be estimated from this scan: it has no large, compact hot region with a "
            "sharp edge. Give it with --fwhm; `petjoint phantom` measures it on a NEMA phantom."
        )
    doubt = _SD_PER_RINGING * sharpest_edges(resolved, ringing_odds=1).mean[RINGING]
    x_mm, y_mm, z_mm = (round(width, 2) for width in psf.fwhm_mm)
    return Psf((x_mm, y_mm, z_mm), math.hypot(relative_sd, _SYSTEMATIC_SD, doubt), "estimated")


def resolved_lesions(lesions: Lesions, scene: Scene) -> list[FittedLesion]:
    """The compact lesions that are wide enough to show their edge."""
    least_ml = sphere_volume_ml(_LEAST_DIAMETER * lesions.psf.mean_fwhm_mm)
    compact = (lesion for lesion in lesions.members if not lesion.shape.is_traced)
    return [lesion for lesion in compact if lesion.fit.fractions.sum() * scene.voxel_ml > least_ml]


def sharpest_edges(lesions: list[FittedLesion], ringing_odds: float) -> Belief:
    """The edge response with the width left free, from the lesions that are not clearly softer than another.

    A real edge can look blurrier than the scanner is, but never sharper.
    """
    free = _FREE_WIDTH_SD, _FREE_ASPECT_SD, ringing_odds
    evidence = [each for lesion in lesions if (each := lesion.edge_evidence)]
    alone = [pooled([each], *free) for each in evidence]
    widths = np.array([belief.mean[WIDTH] for belief in alone])
    sds = np.sqrt([belief.covariance[WIDTH, WIDTH] for belief in alone])
    ceiling = np.min(widths + 2 * sds, initial=np.inf)
    return pooled(
        [each for each, least in zip(evidence, widths - 2 * sds, strict=True) if least < ceiling], *free
    )


def width_growth(scan: Belief) -> np.ndarray:
    """The factor on the FWHM along x, y and z. To first order the effects add to the blur's variance."""
    change = scan.mean[WIDTH] + scan.mean[ASPECT] * np.array([-1, -1, 2]) / 3
    return np.sqrt(np.clip(1 + 2 * change, 0.4, 2.5))


def _telling(outline: Patch, denoised: np.ndarray) -> float:
    """Hot, large regions say the most about an edge."""
    values = denoised[outline.box][outline.values]
    return float((values.mean() - 1) * values.size ** (1 / 3))
