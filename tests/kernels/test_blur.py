import numpy as np
import pytest
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import thread_pool


@pytest.mark.parametrize("shape", [(20, 17, 9), (1, 5, 2), (90, 70, 50)])
@pytest.mark.parametrize("sigma_vox", [(1.2, 0.7, 2.5), (0.0, 3.0, 0.1)])
def test_blur_equals_scipy(shape, sigma_vox):
    image = np.random.default_rng(0).random(shape)
    with thread_pool(2):
        np.testing.assert_allclose(
            blur(image, sigma_vox), ndimage.gaussian_filter(image, sigma_vox), atol=1e-5
        )


def test_volumes_of_a_stack_do_not_mix():
    stack = np.random.default_rng(0).random((3, 8, 9, 10))
    np.testing.assert_allclose(
        blur(stack, (1, 1, 1)), ndimage.gaussian_filter(stack, (0, 1, 1, 1)), atol=1e-5
    )
