import numpy as np
import pytest

from petjoint import Image
from petjoint.restoration.anatomical_guide import anatomy_guide


@pytest.mark.parametrize("rounding_mm", [-0.005, 0.005])
def test_a_ct_at_the_scans_own_slices_covers_the_end_slices(rounding_mm):
    ct = np.zeros((40, 40, 6), np.float32)
    ct[20:] = 100
    ct_grid = np.diag([1, 1, 3.27, 1])
    ct_grid[2, 3] = rounding_mm
    guide = anatomy_guide(Image(ct, ct_grid), Image(np.ones((30, 20, 6)), np.diag([2, 2, 3.27, 1])))
    assert guide[16:20] == pytest.approx(1, abs=0.01)
    assert not guide[20:].any()
