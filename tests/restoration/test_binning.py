import numpy as np
import pytest
from nibabel.affines import apply_affine

from petjoint import Image, Psf
from petjoint.model.patch import Patch
from petjoint.restoration.binning import Binning

AFFINE = np.diag([1.0, 2.0, 3.0, 1.0])


def waves(affine, shape):
    x, y, z = np.moveaxis(apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)), -1, 0)
    return (2 + np.cos(x / 6) * np.cos(y / 7) + z / 50).astype(np.float32)


def test_a_smooth_image_keeps_its_place_and_comes_back():
    scan = Image(waves(AFFINE, (62, 41, 12)), AFFINE)
    binning = Binning.suiting(scan, Psf.of(7.2))

    coarse = binning.coarse(scan)

    assert coarse.spacing_mm.tolist() == [4, 4, 3]
    inner = np.s_[2:-2, 2:-2]
    np.testing.assert_allclose(coarse.data[inner], waves(coarse.affine, coarse.data.shape)[inner], atol=0.04)
    np.testing.assert_allclose(binning.fine(coarse.data, 3)[10:-10, 6:-6], scan.data[10:-10, 6:-6], atol=0.01)


def test_fractions_keep_their_volume():
    binning = Binning(np.array([3, 2, 1]), (30, 30, 10))
    fractions = Patch.at((2, 3, 4), np.random.default_rng(0).random((4, 5, 3), np.float32))
    assert binning.fine_fractions(fractions).values.sum() == pytest.approx(6 * fractions.values.sum())


@pytest.mark.parametrize("psf", [None, Psf.of(3.4)])
def test_voxels_that_suit_the_psf_are_left_alone(psf):
    scan = Image(waves(AFFINE, (20, 20, 20)), AFFINE)
    assert Binning.suiting(scan, psf).coarse(scan) is scan
