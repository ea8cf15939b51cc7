"""Step 2: ordered uptake classes, from clusters of the image's histogram."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from petjoint.kernels.affinity import find_exemplars
from petjoint.kernels.compiling import kernel
from petjoint.kernels.threads import in_place
from petjoint.restoration.body import sample
from petjoint.restoration.density import diffusion_density
from petjoint.restoration.noise import Noise

# The settings of Foster et al. (2014).
BINS = 255
DAMPING = 0.8
MAX_ITERATIONS = 200
_PATIENCE = 15
_KMEANS_CLUSTERS = 8
# Uptake spans three decades, so the histogram's axis is log(uptake + this share of typical tissue).
_LOG_OFFSET = 0.25

Segmenter = Callable[[np.ndarray], np.ndarray]
"""Takes the density over equally spaced bins, and gives the ascending bins that are cluster centres."""


@dataclass(frozen=True, eq=False)
class Classes:
    """Uptake classes, numbered from 0 upwards.

    Attributes
    ----------
    thresholds, means
        The uptake between each two classes, and the mean uptake of each.
    bin_uptakes, density
        The smoothed histogram that they came from.
    noise_sd
        The noise of typical tissue. No two means are closer than the noise between them.
    """

    labels: np.ndarray
    thresholds: np.ndarray
    means: np.ndarray
    bin_uptakes: np.ndarray
    density: np.ndarray
    noise_sd: float

    def dice(self, first: np.ndarray, second: np.ndarray) -> float:
        """How well two images overlap once they are divided into these classes, over all the classes."""
        return float(np.mean(_labels(first, self.thresholds) == _labels(second, self.thresholds)))


def geodesic_similarity(density: np.ndarray) -> np.ndarray:
    """Bins are alike if they are close, and if the histogram's curve between them is short."""
    heights = density * (density.size / density.max())
    along_curve = np.concatenate([[0], np.cumsum(np.hypot(1, np.diff(heights)))])
    bins = np.arange(density.size, dtype=float)
    apart = np.abs(bins[:, None] - bins)
    distance = np.sqrt(apart * apart * apart + np.abs(along_curve[:, None] - along_curve))
    similarity = distance.max() - distance
    np.fill_diagonal(similarity, np.median(similarity))
    return similarity


def affinity_propagation(density: np.ndarray) -> np.ndarray:
    return np.flatnonzero(find_exemplars(geodesic_similarity(density), DAMPING, MAX_ITERATIONS, _PATIENCE))


def k_means(density: np.ndarray) -> np.ndarray:
    """Lloyd's algorithm on the weighted bins, from evenly spaced centres."""
    bins = np.arange(density.size)
    centres = (np.arange(_KMEANS_CLUSTERS) + 0.5) * density.size / _KMEANS_CLUSTERS
    weights = density + 1e-12
    for _ in range(MAX_ITERATIONS):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, bins)
        nearest = np.unique(nearest, return_inverse=True)[1]
        centres, before = np.bincount(nearest, weights * bins) / np.bincount(nearest, weights), centres
        if np.array_equal(centres, before):
            break
    return centres


SEGMENTERS: dict[str, Segmenter] = {"ap": affinity_propagation, "kmeans": k_means}


def find_classes(image: np.ndarray, noise: Noise | None, segmenter: Segmenter) -> Classes:
    """The classes of an image whose tissue is about 1."""
    values = np.maximum(sample(image), 0).astype(float)
    counts, edges = np.histogram(np.log(values + _LOG_OFFSET), BINS)
    density = diffusion_density(counts)
    bin_uptakes = np.exp((edges[1:] + edges[:-1]) / 2) - _LOG_OFFSET
    centres = segmenter(density)
    thresholds = np.interp((centres[1:] + centres[:-1]) / 2, np.arange(BINS), bin_uptakes)
    thresholds, means = _merge_alike(np.sort(values), thresholds, noise)
    noise_sd = float(noise.transform.variance(1.0)) ** 0.5 if noise else 0.0
    return Classes(_labels(image, thresholds), thresholds, means, bin_uptakes, density, noise_sd)


def _labels(image: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    labels, image = np.zeros(image.shape, np.uint8), np.asarray(image, np.float32)
    in_place(partial(_classify, thresholds.astype(np.float32)), labels, image)
    return labels


@kernel
def _classify(thresholds: np.ndarray, labels: np.ndarray, image: np.ndarray) -> None:
    for threshold in thresholds:
        for i in range(image.size):
            labels[i] += image[i] > threshold


def _merge_alike(
    ascending: np.ndarray, thresholds: np.ndarray, noise: Noise | None
) -> tuple[np.ndarray, np.ndarray]:
    """Drop empty classes, and join those whose means differ by less than a voxel's noise."""
    cuts, kept = np.unique(np.searchsorted(ascending, thresholds, side="right"), return_index=True)
    inner = (cuts > 0) & (cuts < ascending.size)
    cuts, thresholds = cuts[inner], thresholds[kept][inner]
    while True:
        means = np.array([part.mean() for part in np.split(ascending, cuts)])
        if noise is None or not cuts.size or (gaps := np.diff(noise.transform.forward(means))).min() >= 1:
            return thresholds, means
        cuts, thresholds = np.delete(cuts, gaps.argmin()), np.delete(thresholds, gaps.argmin())
