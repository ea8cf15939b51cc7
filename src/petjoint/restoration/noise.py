"""Measuring the scan's noise: its Poisson-Gaussian parameters, its correlation and its local strength.

Anatomy and disease only ever add to an image's roughness, and being blurred, they add least at the finest
scale. So the most even tissue gives the noise's size and correlation, and the finest ripple tells where it is
stronger or weaker. Both are measured in small tiles of each slice.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from petjoint.kernels.blur import blur, both_sides, convolve, gaussian_taps
from petjoint.kernels.roughness import tile_roughness
from petjoint.model.psf import FWHM_PER_SIGMA
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.body import BODY_SHARE, SOFT_TISSUE

_TILE_VOX = 4
# A tile is even if its squared slope is under this many times that of the evenest few.
_EVEN_SLOPE, _EVENEST_SHARE = 3.0, 0.02
_LEAST_RELATIVE_SD, _LOG_STEP = 0.003, 0.06
_LEAST_VOXELS, _MOST_VOXELS = 50, 20_000
_LONGEST_LAG_VOX = 12
# What is this smooth in every direction, and far weaker in even tissue than elsewhere, is anatomy: the image
# is a template, or has been denoised already.
_SMOOTHEST_NOISE_MM, _PATCHIEST_NOISE = 7.0, 1.7
# In tiles. Sensitivity can halve from one end slice to the next, but changes slowly within a slice.
_NEAR_SIGMA, _LOCAL_SIGMA = (0.5, 0.5, 1.0), (1.5, 1.5, 0.6)


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of an image.

    Attributes
    ----------
    transform
        The transform that stabilises it.
    correlation
        That of neighbours along each axis, ρ. Voxels k apart have ρ^(k²), as if white noise had been blurred.
    local_sd
        Its standard deviation after the transform: about 1, but more deep in the body and in the end slices.
    """

    transform: Anscombe
    correlation: np.ndarray
    local_sd: np.ndarray

    @property
    def length_vox(self) -> np.ndarray:
        """For each axis, how many voxels in a row share one independent value."""
        return self._by_lag.sum(axis=1)

    def variance_after_blur(self, sigma_vox: np.ndarray) -> float:
        """What a Gaussian blur leaves of unit noise."""
        taps = [gaussian_taps(sigma) for sigma in sigma_vox.tolist()]
        return self.covariance_after(taps, taps)

    def covariance_after(self, first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
        """The covariance of what two filters leave of unit noise. Each is given as for `convolve`."""
        product = 1.0
        for along, one, other in zip(self._by_lag, first, second, strict=True):
            full = np.convolve(np.convolve(along, both_sides(one)), both_sides(other))
            product *= full[full.size // 2]
        return product

    @property
    def _by_lag(self) -> np.ndarray:
        return self.correlation[:, None] ** np.arange(-_LONGEST_LAG_VOX, _LONGEST_LAG_VOX + 1) ** 2


def estimate_noise(image: np.ndarray, known: np.ndarray, spacing_mm: np.ndarray) -> Noise | None:
    """The noise of an image whose tissue is about 1, or None where it has none that can be measured."""
    ripple = convolve(image, [np.array([2, -1] if size > 2 else [1], np.float32) for size in image.shape])
    # An end slice has one neighbour, and so a third of the variance.
    ripple[:, :, [0, -1]] *= np.float32(3**0.5)
    counts, *sums = tile_roughness(image, ripple, known, _TILE_VOX)
    means, slopes, twists, ripples = sums / np.maximum(counts, 1)
    in_tissue = (means > SOFT_TISSUE) & (counts > 0)
    if not in_tissue.any():
        return None
    slopes = _local_mean(slopes / np.maximum(means, BODY_SHARE), counts, _NEAR_SIGMA)
    even = in_tissue & (slopes <= _EVEN_SLOPE * np.quantile(slopes[in_tissue], _EVENEST_SHARE))
    correlation = _correlation(image, _on_voxels(even, image.shape) & known)
    if correlation is None:
        return None

    # Logarithms keep a sharp edge from weighing much.
    strengths = np.log(ripples + np.float32(1e-20))
    gaussian_share = _gaussian_share(means, strengths, counts)
    law = gaussian_share + (1 - gaussian_share) * np.maximum(means, 0.01)
    strengths -= np.log(law)
    strengths -= _rounded(strengths[even].mean())
    near = _local_mean(strengths, counts, _NEAR_SIGMA)
    grain_mm = FWHM_PER_SIGMA * spacing_mm / np.sqrt(-4 * np.log(correlation + 1e-9))
    if grain_mm.min() > _SMOOTHEST_NOISE_MM and np.median(near[in_tissue]) > np.log(_PATCHIEST_NOISE):
        return None
    # Where the slope is too steep for the ripple, anatomy adds to that too, and the law alone holds.
    steepness = np.log(slopes + np.float32(1e-20)) - near
    trust = special.expit(
        4 * (_rounded(steepness[even].mean()) + np.float32(np.log(_EVEN_SLOPE)) - steepness)
    )
    trust *= counts * np.clip(means / SOFT_TISSUE, 0, 1) ** 2
    local = np.exp(_local_mean(strengths, trust, _LOCAL_SIGMA, zeros=1))

    surviving = np.prod(2 * (1 - correlation[:2]))
    variance = float(np.exp(_rounded(np.log((twists / law / local)[even].mean() / surviving + 1e-20))))
    if variance < _LEAST_RELATIVE_SD**2:
        return None
    transform = Anscombe(gain=(1 - gaussian_share) * variance, gaussian_sd=(gaussian_share * variance) ** 0.5)
    return Noise(transform, correlation, _on_voxels(np.sqrt(local), image.shape))


def _correlation(image: np.ndarray, even: np.ndarray) -> np.ndarray | None:
    """From how much more voxels differ two apart than one apart: 1 + ρ + ρ² + ρ³ times as much.

    Differences along another axis cancel most of the anatomy that is left in even tissue.
    """
    axes = [axis for axis in range(3) if image.shape[axis] > 2]
    strides = np.array(image.strides) // image.itemsize
    inner = tuple(slice(1, -1) if axis in axes else slice(None) for axis in range(3))
    usable = np.zeros_like(even)
    usable[inner] = even[inner]
    if (count := np.count_nonzero(usable)) < _LEAST_VOXELS:
        return None
    # Chosen by position, so that a change in one place leaves the sample elsewhere as it was.
    thinning = 3 ** int(np.log(max(count / _MOST_VOXELS, 1)) / np.log(3))
    voxels = thinning * np.flatnonzero(usable.ravel()[::thinning])
    correlation, trials = np.zeros(3), np.linspace(0, 0.97, 98)
    for axis in axes:
        others = [strides[other] for other in axes if other != axis][-1:]
        before, here, after = (
            _differences(image.ravel(), voxels + lag * strides[axis], others) for lag in (-1, 0, 1)
        )
        near, far = ((here - before) ** 2 + (after - here) ** 2) / 2, (after - before) ** 2
        # Weights keep edges from counting for much.
        weights = 1 / np.maximum(near + far, 12 * np.median(near + far) + 1e-20)
        correlation[axis] = np.interp(
            far @ weights / max(near @ weights, 1e-20), np.polyval([1, 1, 1, 1], trials), trials
        )
    return 1 - np.exp(_rounded(np.log(1 - correlation)))


def _differences(flat: np.ndarray, points: np.ndarray, steps: list[int]) -> np.ndarray:
    if not steps:
        return flat[points]
    return _differences(flat, points + steps[0], steps[1:]) - _differences(flat, points, steps[1:])


def _rounded(logs: np.ndarray) -> np.ndarray:
    """In steps, so that a change in one place seldom alters the noise, and so a lesion, anywhere else."""
    return np.round(logs / _LOG_STEP) * _LOG_STEP


def _on_voxels(tiles: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return tiles[:, np.arange(shape[1]) // _TILE_VOX][np.arange(shape[0]) // _TILE_VOX]


def _local_mean(
    values: np.ndarray, weights: np.ndarray, sigma: tuple[float, ...], zeros: float = 1e-6
) -> np.ndarray:
    """A weighted mean around each tile, which also counts so many imaginary zeros."""
    sums, totals = blur(np.stack([values * weights, weights]), sigma)
    return sums / (totals + np.float32(zeros))


def _gaussian_share(means: np.ndarray, logs: np.ndarray, counts: np.ndarray) -> float:
    """The part of tissue's variance that does not grow with uptake, by least absolute ratio over bins."""
    bins = np.round(2 * np.log2(np.clip(16 * means, 1, 1e6))).astype(int).ravel()
    sizes = np.bincount(bins, counts.ravel())
    used = sizes > 0
    levels, heights = (
        np.bincount(bins, (counts * each).ravel())[used] / sizes[used] for each in (means, logs)
    )
    levels = np.maximum(levels, 1e-3)
    # The share stops short of 1, where the transform is singular.
    shares = np.linspace(0, 0.95, 39)[:, None]
    ratios = heights - np.log(shares + (1 - shares) * levels)
    costs = np.abs(ratios[:, :, None] - ratios[:, None, :]) @ np.sqrt(
        sizes[used] * np.minimum(levels + 0.05, 1)
    )
    return float(shares[costs.min(axis=1).argmin(), 0])
