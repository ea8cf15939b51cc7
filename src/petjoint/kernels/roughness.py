"""How rough an image is, in small tiles of each slice."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def tile_roughness(image: np.ndarray, ripple: np.ndarray, known: np.ndarray, side: int) -> np.ndarray:
    """For each tile, sums over its squares of four known voxels: of 1, the mean, slope², twist² and ripple².

    A square's twist is its mixed difference. In noise it is independent of the slope.
    """
    nx, ny, nz = image.shape
    sums = np.zeros((5, -(-nx // side), -(-ny // side), nz), np.float32)
    for x in range(nx - 1):
        for y in range(ny - 1):
            tile = x // side, y // side
            counts, means, slopes = sums[0][tile], sums[1][tile], sums[2][tile]
            twists, ripples = sums[3][tile], sums[4][tile]
            for z in range(nz):
                a, b, c, d = image[x, y, z], image[x + 1, y, z], image[x, y + 1, z], image[x + 1, y + 1, z]
                used = np.float32(
                    known[x, y, z] & known[x + 1, y, z] & known[x, y + 1, z] & known[x + 1, y + 1, z]
                )
                counts[z] += used
                means[z] += used * np.float32(0.25) * (a + b + c + d)
                slopes[z] += used * ((a - d) ** 2 + (b - c) ** 2)
                twists[z] += used * (a - b - c + d) ** 2
                ripples[z] += used * ripple[x, y, z] ** 2
    return sums
