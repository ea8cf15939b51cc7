"""Piecewise linear functions of whole images. Unlike `numpy.interp`, they vectorise."""

import numpy as np

from petjoint.kernels.compiling import kernel

# Short enough to stay in the fastest cache while every knot passes over it.
_BLOCK = 2048


@kernel
def interpolate(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`numpy.interp` of a contiguous array, as a sum of ramps. The knots rise strictly."""
    result = np.full(values.shape, heights[0], np.float32)
    for start in range(0, values.size, _BLOCK):
        some, out = values.ravel()[start : start + _BLOCK], result.ravel()[start : start + _BLOCK]
        for knot in range(knots.size - 1):
            left, width = np.float32(knots[knot]), np.float32(knots[knot + 1] - knots[knot])
            slope = np.float32((heights[knot + 1] - heights[knot]) / width)
            for i in range(some.size):
                out[i] += slope * min(max(some[i] - left, np.float32(0)), width)
    return result
