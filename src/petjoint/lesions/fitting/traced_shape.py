"""The shape of an irregular lesion: its outline, refined between voxels, with its own pattern of uptake.

Only its size and its level are left to the fit.
"""

import numpy as np
from scipy import special

from petjoint.kernels.blur import blur
from petjoint.lesions.fitting.shape import FREE, LEVEL_SD, Shape, Sketch, ramp_across_voxel_mm
from petjoint.model.psf import with_voxel_width

_SURFACE_STEPS, _PATTERN_STEPS = 2, 3
# While the surface moves, the uptake is this many times smoother than the PSF, or it would take up the error.
_STIFFNESS = 2.0
# A step moves the surface by this many PSF widths for each share of uptake that is lacking, up to the limit.
_STEP_GAIN, _STEP_LIMIT = 4.0, 0.4
# The fit moves the whole surface as it would that of a sphere whose radius is this many PSF widths.
_RADIUS_SPREADS, _SIZE_SD = 3, 0.1


def traced_shape(sketch: Sketch) -> Shape:
    mask, voxels, excess, spacing_mm = sketch.mask, sketch.voxels, sketch.excess, sketch.spacing_mm
    sigma_vox, spread_vox = sketch.sigma_vox, with_voxel_width(sketch.sigma_vox)
    spread_mm = np.float32(sketch.spread_mm)
    rounded = np.clip(blur(mask, spread_vox), 0.001, 0.999)
    slopes = [
        np.gradient(rounded, step, axis=axis).flat[voxels] if mask.shape[axis] > 1 else np.zeros(voxels.size)
        for axis, step in enumerate(spacing_mm)
    ]
    ramp_mm = ramp_across_voxel_mm(slopes / (np.linalg.norm(slopes, axis=0) + 1e-12), spacing_mm).astype(
        np.float32
    )
    # A blurred step follows the normal distribution, so its height tells the depth. Thin parts stay.
    depth_mm = spread_mm * special.ndtri(rounded)
    depth_mm = np.where(mask, np.maximum(depth_mm, 0.3 * spread_mm), np.minimum(depth_mm, 0))

    def filled() -> np.ndarray:
        inside = np.zeros(mask.shape, np.float32)
        inside.flat[voxels] = np.clip(0.5 + 0.65 * depth_mm.flat[voxels] / ramp_mm, 0, 1)
        return inside

    def rescaled(pattern: np.ndarray, inside: np.ndarray, smoothing_vox: np.ndarray) -> np.ndarray:
        seen, wanted = blur(inside * np.stack([blur(inside * pattern, sigma_vox), excess]), smoothing_vox)
        return pattern * (wanted + 1e-6) / (seen + 1e-6)

    # Blur draws the half-height of a curved edge inwards. Move it back to where the blurred lesion matches.
    pattern = np.ones(mask.shape, np.float32)
    for _ in range(_SURFACE_STEPS):
        inside = filled()
        pattern = rescaled(pattern, inside, _STIFFNESS * spread_vox)
        lacking = (excess - blur(inside * pattern, sigma_vox)) / np.maximum(
            pattern, np.median(pattern[mask]) / 2
        )
        depth_mm += spread_mm * blur(np.clip(_STEP_GAIN * lacking, -_STEP_LIMIT, _STEP_LIMIT), (0.5,) * 3)
    inside = filled()
    for _ in range(_PATTERN_STEPS):
        pattern = rescaled(pattern, inside, spread_vox)
    return Shape(
        voxels,
        depth_mm.flat[voxels].astype(np.float32),
        ramp_mm,
        _RADIUS_SPREADS * float(spread_mm),
        np.ones((1, voxels.size), np.float32),
        (sketch.background + pattern).reshape(1, -1)[:, voxels].astype(np.float32),
        np.array([0.0, 1.0]),
        np.array([_SIZE_SD, LEVEL_SD]),
        np.array([FREE, FREE]),
    )
