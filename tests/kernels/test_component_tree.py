import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from petjoint.kernels.component_tree import best_of_their_size, build_tree, innermost, sum_below, sum_edges

SPACING_MM = np.array([2.0, 3.0, 4.0])


class Tree:
    """The tree of an image's whole-number levels, with each node's voxels spelt out."""

    def __init__(self, image):
        self.image = np.pad(image.astype(np.float32), 1, constant_values=-1)
        self.levels = np.maximum(self.image, 0).astype(np.uint8)
        self.strides = np.array(self.levels.strides)
        flat = self.levels.ravel()
        order = np.argsort(~flat, kind="stable")[: np.count_nonzero(flat)]
        self.nodes, self.parents = build_tree(flat, order, self.strides)
        self.voxels = [set(np.flatnonzero(self.nodes == node)) for node in range(self.parents.size)]
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                assert parent > node
                self.voxels[parent] |= self.voxels[node]

    def assert_equals_labelling(self):
        expected = set()
        for level in range(1, self.levels.max() + 1):
            labels, count = ndimage.label(self.levels >= level)
            expected |= {frozenset(np.flatnonzero(labels == label)) for label in range(1, count + 1)}
        assert len(self.voxels) == len(expected) and set(map(frozenset, self.voxels)) == expected
        np.testing.assert_array_equal(self.nodes < 0, self.levels.ravel() == 0)


@pytest.fixture(scope="module")
def blobs():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(14, 12, 10)), 1)
    return Tree(np.maximum(2 + 3 * image / image.std(), 0))


def test_nodes_are_the_connected_regions_at_every_level(blobs):
    assert blobs.parents.size > 30
    blobs.assert_equals_labelling()


@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=3, max_dims=3, max_side=6),
        elements=st.integers(0, 4),
        fill=st.nothing(),
    )
)
def test_plateaus_and_empty_images_give_the_same_regions(image):
    Tree(image).assert_equals_labelling()


def test_edges_equal_those_of_each_regions_mask(blobs):
    image, count, areas = blobs.image, blobs.parents.size, 1 / SPACING_MM
    own = sum_edges(image.ravel(), blobs.nodes, count, blobs.strides, areas, np.full(3, 1.5), 0.8, 1.0)
    measured = np.array([sum_below(blobs.parents, column.copy()) for column in own.T])
    for node, voxels in enumerate(blobs.voxels):
        mask = np.isin(np.arange(image.size), list(voxels)).reshape(image.shape)
        expected = np.zeros(3)
        for axis, area in enumerate(areas):
            for shift in (-1, 1):
                behind, beyond, further = (np.roll(image, steps * shift, axis) for steps in (-1, 1, 2))
                face = mask & ~np.roll(mask, shift, axis) & (beyond >= 0)
                hot = np.maximum(image, behind)[face]
                cold = np.maximum(np.where(further < 0, beyond, np.minimum(beyond, further)), 0.8)[face]
                expected += area * np.array([face.sum(), cold.sum(), ((hot - cold) / (hot + cold + 1)).sum()])
        np.testing.assert_allclose(measured[:, node], expected, rtol=1e-4, atol=1e-6)


def test_rivals_and_holders_follow_containment(blobs):
    scores, values = np.random.default_rng(0).random((2, blobs.parents.size))
    holds = np.array([[inner <= outer for inner in blobs.voxels] for outer in blobs.voxels])
    sizes = np.array([len(voxels) for voxels in blobs.voxels], float)
    near = holds & (sizes[:, None] < 3 * sizes)
    rivals = (near | near.T) * scores

    best, means = best_of_their_size(blobs.parents, scores, sizes, 3.0, values, 2.0)

    np.testing.assert_array_equal(best, rivals.max(axis=1) == scores)
    np.testing.assert_allclose(means, rivals**2 @ values / (rivals**2).sum(axis=1))
    holder_sizes = np.where(holds & best[:, None], sizes[:, None], np.inf)
    expected = np.where(np.isfinite(holder_sizes).any(axis=0), holder_sizes.argmin(axis=0), -1)
    np.testing.assert_array_equal(innermost(blobs.parents, best), [*expected, -1])
