"""Joining voxels into larger ones."""

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.kernels.threads import parallel_map, slabs


def block_means(image: np.ndarray, factors: np.ndarray, *, skips_zeros: bool = False) -> np.ndarray:
    """The mean of each block, of which the last along each axis may be short.

    If it `skips_zeros`, that is the mean of the other voxels, or 0 where they are no majority.
    """
    if factors.max() == 1:
        return image
    image, means = (
        np.ascontiguousarray(image, np.float32),
        np.empty(-(-np.array(image.shape) // factors), "f4"),
    )
    parallel_map(
        lambda slab: _join(image, factors, skips_zeros, slab.start, slab.stop, means), slabs(means.shape)
    )
    return means


@kernel
def _join(
    image: np.ndarray, factors: np.ndarray, skips_zeros: bool, first: int, last: int, means: np.ndarray
) -> None:
    (nx, ny, nz), fx, fy, fz = image.shape, factors[0], factors[1], factors[2]
    sums, counts = np.empty(nz, np.float32), np.empty(nz, np.float32)
    for i in range(first, last):
        for j in range(means.shape[1]):
            sums[:], counts[:], rows = 0, 0, 0
            for x in range(i * fx, min((i + 1) * fx, nx)):
                for y in range(j * fy, min((j + 1) * fy, ny)):
                    rows += 1
                    for z in range(nz):
                        sums[z] += image[x, y, z]
                        counts[z] += np.float32((image[x, y, z] != 0) | (not skips_zeros))
            for k in range(means.shape[2]):
                total, count, length = np.float32(0), np.float32(0), min(fz, nz - k * fz)
                for z in range(length):
                    total += sums[np.uint64(k * fz + z)]
                    count += counts[np.uint64(k * fz + z)]
                means[i, j, k] = total / count if 2 * count > rows * length else 0
