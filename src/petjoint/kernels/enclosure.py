"""How far a mask surrounds each voxel."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def blocked_directions(mask: np.ndarray) -> np.ndarray:
    """In how many of the 26 directions to its neighbours a line from each voxel meets the mask."""
    nx, ny, nz = mask.shape
    counts, meets = np.zeros(mask.shape, np.uint8), np.zeros((nx + 2, ny + 2, nz + 2), np.uint8)
    for dx, dy, dz in np.ndindex(3, 3, 3):
        if dx == dy == dz == 1:
            continue
        # Each voxel is visited after the next one along its line.
        for x in range(nx - 1, -1, -1) if dx == 2 else range(0, nx, 1):
            for y in range(ny - 1, -1, -1) if dy == 2 else range(0, ny, 1):
                own, here, ahead, count = (
                    mask[x, y],
                    meets[x + 1, y + 1, 1:],
                    meets[x + dx, y + dy, dz:],
                    counts[x, y],
                )
                if (dx, dy, dz) == (1, 1, 2):
                    for z in range(nz - 1, -1, -1):
                        here[z] = own[z] | ahead[z]
                else:
                    for z in range(nz):
                        here[z] = own[z] | ahead[z]
                for z in range(nz):
                    count[z] += here[z]
    return counts
