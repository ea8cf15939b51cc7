"""One step of total variation flow, which flattens ripples and spares edges."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def _flow(beside: np.float32, here: np.float32, soft: np.float32) -> np.float32:
    return min(max(beside - here, -soft), soft)


@kernel
def flatten_planes(
    image: np.ndarray, softness: float, rate: float, first: int, last: int, out: np.ndarray
) -> None:
    """Fill those planes of `out` with the squares of the flattened image.

    Neighbours exchange `rate` of their difference, up to `softness`.
    """
    nx, ny, nz = image.shape
    soft, share, row = np.float32(softness), np.float32(rate), np.empty(nz + 2, np.float32)
    below, above = row[:-2], row[2:]
    for x in range(first, last):
        for y in range(ny):
            here, result = image[x, y], out[x, y]
            left, right = image[max(x - 1, 0), y], image[min(x + 1, nx - 1), y]
            front, back = image[x, max(y - 1, 0)], image[x, min(y + 1, ny - 1)]
            row[0], row[nz + 1] = here[0], here[nz - 1]
            for z in range(nz):
                row[z + 1] = here[z]
            for z in range(nz):
                own = here[z]
                flow = _flow(left[z], own, soft) + _flow(right[z], own, soft) + _flow(front[z], own, soft)
                flow += _flow(back[z], own, soft) + _flow(below[z], own, soft) + _flow(above[z], own, soft)
                result[z] = (own + share * flow) ** 2
