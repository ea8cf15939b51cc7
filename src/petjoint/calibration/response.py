"""The scanner's whole response, from fitting the lesion model to spheres of known size and one fill."""

import numpy as np
from scipy.optimize import least_squares

from petjoint.calibration.ring import Ring
from petjoint.calibration.sphere_fit import SphereFit, fitted_voxels
from petjoint.kernels.lesion_model import (
    AXIAL,
    GLOBALS,
    LEVEL,
    OFFSET,
    RINGING,
    TRANSAXIAL,
    Template,
    forward,
    jacobian_times,
)
from petjoint.kernels.surface import filled, steepness
from petjoint.lesions.fitting.response import USUAL_RINGING, optics_of
from petjoint.lesions.fitting.template import SOFT_RAMP, basis_of
from petjoint.model.image import Image
from petjoint.model.psf import Psf, Response
from petjoint.model.sphere import sphere_volume_ml
from petjoint.phantoms import nema

_SHARED = [LEVEL, TRANSAXIAL, AXIAL, RINGING]
_BOUNDS = ([-1, -1, -1, -0.5], [1, 0.5, 0.5, 3])


class _SphereModel:
    """One sphere as the lesion model sees it, in multiples of `uptake`."""

    def __init__(self, scan: Image, fit: SphereFit, ring: Ring, psf: Psf, uptake: float) -> None:
        spacing_mm, used = scan.spacing_mm, fitted_voxels(scan, fit.centre_mm, fit.diameter_mm, ring)
        positions_mm = np.moveaxis(np.mgrid[used.box], 0, -1) * spacing_mm
        from_centre_mm = np.linalg.norm(positions_mm - fit.centre_mm, axis=-1)
        depth_mm, shape = (fit.diameter_mm / 2 - from_centre_mm).astype(np.float32), from_centre_mm.shape
        ramp_mm = SOFT_RAMP * steepness(-((depth_mm - fit.diameter_mm / 2) ** 2), spacing_mm)[1]
        volume_vox = float(1000 * sphere_volume_ml(fit.diameter_mm) / spacing_mm.prod())
        depth_mm = depth_mm.ravel()
        depth_mm += filled(depth_mm, ramp_mm, volume_vox)[1]
        none, background = np.zeros_like(depth_mm), np.full_like(depth_mm, max(fit.background, 0) / uptake)
        # Every sphere counts alike, though the small ones, where the response matters most, have less edge.
        self._weight = 1 / fit.diameter_mm
        seen = np.quantile(scan.data[used.box].ravel()[depth_mm >= min(depth_mm.max(), 0)], 0.8)
        self.contrast = float(seen / max(fit.background, 0.01 * uptake))
        basis = basis_of(shape, np.full(3, np.inf))
        self._template = Template(depth_mm, ramp_mm, none, none, np.float32(0), background, basis)
        layout = np.array([(length, 0, length) for length in shape])
        self._optics = optics_of(
            psf.sigma_vox(spacing_mm), layout, background.reshape(shape), 1 - background[0], np.zeros(3)
        )
        self._used, self._excess = used.values.ravel(), scan.data[used.box].ravel() / uptake - background

    def residual_and_slopes(self, shared: np.ndarray) -> np.ndarray:
        """A row of each, less what the sphere's own offset of the background explains."""
        parameters, steps = np.zeros(GLOBALS + 2, np.float32), np.eye(GLOBALS + 2, dtype=np.float32)
        parameters[_SHARED] = shared
        state = forward(self._template, self._optics, parameters)
        slopes = [
            jacobian_times(self._template, self._optics, state, steps[index]) for index in (*_SHARED, OFFSET)
        ]
        *rows, offset = np.array([state.spill - self._excess, *slopes], float)[:, self._used]
        return self._weight * (rows - np.outer(np.dot(rows, offset) / (offset @ offset), offset))


def measure_response(scan: Image, fits: list[SphereFit], ring: Ring, psf: Psf) -> Response:
    """`fits` are those of the hot spheres, from the largest down."""
    uptake = fits[0].excess + fits[0].background
    spheres = [_SphereModel(scan, fit, ring, psf, uptake) for fit in fits]

    def rows(shared: np.ndarray) -> np.ndarray:
        return np.hstack([sphere.residual_and_slopes(shared) for sphere in spheres])

    best = least_squares(
        lambda at: rows(at)[0],
        [0, 0, 0, USUAL_RINGING],
        lambda at: rows(at)[1:].T,
        _BOUNDS,
        ftol=1e-5,
        max_nfev=20,
    ).x
    counts, off_centre_mm = np.array(scan.data.shape[:2]), 0.0
    if counts[0] == counts[1]:
        off_centre_mm = float(np.linalg.norm(ring.centre_mm[:2] - (counts - 1) / 2 * scan.spacing_mm[:2]))
    contrast = float(np.mean([sphere.contrast for sphere in spheres]))
    transaxial, axial = np.exp(best[1:3]).round(4).tolist()
    radius_mm = float(np.hypot(nema.RING_RADIUS_MM, off_centre_mm))
    return Response(
        round(float(best[3]), 4),
        (transaxial, axial),
        round(radius_mm, 1),
        round(contrast, 1),
    )
