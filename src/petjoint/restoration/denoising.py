"""Step 3: regional means denoising."""

from collections.abc import Callable

import numpy as np

from petjoint.kernels.blur import blur, convolve, low_pass
from petjoint.kernels.threads import summed, voxelwise
from petjoint.restoration.faint_spots import with_faint_spots
from petjoint.restoration.patch_average import PatchAverage
from petjoint.restoration.scene import Scene
from petjoint.restoration.shrinkage import shrink_bands

# A patch is described by its centre in the first estimate, and by a mean of its surround. Lengths are in
# grains (see `_grain_mm`), and each F is in standard deviations of the noise.
_SURROUND_GRAINS, _STRIDE_GRAINS = 1.3, 1.2
_CENTRE_F, _SURROUND_F = 1.3, 1.5
_ANATOMY_F = 0.15
_JITTER_GRAINS, _SPOT_GRAINS = 0.3, 0.9

NOT_DENOISED = "No noise could be told apart from the anatomy in this image, so denoising was skipped."

Denoise = Callable[[np.ndarray | None], np.ndarray]
"""Takes the current class labels, or None before there are any, and gives the denoised image."""
Denoiser = Callable[[Scene], Denoise]
"""Does once whatever does not depend on the classes."""


def no_denoising(scene: Scene) -> Denoise:
    return lambda labels: scene.measured


def regional_means(scene: Scene, anatomy: np.ndarray | None = None) -> Denoise:
    """Average the stabilised measured values over a local window and over samples from the classes.

    Patches are compared in a first estimate that keeps whatever detail the noise cannot explain, so voxels
    that differ in such detail are not mixed. `anatomy`, from 0 to 1, adds to the patch's surround, so that
    different tissues share less.
    """
    noise = scene.noise
    if noise is None:
        return no_denoising(scene)
    values = voxelwise(noise.transform.forward, scene.measured)
    grain_vox = _grain_mm(scene.spacing_mm, noise.length_vox) / scene.spacing_mm
    first = shrink_bands(values, noise, grain_vox)
    surround = _scaled(blur(values, _SURROUND_GRAINS * grain_vox), _CENTRE_F / _SURROUND_F)
    if anatomy is not None:
        surround += anatomy * np.float32(_CENTRE_F / _ANATOMY_F)
    # Voxels within a grain share their noise, so the window steps over them.
    stride_vox = np.maximum(np.round(_STRIDE_GRAINS * grain_vox), 1).astype(int)
    average = PatchAverage(
        values, (first, surround), _scaled(noise.local_sd, _CENTRE_F), stride_vox, scene.inside
    )

    total = summed(np.multiply, scene.measured, scene.inside)

    def restore(
        stabilised: np.ndarray, local_sd: np.ndarray, air: np.ndarray, inside: np.ndarray
    ) -> np.ndarray:
        uptake = noise.transform.inverse(stabilised)
        # The inverse is unbiased for unit variance, and the end slices can have several times as much.
        uptake += (local_sd * local_sd - 1) * np.minimum(uptake, 1) * np.float32(noise.transform.gain / 4)
        # Air follows no Poisson law, and is only smoothed.
        return np.where(inside, uptake, air)

    def denoise(labels: np.ndarray | None) -> np.ndarray:
        stabilised = (
            average.over_window(first) if labels is None else average.over_window_and_classes(labels, first)
        )
        # Each voxel has its own few matches, which leaves a jitter finer than any detail of the scan.
        stabilised = convolve(stabilised, low_pass(_JITTER_GRAINS * grain_vox))
        stabilised = with_faint_spots(average.values, stabilised, noise, _SPOT_GRAINS * grain_vox)
        denoised = voxelwise(restore, stabilised, noise.local_sd, scene.smooth, scene.inside)
        # Real noise is not exactly Poisson, which leaves the inverse a percent or two off.
        gain = np.clip(total / max(summed(np.multiply, denoised, scene.inside), 1e-6), 0.8, 1.25).round(3)
        return voxelwise(lambda part: part * np.float32(gain), denoised, out=denoised)

    return denoise


def _scaled(image: np.ndarray, factor: float) -> np.ndarray:
    return voxelwise(lambda part: part * np.float32(factor), image)


def _grain_mm(spacing_mm: np.ndarray, noise_length_vox: np.ndarray) -> float:
    """The scale of the finest detail worth keeping: between a voxel and a blob of correlated noise."""
    return float(np.cbrt(np.prod(spacing_mm * np.sqrt(noise_length_vox))))
