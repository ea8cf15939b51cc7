import numpy as np
import pytest
from scipy import special

from petjoint.kernels.harmonics import harmonics


def directions_at(polar, azimuth):
    return np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])


@pytest.mark.parametrize("degree", [0, 1, 8])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_harmonics_equal_scipy(degree, dtype):
    rng = np.random.default_rng(0)
    polar, azimuth = np.append(rng.uniform(0, np.pi, 50), [0, np.pi]), rng.uniform(0, 2 * np.pi, 52)
    expected = []
    for n in range(degree + 1):
        for order in range(-n, n + 1):
            m = abs(order)
            scale = (2 * n + 1) * (2 if m else 1) * special.factorial(n - m) / special.factorial(n + m)
            # lpmv carries the Condon-Shortley sign, which real harmonics leave out.
            legendre = (-1) ** m * special.lpmv(m, n, np.cos(polar))
            expected.append(np.sqrt(scale) * legendre * (np.sin if order < 0 else np.cos)(m * azimuth))

    np.testing.assert_allclose(
        harmonics(directions_at(polar, azimuth).astype(dtype), degree), expected, atol=3e-5
    )


def test_harmonics_are_orthogonal_with_a_mean_square_of_one():
    heights, weights = special.roots_legendre(12)
    polar, azimuth = np.repeat(np.arccos(heights), 24), np.tile(np.arange(24) * np.pi / 12, 12)
    rows = harmonics(directions_at(polar, azimuth), 10)
    np.testing.assert_allclose(rows * np.repeat(weights / 48, 24) @ rows.T, np.eye(121), atol=1e-5)
