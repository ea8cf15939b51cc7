"""The joint method with one part taken out or replaced."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

import petjoint
from benchmarks.paper.peers import DIFFUSION
from petjoint import Image, Steps
from petjoint.correction.tissue import no_correction
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.restoration import patch_average
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.classes import Classes, k_means
from petjoint.restoration.denoising import Denoise, no_denoising, regional_means
from petjoint.restoration.scene import Scene

EVEN_WEIGHTS = Steps(step_share=lambda dice: 1.0)
NEITHER = "No denoising, no PVC"
# What each variant lacks.
PARTS = {
    "No denoising": "Denoising",
    "No PVC": "PVC",
    "No transform": "The Anscombe transform",
    "No class samples": "Samples from the classes",
    "Own class only": "Samples from neighbouring classes",
    "k-means": "Affinity propagation, against k-means",
    "Diffusion": "Regional means, against diffusion",
    "Deconvolution": "RBV, against deconvolution",
    "Even weights": "Volume-consistency weights, against even ones",
}


def without_transform(scene: Scene) -> Denoise:
    """With next to no Poisson share, the transform is a straight line: one noise level for all uptake."""
    variance = float(scene.noise.transform.variance(1.0))
    straight = Anscombe(gain=0.01 * variance, gaussian_sd=(0.99 * variance) ** 0.5)
    return regional_means(replace(scene, noise=replace(scene.noise, transform=straight)))


def without_class_samples(scene: Scene) -> Denoise:
    return mock.patch.object(patch_average, "SAMPLES_PER_CLASS", 0)(regional_means(scene))


def without_neighbouring_classes(scene: Scene) -> Denoise:
    """An empty class between each two leaves every class without neighbours."""
    denoise = regional_means(scene)
    return lambda labels: denoise(None if labels is None else 2 * labels)


def by_diffusion(scene: Scene, scan: Image, setting: dict[str, float]) -> Denoise:
    denoised = DIFFUSION(scan.data, scene, setting)[scene.body.box] / np.float32(scene.body.level)
    return lambda labels: denoised


def by_deconvolution(
    denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions
) -> np.ndarray:
    fwhm_vox = (lesions.sigma_vox * FWHM_PER_SIGMA).tolist()
    return petjoint.pvc(Image(denoised, np.eye(4)), method="rl", fwhm_mm=fwhm_vox, threads=1).data


def variants(scan: Image, diffusion_setting: dict[str, float]) -> dict[str, Steps]:
    return {
        NEITHER: Steps(denoiser=no_denoising, corrector=no_correction),
        "No denoising": Steps(denoiser=no_denoising),
        "No PVC": Steps(corrector=no_correction),
        "No transform": Steps(denoiser=without_transform),
        "No class samples": Steps(denoiser=without_class_samples),
        "Own class only": Steps(denoiser=without_neighbouring_classes),
        "k-means": Steps(segmenter=k_means),
        "Diffusion": Steps(denoiser=partial(by_diffusion, scan=scan, setting=diffusion_setting)),
        "Deconvolution": Steps(corrector=by_deconvolution),
        "Even weights": EVEN_WEIGHTS,
    }
