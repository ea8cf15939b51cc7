"""The regions' true means: by the GTM (Rousset 1998), or by Labbé's least squares (1998)."""

import numpy as np
from scipy import sparse

from petjoint.correction.classic.partition import Partition
from petjoint.correction.classic.unmixing import Unmixing
from petjoint.kernels.blur import blur, gaussian_taps

# A region that keeps less than this share of what sets it apart is mostly noise.
_LEAST_RECOVERY = 0.01
# Frames whose noise is as smooth as this, in voxels, share one matrix of covariances.
_GRAIN_STEP_VOX = 0.1
# What is smoother than this many times the PSF is uneven uptake, and not noise.
_MOST_GRAIN_PSFS = 2**0.5


class TrueMeans:
    """Solves any frame for the uptake that each region had before the blur.

    Attributes
    ----------
    faint
        For each region, whether it is too small or too entwined to keep a signal of its own.
    """

    def __init__(self, partition: Partition, sigma_vox: np.ndarray, *, labbe: bool) -> None:
        self._partition, self._sigma_vox, self._labbe = partition, sigma_vox, labbe
        self._unmix = Unmixing(partition.transfer(*[sigma_vox] * (2 if labbe else 1)), partition.regions)
        recovery = 1 / (self._unmix.weights.diagonal() * partition.sizes_vox)
        # Labbé's matrix holds the blur twice, which leaves a small region a third as much.
        self.faint = recovery < _LEAST_RECOVERY / (3 if labbe else 1)
        self._covariances: dict[tuple[float, ...], sparse.csr_array] = {}

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._unmix(self._partition.image_sums(blur(image, self._sigma_vox) if self._labbe else image))

    def standard_errors(self, image: np.ndarray, means: np.ndarray) -> np.ndarray:
        """What the means leave unexplained is taken as noise, with its own variance around each region."""
        partition = self._partition
        residual = image - blur(partition.paint(means), self._sigma_vox)
        # So that its squares fit float32, whatever the unit.
        residual /= (largest := float(np.abs(residual).max()) or 1.0)
        # A tiny region's own residual is all but fitted away, and a hot one's exceeds that around it.
        squares = np.square(residual)
        own, around = map(partition.image_sums, (squares, blur(squares, self._sigma_vox)))
        variances = np.maximum(own, around) / partition.sizes_vox
        weights = self._unmix.weights @ sparse.diags_array(largest * np.sqrt(variances))
        covariance = self._covariance(self._grain_vox(residual))
        return np.sqrt(np.maximum(((weights @ covariance) * weights).sum(axis=1), 0))

    def _grain_vox(self, residual: np.ndarray) -> tuple[float, ...]:
        """The width of the Gaussian that describes the noise's correlation, along each axis."""
        # The background is seldom uniform, so its residual says little of the noise.
        given = self._partition.paint(self._partition.is_given)
        correlation = np.empty(3)
        for axis in range(3):
            values, shares = np.moveaxis(residual, axis, 0), np.moveaxis(given, axis, 0)
            weighted = values[1:] * shares[1:]
            products, squares = ((weighted * other).sum(dtype=float) for other in (values[:-1], values[1:]))
            correlation[axis] = np.clip(products / (squares or 1), 1e-9, 1 - 1e-9)
        grain_vox = np.minimum((-2 * np.log(correlation)) ** -0.5, _MOST_GRAIN_PSFS * self._sigma_vox)
        return tuple((np.round(grain_vox / _GRAIN_STEP_VOX) * _GRAIN_STEP_VOX).tolist())

    def _covariance(self, grain_vox: tuple[float, ...]) -> sparse.csr_array:
        """That of the regions' sums, for noise of variance 1."""
        if grain_vox not in self._covariances:
            sigma_vox = np.sqrt(np.square(grain_vox) + 2 * self._labbe * self._sigma_vox**2)
            centre = np.prod([gaussian_taps(width)[0] for width in grain_vox], dtype=float)
            self._covariances[grain_vox] = self._partition.transfer(sigma_vox) / centre
        return self._covariances[grain_vox]


class SharpMeans:
    """The means of some regions in a corrected image that holds no others.

    For labels these are plain means. Where regions share voxels, each gets the uptake of its own part.
    """

    def __init__(self, partition: Partition, indices: np.ndarray) -> None:
        self._partition, self._indices = partition, indices
        regions = [partition.regions[index] for index in indices]
        self._unmix = Unmixing(partition.overlaps[indices][:, indices], regions)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._unmix(self._partition.image_sums(image)[self._indices])
