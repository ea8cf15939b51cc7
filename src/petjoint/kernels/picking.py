"""Statistics of the voxels in a mask. numpy's own forms of these are slow to compile."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def picked(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`image[mask]`."""
    values, wanted, chosen, count = image.ravel(), mask.ravel(), np.empty(image.size + 1, image.dtype), 0
    for i in range(values.size):
        chosen[count] = values[i]
        count += wanted[i]
    return chosen[:count]


@kernel
def ranked(values: np.ndarray, share: float) -> np.float32:
    """The value that has that share of the others below it. They are reordered."""
    rank, low, high = min(int(share * values.size), values.size - 1), 0, values.size - 1
    while low < high:
        pivot, up, down = values[rank], low, high
        while up <= down:
            while values[up] < pivot:
                up += 1
            while values[down] > pivot:
                down -= 1
            if up <= down:
                values[up], values[down], up, down = values[down], values[up], up + 1, down - 1
        low, high = up if down < rank else low, down if rank < up else high
    return values[rank]
