"""Other denoisers, from libraries. Each takes an image whose noise is stabilised to unit variance."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from unittest import mock

import bm4d
import joblib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.restoration import denoise_nl_means

from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.scene import Scene

CACHE = Path(tempfile.gettempdir()) / "petjoint-paper-cache"
cached = joblib.Memory(CACHE, verbose=0).cache


def gaussian(image: np.ndarray, *, sigma_vox: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma_vox)


@cached
def diffusion(image: np.ndarray, *, edge: float, iterations: int) -> np.ndarray:
    """Perona-Malik diffusion, which gradients steeper than `edge` stop."""
    # The library scales its threshold by the RMS gradient, and would do so anew in each iteration.
    conductance = edge / float(np.sqrt(sum(np.mean(slope**2) for slope in np.gradient(image))))
    smooth = sitk.GradientAnisotropicDiffusion(
        sitk.GetImageFromArray(image), 1 / 16, conductance, iterations + 1, iterations
    )
    return sitk.GetArrayFromImage(smooth)


@cached
def non_local_means(image: np.ndarray, *, patch_vox: int, reach_vox: int, h: float) -> np.ndarray:
    return denoise_nl_means(image, patch_vox, reach_vox, h, sigma=1.0, preserve_range=True)


@cached
def guided_non_local_means(
    image: np.ndarray, *, anatomy: np.ndarray, reach_vox: int, h: float, weight: float
) -> np.ndarray:
    """The anatomy is a second channel, so that patches must be alike in both."""
    both = np.stack([image, weight * anatomy], axis=-1)
    # The library averages distances over the channels, and only one of the two has noise.
    half = 0.5**0.5
    smooth = denoise_nl_means(both, 5, reach_vox, h * half, sigma=half, preserve_range=True, channel_axis=-1)
    return smooth[..., 0]


@cached
def block_matching(image: np.ndarray, *, correlation: list[float], strength: float) -> np.ndarray:
    """BM4D, told the spectrum of Gaussian-correlated noise with these correlations between neighbours."""
    spectra = [
        np.abs(np.fft.fft(max(along, 0) ** (np.fft.fftfreq(size, 1 / size) ** 2)))
        for along, size in zip(correlation, image.shape, strict=True)
    ]
    profile = bm4d.BM4DProfile()
    profile.num_threads = 1
    # bm4d still calls NumPy's old name for the trapezoid rule.
    with mock.patch.object(np, "trapz", np.trapezoid, create=True):
        return bm4d.bm4d(image, strength**2 * image.size * reduce(np.multiply.outer, spectra), profile)


@dataclass(frozen=True)
class Peer:
    name: str
    source: str
    function: Callable[..., np.ndarray]
    grid: dict[str, tuple[float, ...]]

    @property
    def settings(self) -> list[dict[str, float]]:
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]

    @property
    def needs_anatomy(self) -> bool:
        return self.function is guided_non_local_means

    def __call__(
        self, image: np.ndarray, scene: Scene, setting: dict[str, float], anatomy: np.ndarray | None = None
    ) -> np.ndarray:
        """Denoise any part of the scan that the scene is of, between the transform and its inverse."""
        # Rounding lets cached results outlive small changes to the noise estimate.
        noise = scene.noise
        measured = scene.body.level, noise.transform.gain, noise.transform.gaussian_sd
        level, gain, sd = (float(f"{value:.2g}") for value in measured)
        transform, facts = Anscombe(gain, sd), {}
        if self.needs_anatomy:
            facts = {"anatomy": anatomy}
        if self.function is block_matching:
            facts = {"correlation": (np.round(20 * noise.correlation) / 20).tolist()}
        smooth = self.function(transform.forward(image / level), **facts, **setting)
        return level * transform.inverse(smooth.astype(np.float32))


DIFFUSION = Peer(
    "Diffusion", "SimpleITK", diffusion, {"edge": (0.7, 1, 1.4, 2), "iterations": (10, 20, 40, 80)}
)
PEERS = (
    Peer("Gaussian", "SciPy", gaussian, {"sigma_vox": (0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.3)}),
    DIFFUSION,
    Peer(
        "Non-local means",
        "scikit-image",
        non_local_means,
        {"patch_vox": (3, 5, 7), "reach_vox": (2, 3, 5), "h": (0.7, 1, 1.4, 2)},
    ),
    Peer("Block matching", "bm4d", block_matching, {"strength": (0.9, 1.2, 1.6)}),
    Peer(
        "Anatomical prior",
        "scikit-image's non-local means, with the anatomy as a second channel",
        guided_non_local_means,
        {"reach_vox": (3, 5), "h": (0.7, 1, 1.4, 2), "weight": (1, 3, 10, 30)},
    ),
)
