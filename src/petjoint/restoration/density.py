"""Kernel density estimation by diffusion (Botev, Grotowski and Kroese 2010)."""

import math

import numpy as np
from scipy import fft, optimize

_STAGES = 7


def diffusion_density(counts: np.ndarray) -> np.ndarray:
    """Smooth a histogram for the diffusion time that its own roughness implies. The result sums to 1."""
    samples = float(counts.sum())
    spectrum = fft.dct(counts / samples)
    squared_frequencies = (np.pi * np.arange(counts.size)) ** 2
    energy = spectrum**2 / 2

    def roughness(order: int, time: float) -> float:
        return max(float(energy @ (squared_frequencies**order * np.exp(-squared_frequencies * time))), 1e-300)

    def excess(time: float) -> float:
        implied = time
        for order in range(_STAGES - 1, 1, -1):
            constant = (
                (1 + 0.5 ** (order + 0.5)) / 3 * math.prod(range(1, 2 * order, 2)) / math.sqrt(np.pi / 2)
            )
            implied = (constant / samples / roughness(order + 1, implied)) ** (2 / (3 + 2 * order))
        return time - (2 * samples * math.sqrt(np.pi) * roughness(2, implied)) ** -0.4

    # A histogram of a few spikes or a flat one has no fixed point; Botev's rule of thumb serves then.
    time = optimize.brentq(excess, 0, 0.1) if excess(0) < 0 < excess(0.1) else 0.28 * samples**-0.4
    return np.maximum(fft.idct(spectrum * np.exp(-squared_frequencies * time / 2)), 0)
