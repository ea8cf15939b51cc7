"""A lesion's template: the smooth part of its surface and of its uptake, about which the fit varies them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from petjoint.kernels.lesion_model import SOFTNESS, Matrices, Template, filtered, gaussian_matrices
from petjoint.kernels.surface import filled, steepness
from petjoint.lesions.fitting.site import Site

# The half-width, in voxels, of the cubic step that is as wide as a voxel, and of the softer one of the fit.
CRISP_RAMP, SOFT_RAMP = np.float32(np.sqrt(5 / 12)), np.float32(np.sqrt(5 / 12 + 5 * SOFTNESS))
# In spreads of a sharp edge: how the surface is smoothed, over what stretch it keeps its place, and the
# distance over which the fields and the rim's uptake vary.
_SURFACE_SPREADS, _PLACE_SPREADS, FIELD_SPREADS = 1.5, 4.0, 2.5
# Where the lesion fills these shares of the surroundings, its rim ends and its core begins.
_RIM_SHARE, _CORE_SHARE = 0.7, 0.92
# Only the rim has to be even for the surface to be found, so the core may be cold.
_CORE_UNEVENNESS = 0.25
_COLDEST_CORE = 0.03
_FAR_MM = np.float32(1e3)


@dataclass(frozen=True, eq=False)
class Scales:
    """A site's smoothing filters, which take all beyond its inner box for empty, and its fields' basis."""

    spacing_mm: np.ndarray
    spread_mm: float
    surface: Matrices
    place: Matrices
    field: Matrices
    twice_blur: Matrices
    basis: Matrices

    @classmethod
    def of(cls, site: Site, spacing_mm: np.ndarray, spread_mm: float, sigma_vox: np.ndarray) -> "Scales":
        def smoothing(spreads: float) -> Matrices:
            matrices = gaussian_matrices(spreads * spread_mm / spacing_mm, site.layout, 0.0)
            x, y, z = (matrix[side] for matrix, side in zip(matrices, site.inner, strict=True))
            return x, y, z

        basis = basis_of(site.outline[site.inner].shape, FIELD_SPREADS * spread_mm / spacing_mm)
        surface, place, field = map(smoothing, (_SURFACE_SPREADS, _PLACE_SPREADS, FIELD_SPREADS))
        x, y, z = (each.T @ each for each in gaussian_matrices(sigma_vox, site.layout, SOFTNESS))
        return cls(spacing_mm, spread_mm, surface, place, field, (x, y, z), basis)


def basis_of(shape: tuple[int, ...], length_vox: np.ndarray) -> Matrices:
    """The leading modes of a field with a Gaussian correlation of that length."""
    x, y, z = map(_axis_basis, shape, length_vox.tolist())
    return x, y, z


@lru_cache(maxsize=256)
def _axis_basis(count: int, length_vox: float) -> np.ndarray:
    at = np.arange(count) / length_vox
    variances, modes = np.linalg.eigh(np.exp(-0.5 * np.subtract.outer(at, at) ** 2))
    kept = variances > 0.02 * variances[-1]
    return np.ascontiguousarray(modes[:, kept] * np.sqrt(variances[kept]), np.float32)


def template_of(
    site: Site,
    scales: Scales,
    fractions: np.ndarray,
    uptake: np.ndarray,
    background: np.ndarray,
    bumpiness_mm: float,
    unevenness: float,
) -> Template:
    """From the lesion as it last was, in flat images of the inner box. A small one becomes an even ball."""
    room = site.room[site.inner]
    around = filtered(fractions, scales.field)
    core = np.minimum(np.maximum(around - _RIM_SHARE, 0) / (_CORE_SHARE - _RIM_SHARE), 1)
    rim = fractions * (1 - core)
    # Far from any rim, the lesion's mean stands in.
    faint, mean = np.float32(1e-6), fractions @ uptake / fractions.sum()
    smooth = (filtered(rim * uptake, scales.field) + faint * mean) / (filtered(rim, scales.field) + faint)
    log_uptake = np.log(smooth + core * (np.maximum(uptake, _COLDEST_CORE * smooth) - smooth))
    if site.is_fixed:
        depth_mm, ramp_mm = np.where(site.outline[site.inner].ravel(), _FAR_MM, -_FAR_MM), np.ones_like(rim)
    else:
        depth_mm, ramp_mm = _smooth_surface(fractions.reshape(room.shape), scales)
        depth_mm = np.where(room.ravel(), depth_mm + core * scales.spread_mm, -_FAR_MM)
        depth_mm += filled(depth_mm, ramp_mm, float(fractions.sum()))[1]
    unevennesses = unevenness + _CORE_UNEVENNESS * core
    return Template(
        depth_mm, ramp_mm, log_uptake, unevennesses, np.float32(bumpiness_mm), background, scales.basis
    )


def _smooth_surface(fractions: np.ndarray, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
    """The contour of the blurred lesion that runs along its surface, so that thin parts stay."""
    height = np.log(filtered(fractions.ravel(), scales.surface) + np.float32(1e-5))
    slope, voxel_mm = steepness(height.reshape(fractions.shape), scales.spacing_mm)
    on_surface = steepness(fractions, scales.spacing_mm)[0] ** 2 + np.float32(1e-12)
    weight = filtered(on_surface, scales.place)
    its_height, its_slope = (filtered(on_surface * each, scales.place) / weight for each in (height, slope))
    # The height is nearly a parabola, for which the mean of the two slopes gives the exact distance.
    return 2 * (height - its_height) / (slope + its_slope), SOFT_RAMP * voxel_mm
