"""Steps 1 and 5: the generalised Anscombe transform and its exact inverse (Mäkitalo and Foi 2013)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from petjoint.kernels.piecewise import interpolate

# Above this many counts the exact inverse is within 1e-4 counts of its asymptote.
_EXACT_BELOW_COUNTS = 30.0
_KNOTS = 20


@dataclass(frozen=True)
class Anscombe:
    """Makes the noise of x = gain · Poisson + Gaussian nearly Gaussian, with unit variance."""

    gain: float
    gaussian_sd: float

    def variance(self, mean: np.ndarray | float) -> np.ndarray:
        return self.gain * np.maximum(mean, 0) + self.gaussian_sd**2

    def forward(self, image: np.ndarray) -> np.ndarray:
        """Equation 2, whose second α² is a misprint for σ²."""
        squared = image * np.float32(4 / self.gain)
        squared += np.float32(4 * (3 / 8 + self._variance_counts))
        return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)

    def inverse(self, stabilised: np.ndarray) -> np.ndarray:
        """The mean whose noisy values, transformed, average to `stabilised`: equation 3, inverted."""
        counts = np.square(stabilised)
        counts *= 0.25
        counts -= 1 / 8 + self._variance_counts
        counts += interpolate(np.ascontiguousarray(stabilised), *self._departure)
        counts *= self.gain
        return counts

    @property
    def _variance_counts(self) -> float:
        return (self.gaussian_sd / self.gain) ** 2

    @cached_property
    def _departure(self) -> tuple[np.ndarray, np.ndarray]:
        """Stabilised values, and how many counts the exact inverse lies above its asymptote at each."""
        means = np.append(np.geomspace(0.3, 5.3, _KNOTS - 2) - 0.3, [10, _EXACT_BELOW_COUNTS])
        counts = np.arange(int(3 * _EXACT_BELOW_COUNTS))
        poisson = np.exp(xlogy(counts, means[:, None]) - means[:, None] - gammaln(counts + 1))
        deviates = np.linspace(-5, 5, 201)
        normal = np.exp(-(deviates**2) / 2)
        noisy = self.gain * counts[:, None] + self.gaussian_sd * deviates
        expected = poisson @ self.forward(noisy) @ (normal / normal.sum())
        return expected, means - (expected**2 / 4 - 1 / 8 - self._variance_counts)
