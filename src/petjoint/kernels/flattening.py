"""One step of total variation flow, which flattens ripples and spares edges."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def flatten_planes(
    image: np.ndarray, softness: float, rate: float, first: int, last: int, out: np.ndarray
) -> None:
    """Fill those planes of `out`. Neighbours exchange `rate` of their difference, up to `softness`."""
    nx, ny, nz = image.shape
    soft, share, row = np.float32(softness), np.float32(rate), np.empty(nz + 2, np.float32)
    for x in range(first, last):
        for y in range(ny):
            here, result = image[x, y], out[x, y]
            row[0], row[1:-1], row[-1] = here[0], here, here[-1]
            result[:] = here
            left, right = image[max(x - 1, 0), y], image[min(x + 1, nx - 1), y]
            front, back = image[x, max(y - 1, 0)], image[x, min(y + 1, ny - 1)]
            for beside in (left, right, front, back, row[:-2], row[2:]):
                for z in range(nz):
                    result[z] += share * min(max(beside[z] - here[z], -soft), soft)
