"""The joint method with one part taken out or replaced."""

from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import petjoint
from benchmarks.paper.peers import DIFFUSION
from petjoint import Image, Steps
from petjoint.correction.tissue import gtm_rbv, no_correction
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.restoration import patch_average
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.classes import Classes, k_means
from petjoint.restoration.denoising import Denoise, no_denoising, regional_means
from petjoint.restoration.scene import Scene

EVEN_WEIGHTS = Steps(step_share=lambda dice: 1.0)
NEITHER = "No denoising, no PVC"
ONE_ITERATION, ONE_CLASS = "One iteration", "No PVC, one class"
# What each variant lacks.
PARTS = {
    "No denoising": "Denoising",
    "No PVC": "PVC",
    "No transform": "The Anscombe transform",
    "No class samples": "Samples from the classes",
    "Own class only": "Samples from neighbouring classes",
    "k-means": "Affinity propagation, against k-means",
    "Diffusion": "Regional means, against diffusion",
    "No fits in the PVC": "The lesions' fits in the PVC",
    "No RBV": "RBV of the tissue in the PVC",
    "Deconvolution": "The fits and RBV, against deconvolution",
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


def by_diffusion(scene: Scene, setting: dict[str, float]) -> Denoise:
    level = np.float32(scene.body.level)
    denoised = DIFFUSION(level * scene.measured, scene, setting) / level
    return lambda labels: denoised


def one_class(density: np.ndarray) -> np.ndarray:
    return np.array([density.argmax()])


def without_fits(denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions) -> np.ndarray:
    """The lesions are sharpened like any other tissue."""
    none = replace(lesions, members=(), hidden=np.zeros_like(lesions.hidden))
    return gtm_rbv(denoised, current, classes, none)


def by_deconvolution(
    denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions
) -> np.ndarray:
    fwhm_vox = (lesions.sigma_vox * FWHM_PER_SIGMA).tolist()
    return petjoint.pvc(Image(denoised, np.eye(4)), method="rl", fwhm_mm=fwhm_vox, threads=1).data


def variants(diffusion_setting: dict[str, float]) -> dict[str, dict[str, Any]]:
    """For each, the options of `petjoint.run`."""
    steps = {
        ONE_CLASS: Steps(segmenter=one_class, corrector=no_correction),
        NEITHER: Steps(denoiser=no_denoising, corrector=no_correction),
        "No denoising": Steps(denoiser=no_denoising),
        "No PVC": Steps(corrector=no_correction),
        "No transform": Steps(denoiser=without_transform),
        "No class samples": Steps(denoiser=without_class_samples),
        "Own class only": Steps(denoiser=without_neighbouring_classes),
        "k-means": Steps(segmenter=k_means),
        "Diffusion": Steps(denoiser=partial(by_diffusion, setting=diffusion_setting)),
        "No fits in the PVC": Steps(corrector=without_fits),
        "No RBV": Steps(corrector=partial(gtm_rbv, steps=0)),
        "Deconvolution": Steps(corrector=by_deconvolution),
        "Even weights": EVEN_WEIGHTS,
    }
    return {ONE_ITERATION: {"max_iterations": 1}} | {name: {"steps": each} for name, each in steps.items()}
