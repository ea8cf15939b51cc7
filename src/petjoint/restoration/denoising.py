"""Step 3: regional means denoising."""

from collections.abc import Callable

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import summed, voxelwise
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.restoration.body import BODY_SHARE, SOFT_TISSUE, sample
from petjoint.restoration.faint_spots import with_faint_spots
from petjoint.restoration.patch_average import PatchAverage
from petjoint.restoration.scene import Scene

# A patch is described by two Gaussian-weighted means, of its centre and of its surround. Their
# widths are in grains (see `_grain_mm`), and each F is in standard deviations of the centre's noise.
_CENTRE_GRAINS, _SURROUND_GRAINS, _SPOT_GRAINS, _STRIDE_GRAINS = 0.64, 1.43, 0.9, 0.77
_FIRST_F, _FIRST_SURROUND_F = 5.0, 6.0
_SECOND_F, _SECOND_SURROUND_F = 2.9, 6.3
# F falls by this share as uptake rises between these multiples of typical tissue.
_GENTLER_WHEN_HOT, _WARM, _HOT = 0.4, 2, 6
_ANATOMY_F = 0.15
# What is this smooth in every direction, and this many times weaker in the quietest tenth of the body
# than at its median, is anatomy: the image is a template, or has been denoised already.
_SMOOTHEST_NOISE_FWHM_MM, _PATCHIEST_NOISE = 7.0, 1.35

NOT_DENOISED = "No noise could be told apart from the anatomy in this image, so denoising was skipped."

Denoise = Callable[[np.ndarray | None], np.ndarray]
"""Takes the current class labels, or None before there are any, and gives the denoised image."""
Denoiser = Callable[[Scene], Denoise]
"""Does once whatever does not depend on the classes."""


def has_removable_noise(scene: Scene) -> bool:
    if scene.noise is None:
        return False
    sigma_mm = scene.spacing_mm / np.sqrt(
        -4 * np.log(np.clip(scene.noise.neighbour_correlation, 1e-9, 0.999))
    )
    if sigma_mm.min() * FWHM_PER_SIGMA < _SMOOTHEST_NOISE_FWHM_MM:
        return True
    lower, upper = np.quantile(sample(scene.noise.local_sd[scene.smooth > SOFT_TISSUE]), [0.1, 0.5])
    return bool(upper < _PATCHIEST_NOISE * lower)


def no_denoising(scene: Scene) -> Denoise:
    return lambda labels: scene.measured


def regional_means(scene: Scene, anatomy: np.ndarray | None = None) -> Denoise:
    """Average the stabilised measured values over a local window and over samples from the classes.

    A first round, over the window alone, gives clean patches for the second to compare. `anatomy`, from 0
    to 1, adds to the patch's surround, so that different tissues share less.
    """
    noise = scene.noise
    if noise is None or not has_removable_noise(scene):
        return no_denoising(scene)
    values = voxelwise(noise.transform.forward, scene.measured)
    grain_vox = _grain_mm(scene.spacing_mm, noise.length_vox) / scene.spacing_mm
    centre, surround = blur(values, _CENTRE_GRAINS * grain_vox), blur(values, _SURROUND_GRAINS * grain_vox)
    centre_sd = noise.variance_after_blur(_CENTRE_GRAINS * grain_vox) ** 0.5
    # Voxels much finer than the grain hold no new information, so the window steps over them.
    stride_vox = np.maximum(np.round(_STRIDE_GRAINS * grain_vox), 1).astype(int)

    # Hot regions are what users measure, and have fine structure: they are averaged more gently.
    strength = voxelwise(
        lambda sd, level: sd * (1 - _GENTLER_WHEN_HOT * np.clip((level - _WARM) / (_HOT - _WARM), 0, 1)),
        noise.local_sd,
        scene.smooth,
    )

    def average(
        middle: np.ndarray, around: np.ndarray, f: float, around_f: float, stride_vox: np.ndarray
    ) -> PatchAverage:
        descriptions = middle, _scaled(around, f / around_f)
        return PatchAverage(values, descriptions, _scaled(strength, f * centre_sd), stride_vox, scene.inside)

    if anatomy is not None:
        surround += anatomy * np.float32(_FIRST_SURROUND_F * centre_sd / _ANATOMY_F)
    first = average(centre, surround, _FIRST_F, _FIRST_SURROUND_F, stride_vox).over_window(centre)
    second = average(first, surround, _SECOND_F, _SECOND_SURROUND_F, 2 * stride_vox)
    in_tissue = scene.inside
    if not scene.has_noisy_air:
        in_tissue = in_tissue & (first > noise.transform.forward(np.array([BODY_SHARE]))[0])
    total = summed(np.multiply, scene.measured, in_tissue)

    def restore(stabilised: np.ndarray, local_sd: np.ndarray) -> np.ndarray:
        uptake = noise.transform.inverse(stabilised)
        # The inverse is unbiased for unit variance, and the end slices can have several times as much.
        return uptake + (local_sd * local_sd - 1) * np.minimum(uptake, 1) * np.float32(
            noise.transform.gain / 4
        )

    def denoise(labels: np.ndarray | None) -> np.ndarray:
        stabilised = first
        if labels is not None:
            stabilised = second.over_window_and_classes(labels, first)
            stabilised = with_faint_spots(second.values, stabilised, noise, _SPOT_GRAINS * grain_vox)
        denoised = voxelwise(restore, stabilised, noise.local_sd)
        # Real noise is not exactly Poisson, which leaves the inverse up to a percent off.
        gain = np.float32(np.clip(total / max(summed(np.multiply, denoised, in_tissue), 1e-6), 0.2, 5))
        # Air follows no Poisson law, and is only smoothed.
        return voxelwise(
            lambda tissue, air, inside: np.where(inside, gain * tissue, air),
            denoised,
            scene.smooth,
            scene.inside,
            out=denoised,
        )

    return denoise


def _scaled(image: np.ndarray, factor: float) -> np.ndarray:
    return voxelwise(lambda part: part * np.float32(factor), image)


def _grain_mm(spacing_mm: np.ndarray, noise_length_vox: np.ndarray) -> float:
    """The scale of the finest detail worth keeping: between a voxel and a blob of correlated noise."""
    return float(np.cbrt(np.prod(spacing_mm * np.sqrt(noise_length_vox))))
