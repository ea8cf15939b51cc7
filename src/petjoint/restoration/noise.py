"""Measuring the scan's noise: its Poisson-Gaussian parameters, its correlation and its local strength."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petjoint.kernels.blur import blur, gaussian_taps
from petjoint.kernels.threads import parallel_map, slabs, voxelwise
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.body import BODY_SHARE, sample

_MEDIAN_OF_SQUARED_NORMAL = 0.4549
_LONGEST_LAG_VOX = 8
# A variogram that grows by less than this from one lag to the next has reached the noise's full variance.
_PLATEAU_GROWTH = 1.15
_LEAST_RELATIVE_SD = 0.003
_LEAST_SAMPLES, _MOST_POINTS, _MOST_VARIOGRAM_POINTS = 50, 50_000, 20_000
_LOCAL_BLOCK_VOX = 4
# The fine structure of hotter regions would pass for noise.
_HOTTEST_TISSUE = 5.0
# In medians of the squared slope. Noise stays below it even in the end slices.
_STEEPEST_NOISE = 30.0


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of an image.

    Attributes
    ----------
    transform
        The transform that stabilises it.
    correlation
        For each axis, the correlation between voxels 0, 1, ... apart.
    local_sd
        Its standard deviation after the transform: about 1, but more deep in the body and in the end slices.
    """

    transform: Anscombe
    correlation: tuple[np.ndarray, ...]
    local_sd: np.ndarray

    @property
    def length_vox(self) -> np.ndarray:
        """For each axis, how many voxels in a row share one independent value."""
        return np.array([2 * along.sum() - 1 for along in self.correlation])

    @property
    def neighbour_correlation(self) -> np.ndarray:
        return np.array([np.append(along, 0)[1] for along in self.correlation])

    def variance_after_blur(self, sigma_vox: np.ndarray) -> float:
        """What a Gaussian blur leaves of unit noise."""
        product = 1.0
        for along, sigma in zip(self.correlation, sigma_vox, strict=True):
            correlation, taps = (
                np.concatenate([side[:0:-1], side]) for side in (along, gaussian_taps(float(sigma)))
            )
            full = np.convolve(np.convolve(correlation, taps), taps)
            product *= full[full.size // 2]
        return product


def estimate_noise(image: np.ndarray, smooth: np.ndarray) -> Noise | None:
    """The noise of an image whose tissue is about 1, or None where it has none that can be measured.

    Differences taken along all three axes at once cancel nearly all anatomy. They also cancel much of
    correlated noise, which the variogram of each axis then makes up for.
    """
    axes = [axis for axis in range(3) if image.shape[axis] >= 4]
    longest = np.array([min(_LONGEST_LAG_VOX, size // 2) if size >= 4 else 0 for size in image.shape])
    drawn = np.random.default_rng(0).integers(
        np.array(image.shape) - longest, size=(min(_MOST_POINTS, 2 * image.size), 3)
    )
    points = np.unique(np.ravel_multi_index(tuple(drawn.T), image.shape))
    # Voxels that a mask or the field of view set to zero carry no noise.
    points = points[image.ravel()[points] != 0]
    strides = np.array(image.strides) // image.itemsize
    means = smooth.ravel()[points]
    in_tissue = points[means > 4 * BODY_SHARE]
    in_tissue = in_tissue[:: in_tissue.size // _MOST_VARIOGRAM_POINTS + 1]
    if not axes or in_tissue.size < _LEAST_SAMPLES:
        return None

    def correlation_along(axis: int) -> np.ndarray | None:
        others = [strides[other] for other in axes if other != axis]
        return (
            _correlation(image.ravel(), in_tissue, strides[axis], others, longest[axis])
            if axis in axes
            else np.ones(1)
        )

    correlation = [along for along in parallel_map(correlation_along, range(3)) if along is not None]
    if len(correlation) < 3:
        return None
    surviving = np.prod([2 * (1 - np.append(correlation[axis], 0)[1]) for axis in axes])
    squares = _differences(image.ravel(), points, list(strides[axes])) ** 2 / surviving
    centres = (means + smooth.ravel()[points + strides[axes].sum()]) / 2
    transform = _fit_poisson_gaussian(centres, squares)
    if transform is None:
        return None
    return Noise(transform, tuple(correlation), _local_sd(voxelwise(transform.forward, image), smooth, axes))


def _differences(flat: np.ndarray, points: np.ndarray, steps: list[int]) -> np.ndarray:
    if not steps:
        return flat[points]
    return _differences(flat, points + steps[0], steps[1:]) - _differences(flat, points, steps[1:])


def _correlation(
    flat: np.ndarray, points: np.ndarray, stride: int, other_strides: list[int], longest_lag: int
) -> np.ndarray | None:
    """The correlation along one axis, or None if the variogram never levels off, as with pure anatomy."""
    here = _differences(flat, points, other_strides)
    variogram = [0.0]
    for lag in range(1, longest_lag + 1):
        squares = (_differences(flat, points + lag * stride, other_strides) - here) ** 2
        typical = float(np.median(squares))
        if typical == 0:
            return None
        # Clipping keeps edges out.
        variogram.append(float(np.minimum(squares, 6 * typical).mean()))
        if variogram[-1] < _PLATEAU_GROWTH * variogram[-2]:
            return 1 - np.array(variogram[:-1]) / max(variogram[-2:])
    # A few slices are too few to tell.
    return 1 - np.array(variogram[:-1]) / variogram[-1] if longest_lag < _LONGEST_LAG_VOX // 2 else None


def _fit_poisson_gaussian(means: np.ndarray, squares: np.ndarray) -> Anscombe | None:
    """Fit variance = gain · mean + sd² to bins of uptake, by least absolute ratio, which edges spare."""
    bins = np.round(2 * np.log2(np.maximum(means, 1 / 16)))
    members = [inside for level in np.unique(bins) if (inside := bins == level).sum() >= _LEAST_SAMPLES // 2]
    if not members:
        return None
    levels = np.array([max(np.median(means[inside]), 1e-3) for inside in members])
    variances = np.array([np.median(squares[inside]) for inside in members]) / _MEDIAN_OF_SQUARED_NORMAL
    weights = np.array([inside.sum() for inside in members]) * np.minimum(levels + 0.05, 1)
    # The Gaussian share of the variance in tissue stops short of 1, where the transform is singular.
    shares = np.linspace(0, 0.95, 39)[:, None]
    ratios = np.log(np.maximum(variances, 1e-20) / (shares + (1 - shares) * levels))
    costs = np.abs(ratios[:, :, None] - ratios[:, None, :]) @ np.sqrt(weights)
    best, anchor = np.unravel_index(costs.argmin(), costs.shape)
    deviations = ratios[best] - ratios[best, anchor]
    # Bins within a factor of two of the fit.
    agreeing = weights * (np.abs(deviations) < 0.7)
    variance = float(np.exp(np.average(ratios[best], weights=agreeing)))
    if variance < _LEAST_RELATIVE_SD**2:
        return None
    share = float(shares[best, 0])
    return Anscombe(gain=(1 - share) * variance, gaussian_sd=(share * variance) ** 0.5)


def _twists(corners: list[np.ndarray], smooth: np.ndarray) -> np.ndarray:
    """The squared mixed difference of each square of four voxels in even tissue, and 0 elsewhere.

    Smooth noise twists so little that a small lesion would pass for far stronger noise. Its slope gives it
    away, and choosing by slope biases nothing, since noise's slope and twist are independent.
    """

    def slope(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, level: np.ndarray) -> np.ndarray:
        return ((a - d) ** 2 + (b - c) ** 2) * ((level > 3 * BODY_SHARE) & (level < _HOTTEST_TISSUE))

    def twist(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return (a - b - c + d) ** 2 * ((slopes > 0) & (slopes < steepest))

    slopes = voxelwise(slope, *corners, smooth)
    some = sample(slopes)
    steepest = _STEEPEST_NOISE * np.median(some[some > 0]) if some.any() else 0
    return voxelwise(twist, *corners, slopes, out=slopes)


def _local_sd(stabilised: np.ndarray, smooth: np.ndarray, axes: list[int]) -> np.ndarray:
    """From differences within slices only, because sensitivity can halve from one end slice to the next."""
    block = _LOCAL_BLOCK_VOX
    nx, ny = ((size - 1) // block * block for size in stabilised.shape[:2])
    if axes[:2] != [0, 1] or not nx or not ny:
        return np.ones_like(stabilised)
    squares = _twists([stabilised[x : nx + x, y : ny + y] for x in (0, 1) for y in (0, 1)], smooth[:nx, :ny])
    some = sample(squares)
    if np.count_nonzero(some) < _LEAST_SAMPLES:
        return np.ones_like(stabilised)
    typical = np.float32(np.median(some[some > 0]) / _MEDIAN_OF_SQUARED_NORMAL)
    blocks = squares.reshape(nx // block, block, ny // block, block, -1)

    def pooled(function: Callable[[np.ndarray, np.ndarray], np.ndarray], coarse: np.ndarray) -> np.ndarray:
        def block_sums(part: np.ndarray, each: np.ndarray) -> np.ndarray:
            return function(part, each[:, None, :, None]).sum(axis=1, dtype=np.float32).sum(axis=2)

        sums = parallel_map(
            lambda slab: block_sums(blocks[slab], coarse[slab]),
            slabs((len(blocks), block * ny, squares.shape[2])),
        )
        # One imaginary typical voxel keeps the estimate near 1 where there is no tissue.
        return blur(np.concatenate(sums), (1.5, 1.5, 0.6)) + 1

    variance = np.ones(blocks.shape[::2], np.float32)
    counts = pooled(lambda part, _: part > 0, variance)
    for _ in range(2):
        # Clipping at three standard deviations keeps edges out.
        variance = pooled(lambda part, local: np.minimum(part / typical, 9 * local), variance) / counts
    x, y = (
        np.minimum(np.arange(stabilised.shape[axis]) // block, variance.shape[axis] - 1) for axis in (0, 1)
    )
    return np.sqrt(np.maximum(variance, 0.3))[:, y][x]
