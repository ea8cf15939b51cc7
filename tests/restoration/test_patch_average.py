import numpy as np
import pytest
from scipy import ndimage

from petjoint.kernels.threads import thread_pool
from petjoint.restoration.patch_average import SAMPLES_PER_CLASS, PatchAverage, draw_samples, window_offsets


def eighth_power(distance):
    return np.maximum(1 - distance / 8, 0) ** 8


def exponential(distance):
    return np.exp(-distance)


class Case:
    def __init__(self, shape, stride_vox=(1, 1, 1)):
        rng = np.random.default_rng(0)
        truth = 10 + 4.0 * (np.indices(shape).sum(axis=0) * 4 // sum(shape))
        self.values = (truth + rng.normal(size=shape)).astype(np.float32)
        self.descriptions = tuple(ndimage.gaussian_filter(self.values, sigma) for sigma in (0.6, 1.4))
        self.filtering = rng.uniform(1.5, 3, shape).astype(np.float32)
        self.stride_vox, self.where = np.array(stride_vox), rng.random(shape) < 0.8
        self.labels = ((truth - 10) / 4).astype(np.uint8)
        self.elsewhere = np.full(shape, -7, np.float32)

    def fast(self):
        return PatchAverage(self.values, self.descriptions, self.filtering, self.stride_vox, self.where)

    def slow(self, falloff, samples=None):
        """Equations 4 and 5, one voxel at a time."""
        means = self.elsewhere.astype(float)
        places = np.indices(means.shape).reshape(3, -1).T
        patches = np.stack(self.descriptions, axis=-1).reshape(-1, 2).astype(float)
        for u in np.flatnonzero(self.where):
            window = places[u] + window_offsets(self.stride_vox)
            search = np.ravel_multi_index(
                window[((window >= 0) & (window < means.shape)).all(axis=1)].T, means.shape
            )
            if samples:
                search = np.append(search, samples[self.labels.flat[u]])
            weights = falloff(((patches[search] - patches[u]) ** 2).sum(axis=1) / self.filtering.flat[u] ** 2)
            means.flat[u] = weights @ self.values.flat[search] / weights.sum()
        return means

    def samples(self):
        members = [
            np.flatnonzero(self.where & (self.labels == label)) for label in range(self.labels.max() + 1)
        ]
        return draw_samples(members, self.values.ravel())


@pytest.mark.parametrize(
    ("shape", "stride_vox"),
    [((11, 9, 10), (1, 1, 1)), ((12, 8, 9), (2, 1, 3)), ((1, 20, 15), (1, 2, 2)), ((25, 2, 1), (2, 1, 1))],
)
def test_window_and_class_averages_equal_the_equations(shape, stride_vox):
    case = Case(shape, stride_vox)
    fast = case.fast()

    with_classes = fast.over_window_and_classes(case.labels, case.elsewhere)

    np.testing.assert_allclose(with_classes, case.slow(eighth_power, case.samples()), rtol=1e-5)
    np.testing.assert_allclose(fast.over_window(case.elsewhere), case.slow(eighth_power), rtol=1e-5)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_window_is_a_symmetric_ball_of_distinct_points(stride):
    offsets = window_offsets(np.full(3, stride))
    assert len(np.unique(offsets, axis=0)) == 179
    np.testing.assert_array_equal(offsets, -offsets[::-1])
    assert np.linalg.norm(offsets, axis=1).max() < 3.5 * stride
    assert len(np.unique(offsets % stride, axis=0)) == stride**3


def test_polynomial_weights_are_within_a_tenth_of_the_noise_of_exponential_ones():
    case = Case((11, 9, 10))
    averaged = case.fast().over_window_and_classes(case.labels, case.elsewhere)
    assert np.sqrt(np.mean((averaged - case.slow(exponential, case.samples()))[case.where] ** 2)) < 0.1


def test_samples_come_from_a_class_and_its_neighbours_and_keep_their_means():
    labels = np.repeat([0, 1, 2, 3, 5], [9000, 9000, 900, 9000, 40])
    values = labels + np.random.default_rng(0).normal(size=labels.size)

    samples = draw_samples([np.flatnonzero(labels == label) for label in range(6)], values)

    counts = np.array([np.bincount(labels[chosen], minlength=6) for chosen in samples])
    full, few = SAMPLES_PER_CLASS, 14
    np.testing.assert_array_equal(counts[1], [full, full, few, 0, 0, 0])
    np.testing.assert_array_equal(counts[2], [0, full, few, full, 0, 0])
    np.testing.assert_array_equal(counts[5], [0, 0, 0, 0, 0, 1])
    for label in range(4):
        own = samples[label][labels[samples[label]] == label]
        assert values[own].mean() == pytest.approx(values[labels == label].mean(), abs=0.06)


def test_thread_count_changes_nothing():
    case, results = Case((60, 50, 40)), []
    for threads in (1, 3):
        with thread_pool(threads):
            results.append(case.fast().over_window_and_classes(case.labels, case.elsewhere))
    np.testing.assert_array_equal(*results)
