import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from petjoint.kernels.component_tree import best_below, build_tree, measure_nodes, outermost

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


def test_measures_equal_those_of_each_regions_mask(blobs):
    image, steepest = blobs.image, 0.4
    measured = measure_nodes(image.ravel(), blobs.nodes, blobs.parents, blobs.strides, SPACING_MM, steepest)
    for node, voxels in enumerate(blobs.voxels):
        mask = np.isin(np.arange(image.size), list(voxels)).reshape(image.shape)
        surface = slope = 0
        for axis, step_mm in enumerate(SPACING_MM):
            for shift in (-1, 1):
                beyond = np.roll(image, shift, axis)
                face = mask & ~np.roll(mask, shift, axis) & (beyond >= 0)
                fall = (image - beyond)[face] / ((image + beyond)[face] / 2) / step_mm
                surface += face.sum() / step_mm
                slope += np.minimum(fall, steepest).sum() / step_mm
        expected = [mask.sum(), image[mask].sum(), surface, slope, image[mask].max()]
        np.testing.assert_allclose(measured[:, node], expected, rtol=1e-5)


def test_best_below_and_outermost_follow_containment(blobs):
    scores = np.random.default_rng(0).random(blobs.parents.size)
    chosen = (scores > 0.6) & (blobs.parents >= 0)
    holds = np.array([[inner <= outer for inner in blobs.voxels] for outer in blobs.voxels])
    sizes = np.array([len(voxels) for voxels in blobs.voxels])
    holder_sizes = holds * (chosen * sizes)[:, None]

    np.testing.assert_array_equal(best_below(blobs.parents, scores), (holds * scores).max(axis=1))
    np.testing.assert_array_equal(
        outermost(blobs.parents, chosen), np.where(holder_sizes.any(axis=0), holder_sizes.argmax(axis=0), -1)
    )
