import numpy as np
import pytest
from scipy import ndimage

from petjoint.kernels.blocks import block_means
from petjoint.kernels.enclosure import blocked_directions
from petjoint.kernels.morphology import distance_from, extents, highest_near, labelled, voxels_of
from petjoint.kernels.picking import picked, ranked
from petjoint.kernels.trilinear import values_at


@pytest.fixture(params=[(9, 7, 12), (1, 6, 5), (4, 1, 1), (2, 2, 40)])
def image(request):
    return np.random.default_rng(1).random(request.param, np.float32)


def test_the_highest_near_is_scipys(image):
    reach = np.array([1, 3, 2])
    np.testing.assert_array_equal(highest_near(image, reach), ndimage.maximum_filter(image, 2 * reach + 1))


def test_distances_are_scipys_within_reach_and_infinite_beyond(image):
    mask, spacing = image == image.max(), np.array([1.0, 0.5, 2.0])
    expected = ndimage.distance_transform_edt(~mask, spacing)
    np.testing.assert_allclose(distance_from(mask, np.array(mask.shape), spacing), expected, rtol=1e-6)
    near = distance_from(mask, np.ones(3, int), spacing)
    np.testing.assert_array_equal(np.isfinite(near), ndimage.maximum_filter(mask, 3))


def test_parts_and_their_boxes_are_scipys(image):
    mask = image > 0.7
    (labels, count), (expected, expected_count) = labelled(mask), ndimage.label(mask)
    np.testing.assert_array_equal(labels, expected)
    boxes, sizes = extents(labels, count)
    assert count == expected_count and sizes.tolist() == np.bincount(expected.ravel())[1:].tolist()
    assert [tuple(slice(*side) for side in box) for box in boxes] == ndimage.find_objects(expected)
    np.testing.assert_array_equal(voxels_of(mask), np.argwhere(mask))


def test_blocked_directions_are_those_along_which_a_line_meets_the_mask(image):
    mask, expected = image > 0.9, np.zeros(image.shape)
    for step in (np.subtract(each, 1) for each in np.ndindex(3, 3, 3) if each != (1, 1, 1)):
        expected += np.any([ndimage.shift(mask, -far * step, order=0) for far in range(max(mask.shape))], 0)
    np.testing.assert_array_equal(blocked_directions(mask), expected)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.8, 1.0])
def test_ranks_hold_among_ties(image, share):
    values = picked(image.round(1), image > 0.1)
    assert ranked(values.copy(), share) == np.sort(values)[min(int(share * values.size), values.size - 1)]


def test_block_means_count_short_blocks_and_may_skip_zeros():
    image = np.arange(5 * 2 * 3, dtype="f4").reshape(5, 2, 3)
    image[2:4, :, :2] = [0, 7]
    plain, skipping = (block_means(image, np.array([2, 2, 2]), skips_zeros=each) for each in (False, True))
    assert plain.shape == (3, 1, 2) and plain[2, 0, 1] == image[4, :, 2].mean()
    assert (plain[0, 0, 0], skipping[0, 0, 0]) == pytest.approx((5, 40 / 7))
    assert (plain[1, 0, 0], skipping[1, 0, 0]) == (3.5, 0)


def test_interpolation_is_scipys(image):
    start, spacing = np.array([-3.0, 2, 5]), np.array([2.0, 1, 3])
    voxels = np.random.default_rng(0).uniform(-1, np.add(image.shape, 1), (50, 3))
    expected = ndimage.map_coordinates(image, voxels.T, order=1, mode="nearest")
    np.testing.assert_allclose(
        values_at(image, start, spacing, start + voxels * spacing), expected, rtol=1e-5
    )
