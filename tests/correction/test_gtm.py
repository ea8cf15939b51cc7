import numpy as np
import pytest
from scipy import ndimage

from petjoint.correction.gtm import blur_patch, rbv_ratio, transfer_matrix
from petjoint.model.patch import Patch, box_around, box_between

SHAPE, SIGMA_VOX = (30, 26, 18), np.array([1.3, 1.0, 0.7])
WHOLE = box_between((0, 0, 0), SHAPE)
UPTAKES = np.array([8.0, 0.5, 3.0, 1.0])


class DenseRegions:
    """The protocol at its plainest: a whole image for each region."""

    shape = SHAPE

    def __init__(self, masks):
        self.masks = masks

    def __len__(self):
        return len(self.masks)

    def fractions(self, index):
        box = box_around(self.masks[index] > 0)
        return Patch(box, self.masks[index][box])

    def sums(self, patch):
        return np.tensordot(self.masks, patch.within(WHOLE), 3)

    def paint(self, means):
        return np.tensordot(means, self.masks, 1)


def blur(image):
    return ndimage.gaussian_filter(image, SIGMA_VOX)


@pytest.fixture
def regions():
    masks = np.zeros((4, *SHAPE))
    masks[0, 10:14, 10:13, 8:11] = 1
    masks[1, 14:20, 8:16, 6:12] = 1
    masks[0, 14, 10:13, 8:11], masks[1, 14, 10:13, 8:11] = 0.3, 0.7
    masks[2, :3, 22:, :2] = 1
    masks[3] = 1 - masks.sum(axis=0)
    return DenseRegions(masks)


@pytest.mark.parametrize("start", [(0, 0, 0), (12, 10, 7), (26, 2, 15)])
def test_blurring_a_patch_equals_blurring_the_image(start):
    patch = Patch(box_between(start, np.add(start, (4, 5, 3))), np.random.default_rng(0).random((4, 5, 3)))
    blurred = blur_patch(patch, SIGMA_VOX, SHAPE)

    np.testing.assert_allclose(blurred.within(WHOLE), blur(patch.within(WHOLE)), atol=1e-6)
    assert blurred.values.size < np.prod(SHAPE) / 4


def test_transfer_matrix_equals_its_definition(regions):
    spills = np.array([blur(mask).ravel() for mask in regions.masks])
    weights = regions.masks.reshape(4, -1)

    transfer = transfer_matrix(regions, SIGMA_VOX)

    np.testing.assert_allclose(transfer, weights @ spills.T, rtol=1e-5, atol=1e-6)


def test_gtm_and_rbv_undo_the_blur_of_a_known_image(regions):
    truth = regions.paint(UPTAKES)
    scan = blur(truth)
    assert scan.max() < 0.8 * truth.max()

    means = np.linalg.solve(transfer_matrix(regions, SIGMA_VOX), regions.sums(Patch(WHOLE, scan)))

    np.testing.assert_allclose(means, UPTAKES, rtol=1e-4)
    np.testing.assert_allclose(scan * rbv_ratio(regions.paint(means), SIGMA_VOX), truth, rtol=1e-3)


def test_rbv_ratio_is_bounded_and_leaves_empty_space_alone():
    point = np.zeros(SHAPE, np.float32)
    point[15, 13, 9] = 1e-8
    ratio = rbv_ratio(point, SIGMA_VOX)

    assert ratio.min() >= 0 and ratio.max() == pytest.approx(1e-8 / blur(point).max(), rel=1e-3)
    assert ratio[0, 0, 0] == 1
    assert (rbv_ratio(0 * point, SIGMA_VOX) == 1).all()
