"""From six fitted spheres to the scanner's resolution, if they are the phantom's."""

from dataclasses import dataclass, replace

import numpy as np

from petjoint.calibration.response import measure_response
from petjoint.calibration.ring import Ring, find_spheres, not_the_phantom
from petjoint.calibration.sphere_fit import FWHM_RANGE_MM, SphereFit, fit_sphere
from petjoint.kernels.threads import parallel_map
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.psf import Psf, Setup
from petjoint.phantoms import nema

_SEEN_ABOVE = 5.0
_MOST_SIZE_ERROR_MM = 4.0
_MOST_FILL_FACTOR = 2.0
_MOST_SD = 0.3
# What six spheres on one ring cannot show: their walls and tolerances, and the rest of the field of view.
_MODEL_SD = 0.02


@dataclass(frozen=True, eq=False)
class Resolution:
    """`fits` run from the largest sphere down; `fills` says of each "hot", "cold" or "not seen"."""

    ring: Ring
    fits: list[SphereFit]
    fills: list[str]
    psf: Psf
    fwhm_sd_mm: tuple[float, float, float]


def measure_resolution(scan: Image) -> Resolution:
    starts = find_spheres(scan)
    ring = Ring.through(starts)
    pairs = zip(starts, nema.SPHERE_DIAMETERS_MM, strict=True)
    fits = parallel_map(lambda pair: fit_sphere(scan, *pair, ring), pairs)
    fills = [
        "not seen" if fit.significance < _SEEN_ABOVE else "hot" if fit.excess > 0 else "cold" for fit in fits
    ]
    # The smallest sphere may be lost in the noise, or unfilled; its place on the ring is still known.
    if fills[-1] != "hot":
        fits[-1], fills[-1] = replace(fits[-1], centre_mm=starts[-1]), "not seen"
    ring = _checked_ring(fits, fills)

    least, most = FWHM_RANGE_MM
    usable = [
        fit
        for fit, fill in zip(fits, fills, strict=True)
        if fill == "hot" and 1.02 * least < fit.fwhm_mm.min() and fit.fwhm_mm.max() < 0.98 * most
    ]
    pooled = np.array([_pooled(usable, axis) for axis in (0, 0, 1) if len(usable) > 1])
    if len(usable) < 2 or pooled[:, 1].max() > _MOST_SD:
        raise PetjointError(
            "The spheres were found, but their edges give no width: the blur is much finer than a voxel, or "
            "lost in the noise. Reconstruct with smaller voxels, or scan for longer."
        )
    widths, sds = pooled.T
    psf = Psf(tuple(widths.round(3).tolist()), round(float(np.sqrt(np.mean(sds**2))), 4), "phantom")
    hot = [fit for fit, fill in zip(fits, fills, strict=True) if fill == "hot"]
    psf = replace(psf, response=measure_response(scan, hot, ring, psf), setup=Setup.of(scan))
    return Resolution(ring, fits, fills, psf, tuple((widths * sds).round(3).tolist()))


def _checked_ring(fits: list[SphereFit], fills: list[str]) -> Ring:
    if "not seen" in fills[:5] or "cold" in fills[2:]:
        raise not_the_phantom("the ring that fits best does not hold its spheres")
    centres = np.array([fit.centre_mm for fit in fits])
    ring = Ring.through(centres)
    if not ring.holds(centres):
        raise not_the_phantom("the hot spots are not evenly spaced on a ring of the right size")
    hot = [fit for fit, fill in zip(fits[:5], fills, strict=False) if fill == "hot"]
    excesses = np.array([fit.excess for fit in hot])
    size_error_mm = max(abs(fit.size_error_mm) for fit in hot[:2])
    fill_factor = np.exp(np.abs(np.log(excesses / np.median(excesses))).max())
    if size_error_mm > _MOST_SIZE_ERROR_MM or fill_factor > _MOST_FILL_FACTOR:
        raise not_the_phantom("the spheres on the ring have other sizes, or unequal fills")
    return ring


def _pooled(fits: list[SphereFit], axis: int) -> tuple[float, float]:
    """The weighted mean width, and the relative SD with which it predicts one more object's.

    The spheres' disagreement beyond their noise is the DerSimonian-Laird estimate.
    """
    logs = np.log([fit.fwhm_mm[axis] for fit in fits])
    weights = np.array([fit.log_fwhm_sd[axis] for fit in fits]) ** -2.0
    total, mean = weights.sum(), np.average(logs, weights=weights)
    between = max(weights @ (logs - mean) ** 2 - (len(fits) - 1), 0) / (total - weights @ weights / total)
    of_mean = (total + between * weights @ weights) / total**2
    return float(np.exp(mean)), float(np.sqrt(of_mean + between + _MODEL_SD**2))
