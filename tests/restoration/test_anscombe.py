import numpy as np
import pytest

from petjoint.restoration.anscombe import Anscombe

DRAWS = 200_000
GAINS_AND_SDS = [(1.0, 0.0), (0.02, 0.01), (0.02, 0.05), (300.0, 2400.0)]


def noisy(transform, counts):
    rng = np.random.default_rng(0)
    values = transform.gain * rng.poisson(counts, DRAWS) + transform.gaussian_sd * rng.normal(size=DRAWS)
    return values.astype(np.float32)


@pytest.mark.parametrize(("gain", "sd"), GAINS_AND_SDS)
@pytest.mark.parametrize(("counts", "tolerance"), [(2, 0.1), (5, 0.04), (20, 0.01), (3000, 0.01)])
def test_stabilised_noise_has_unit_variance(gain, sd, counts, tolerance):
    transform = Anscombe(gain, sd)
    values = noisy(transform, counts)

    assert transform.variance(gain * counts) == pytest.approx(values.var(dtype=float), rel=0.02)
    assert transform.forward(values).std(dtype=float) == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize(("gain", "sd"), GAINS_AND_SDS)
@pytest.mark.parametrize("counts", [0, 0.1, 0.5, 2, 10, 29, 31, 500])
def test_inverse_of_an_average_is_unbiased(gain, sd, counts):
    transform = Anscombe(gain, sd)
    values = noisy(transform, counts)
    average = transform.forward(values).mean(dtype=float)

    restored = transform.inverse(np.array([average], np.float32))[0]

    # The draws' own mean shares most of their chance error.
    assert restored / gain == pytest.approx(max(values.mean(dtype=float), 0) / gain, abs=0.01)


@pytest.mark.parametrize(("gain", "sd"), GAINS_AND_SDS)
def test_inverse_rises_from_zero_without_a_jump(gain, sd):
    transform = Anscombe(gain, sd)
    stabilised = transform.forward(np.zeros(1)) + np.linspace(0, 30, 30_001)
    counts = transform.inverse(stabilised) / gain

    assert counts[0] == pytest.approx(0, abs=0.3)
    assert np.diff(counts).min() >= 0 and np.diff(counts).max() < 0.025


def test_values_far_below_zero_stay_finite():
    assert Anscombe(0.1, 0.05).forward(np.array([-50], np.float32)) == 0
