"""Fitting a blurred sphere to a scan in the working layout. Positions are in mm from the first voxel."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from petjoint.calibration.ring import Ring, not_the_phantom
from petjoint.kernels.blur import blur, convolve
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_between, box_shape, box_start, grow_box
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.phantoms import nema
from petjoint.phantoms.painting import Canvas
from petjoint.phantoms.solids import Ellipsoid
from petjoint.phantoms.subject import Grid

_MARGIN_MM = 10.0
_LUNG_CLEARANCE_MM = 9.0
_MOST_MOVE_MM = 8.0
FWHM_RANGE_MM = (1.0, 20.0)
_START_FWHM_MM = 6.0
_STEP = 0.02


@dataclass(frozen=True, eq=False)
class SphereFit:
    """Widths are transaxial, then axial. `excess` is the uptake above the background.

    `significance` is the excess over its noise, and `size_error_mm` what the diameter would gain if free.
    """

    diameter_mm: float
    centre_mm: np.ndarray
    fwhm_mm: np.ndarray
    log_fwhm_sd: np.ndarray
    excess: float
    background: float
    significance: float
    size_error_mm: float


def ball(scan: Image, centre_mm: np.ndarray, radius_mm: float) -> Patch:
    """The voxels whose centres lie within a sphere, or at least the nearest one."""
    nearest = np.clip(np.round(centre_mm / scan.spacing_mm), 0, np.array(scan.data.shape) - 1)
    reach = np.ceil(radius_mm / scan.spacing_mm).astype(int)
    box = grow_box(box_between(nearest, nearest + 1), reach, scan.data.shape)
    distances = np.linalg.norm(np.moveaxis(np.mgrid[box], 0, -1) * scan.spacing_mm - centre_mm, axis=-1)
    return Patch(box, distances <= max(radius_mm, distances.min()))


def fitted_voxels(scan: Image, centre_mm: np.ndarray, diameter_mm: float, ring: Ring) -> Patch:
    """A sphere and the background around it, clear of the lung insert."""
    near = ball(scan, centre_mm, diameter_mm / 2 + _MARGIN_MM)
    positions = np.moveaxis(np.mgrid[near.box], 0, -1) * scan.spacing_mm
    used = near.values & (ring.distance_from_axis_mm(positions) > nema.LUNG_RADIUS_MM + _LUNG_CLEARANCE_MM)
    if not used.any():
        raise not_the_phantom("a hot spot lies where its lung insert should be")
    return Patch(near.box, used)


def fit_sphere(scan: Image, start_mm: np.ndarray, diameter_mm: float, ring: Ring) -> SphereFit:
    """Least squares for the centre, both widths, the uptake and the local background."""
    spacing = scan.spacing_mm
    near = fitted_voxels(scan, start_mm, diameter_mm, ring)
    used = near.values
    values = scan.data[near.box][used].astype(float)
    scale = float(np.abs(values).mean()) or 1.0
    values /= scale
    middle_mm = (box_start(near.box) + (np.array(used.shape) - 1) / 2) * spacing
    canvas = Canvas(Grid(box_shape(near.box), spacing.tolist()), np.eye(3), start_mm - middle_mm)

    @lru_cache(maxsize=8)
    def sharp(x: float, y: float, z: float, growth_mm: float) -> np.ndarray:
        return canvas.shares(Ellipsoid((x, y, z), (diameter_mm + growth_mm) / 2))

    def blurred(shape: np.ndarray, growth_mm: float = 0.0) -> np.ndarray:
        """`shape` is the centre's move and the logarithms of the two widths."""
        sigma_vox = np.exp(shape[[3, 3, 4]]) / FWHM_PER_SIGMA / spacing
        return blur(sharp(*shape[:3].tolist(), growth_mm), sigma_vox)[used].astype(float)

    def misfit(guess: np.ndarray) -> np.ndarray:
        return guess[5] * blurred(guess[:5]) + guess[6] - values

    def slopes(guess: np.ndarray) -> np.ndarray:
        sphere = blurred(guess[:5])
        by_shape = [guess[5] * (blurred(guess[:5] + step) - sphere) / _STEP for step in _STEP * np.eye(5)]
        return np.column_stack([*by_shape, sphere, np.ones_like(sphere)])

    shape = np.array([0, 0, 0, *np.log([_START_FWHM_MM] * 2)])
    levels = np.linalg.lstsq(np.column_stack([blurred(shape), np.ones_like(values)]), values)[0]
    least, most = np.log(FWHM_RANGE_MM)
    low, high = [-_MOST_MOVE_MM] * 3 + [least] * 2, [_MOST_MOVE_MM] * 3 + [most] * 2
    bounds = (low + [-np.inf] * 2, high + [np.inf] * 2)
    fit = least_squares(misfit, [*shape, *levels], slopes, bounds, ftol=1e-5, xtol=1e-4, max_nfev=25)

    by_size = fit.x[5] * (blurred(fit.x[:5], 0.2) - blurred(fit.x[:5])) / 0.2
    noise = _Noise.of(fit.fun, fit.fun + values, used)
    return SphereFit(
        diameter_mm=diameter_mm,
        centre_mm=start_mm + fit.x[:3],
        fwhm_mm=np.exp(fit.x[3:5]),
        log_fwhm_sd=noise.parameter_sd(fit.jac)[3:5],
        excess=float(fit.x[5]) * scale,
        background=float(fit.x[6]) * scale,
        significance=float(abs(fit.x[5]) / noise.parameter_sd(fit.jac[:, 5:])[0]),
        size_error_mm=float(np.linalg.lstsq(np.column_stack([by_size, fit.jac]), -fit.fun)[0][0]),
    )


@dataclass(frozen=True, eq=False)
class _Noise:
    """What a fit leaves over, as noise whose variance follows the mean and whose neighbours correlate."""

    used: np.ndarray
    sd: np.ndarray
    correlations: list[np.ndarray]

    @classmethod
    def of(cls, residuals: np.ndarray, model: np.ndarray, used: np.ndarray) -> "_Noise":
        variance = np.maximum(model, 0.2)
        even = np.zeros(used.shape)
        even[used] = residuals / np.sqrt(variance)
        power = np.sum(even**2) + 1e-12
        lags = np.arange(9)
        correlations = [
            np.clip(np.sum(even * np.roll(even, 1, axis)) / power, 1e-3, 0.95) ** lags**2 for axis in range(3)
        ]
        return cls(used, np.sqrt(variance * power / residuals.size), correlations)

    def parameter_sd(self, slopes: np.ndarray) -> np.ndarray:
        influence = np.zeros((slopes.shape[1], *self.used.shape))
        influence[:, self.used] = np.linalg.pinv(slopes) * self.sd
        variances = np.sum(influence * convolve(influence, self.correlations), axis=(1, 2, 3))
        return np.sqrt(np.maximum(variances, 1e-12))
