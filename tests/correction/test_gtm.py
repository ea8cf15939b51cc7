import numpy as np
import pytest
from scipy import ndimage

from petjoint.correction.classic.means import TrueMeans
from petjoint.correction.classic.partition import Partition, blur_patch
from petjoint.correction.classic.voxelwise import rbv_ratio
from petjoint.model.patch import Patch, box_between
from petjoint.model.region import Region

SHAPE, SIGMA_VOX = (30, 26, 18), np.array([1.3, 1.0, 0.7])
WHOLE = box_between((0, 0, 0), SHAPE)
UPTAKES = np.array([8.0, 0.5, 3.0, 1.0])


def blur(image):
    return ndimage.gaussian_filter(image, SIGMA_VOX)


@pytest.fixture
def masks():
    masks = np.zeros((4, *SHAPE))
    masks[0, 10:14, 10:13, 8:11] = 1
    masks[1, 14:20, 8:16, 6:12] = 1
    masks[0, 14, 10:13, 8:11], masks[1, 14, 10:13, 8:11] = 0.3, 0.7
    masks[2, :3, 22:, :2] = 1
    masks[3] = 1 - masks.sum(axis=0)
    return masks


@pytest.fixture
def partition(masks):
    regions = [Region(label, "", Patch.whole(mask.astype(np.float32))) for label, mask in enumerate(masks, 1)]
    return Partition(regions, SHAPE, SIGMA_VOX)


@pytest.mark.parametrize("start", [(0, 0, 0), (12, 10, 7), (26, 2, 15)])
def test_blurring_a_patch_equals_blurring_the_image(start):
    patch = Patch(box_between(start, np.add(start, (4, 5, 3))), np.random.default_rng(0).random((4, 5, 3)))
    blurred = blur_patch(patch, SIGMA_VOX, SHAPE)

    np.testing.assert_allclose(blurred.within(WHOLE), blur(patch.within(WHOLE)), atol=1e-6)
    assert blurred.values.size < np.prod(SHAPE) / 4


def test_transfer_matrix_equals_its_definition(masks, partition):
    spills = np.array([blur(mask).ravel() for mask in masks])
    weights = masks.reshape(4, -1)

    transfer = partition.transfer(SIGMA_VOX).toarray()

    np.testing.assert_allclose(transfer, weights @ spills.T, rtol=1e-5, atol=1e-6)


def test_gtm_and_rbv_undo_the_blur_of_a_known_image(masks, partition):
    truth = np.tensordot(UPTAKES, masks, 1)
    scan = blur(truth)
    assert scan.max() < 0.8 * truth.max()

    means = TrueMeans(partition, SIGMA_VOX, labbe=False)(scan)

    np.testing.assert_allclose(means, UPTAKES, rtol=1e-4)
    np.testing.assert_allclose(scan * rbv_ratio(partition.paint(means), SIGMA_VOX), truth, rtol=1e-3)


def test_rbv_ratio_is_bounded_and_leaves_empty_space_alone():
    point = np.zeros(SHAPE, np.float32)
    point[15, 13, 9] = 1e-8
    ratio = rbv_ratio(point, SIGMA_VOX)

    assert ratio.min() >= 0 and ratio.max() == pytest.approx(1e-8 / blur(point).max(), rel=1e-3)
    assert ratio[0, 0, 0] == 1
    assert (rbv_ratio(0 * point, SIGMA_VOX) == 1).all()
