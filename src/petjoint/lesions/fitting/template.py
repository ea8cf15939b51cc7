"""A lesion's template: the smooth part of its surface and of its uptake, about which the fit varies them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from petjoint.kernels.compiling import kernel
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


class Scales(NamedTuple):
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


@kernel
def template_of(
    scales: Scales,
    room: np.ndarray,
    is_fixed: bool,
    fractions: np.ndarray,
    uptake: np.ndarray,
    background: np.ndarray,
    bumpiness_mm: float,
    unevenness: float,
) -> Template:
    """From the lesion as it last was, in flat images of the inner box. A small one becomes an even ball.

    A lesion that `is_fixed` keeps the voxels that it fills.
    """
    core, rim, on_rim = filtered(fractions, scales.field), fractions.copy(), fractions.copy()
    voxels = total = 0.0
    for i in range(core.size):
        core[i] = min(max(core[i] - _RIM_SHARE, 0) / (_CORE_SHARE - _RIM_SHARE), 1)
        rim[i] = fractions[i] * (1 - core[i])
        on_rim[i] = rim[i] * uptake[i]
        voxels += fractions[i]
        total += fractions[i] * uptake[i]
    rim, log_uptake = filtered(rim, scales.field), filtered(on_rim, scales.field)
    (depth_mm, ramp_mm), unevennesses = _smooth_surface(fractions, scales), core.copy()
    for i in range(core.size):
        # Far from any rim, the lesion's mean stands in.
        smooth = (log_uptake[i] + 1e-6 * total / voxels) / (rim[i] + 1e-6)
        log_uptake[i] = np.log(
            np.float32(smooth + core[i] * (max(uptake[i], _COLDEST_CORE * smooth) - smooth))
        )
        unevennesses[i] = unevenness + _CORE_UNEVENNESS * core[i]
        if is_fixed:
            depth_mm[i], ramp_mm[i] = _FAR_MM if fractions[i] > 0.5 else -_FAR_MM, 1
        else:
            depth_mm[i] = depth_mm[i] + core[i] * scales.spread_mm if room[i] else -_FAR_MM
    shift_mm = filled(depth_mm, ramp_mm, voxels)[1]
    for i in range(core.size):
        depth_mm[i] += shift_mm
    return Template(
        depth_mm, ramp_mm, log_uptake, unevennesses, np.float32(bumpiness_mm), background, scales.basis
    )


@kernel
def _smooth_surface(fractions: np.ndarray, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
    """The contour of the blurred lesion that runs along its surface, so that thin parts stay."""
    height = filtered(fractions, scales.surface)
    for i in range(height.size):
        height[i] = np.log(height[i] + np.float32(1e-5))
    shape = len(scales.basis[0]), len(scales.basis[1]), len(scales.basis[2])
    slope, ramp_mm = steepness(height.reshape(shape), scales.spacing_mm)
    weight = steepness(fractions.reshape(shape), scales.spacing_mm)[0]
    its_height, its_slope = height.copy(), slope.copy()
    for i in range(height.size):
        weight[i] = weight[i] ** 2 + np.float32(1e-12)
        its_height[i], its_slope[i] = weight[i] * height[i], weight[i] * slope[i]
    weight, its_height = filtered(weight, scales.place), filtered(its_height, scales.place)
    its_slope = filtered(its_slope, scales.place)
    for i in range(height.size):
        # The height is nearly a parabola, for which the mean of the two slopes gives the exact distance.
        height[i] = 2 * (height[i] - its_height[i] / weight[i]) / (slope[i] + its_slope[i] / weight[i])
        ramp_mm[i] *= SOFT_RAMP
    return height, ramp_mm
