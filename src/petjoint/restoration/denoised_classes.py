"""Steps 2 and 3 alone, for the commands that need no FWHM."""

import numpy as np

from petjoint.restoration.classes import Segmenter, affinity_propagation, find_classes
from petjoint.restoration.denoising import Denoiser, regional_means
from petjoint.restoration.scene import Scene


def denoise_by_classes(
    scene: Scene, segmenter: Segmenter = affinity_propagation, denoiser: Denoiser = regional_means
) -> np.ndarray:
    """The denoised scene, with regional samples from the classes of a first round."""
    denoise = denoiser(scene)
    classes = find_classes(denoise(None), scene.noise, segmenter)
    return denoise(classes.labels)
