"""Linear interpolation that also gives the slope."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def value_and_slope(image: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """A row for each point: the value, and its slope along each axis. The image's edges extend outward."""
    out = np.zeros((len(voxels), 4))
    cell, part, moves = np.empty(3, np.int64), np.empty(3), np.empty(3)
    for point in range(len(voxels)):
        for axis in range(3):
            place = min(max(voxels[point, axis], 0.0), image.shape[axis] - 1.000001)
            cell[axis] = int(place)
            part[axis], moves[axis] = place - cell[axis], place == voxels[point, axis]
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    value = image[cell[0] + i, cell[1] + j, cell[2] + k]
                    x, y, z = abs(1 - i - part[0]), abs(1 - j - part[1]), abs(1 - k - part[2])
                    out[point, 0] += value * x * y * z
                    out[point, 1] += value * (2 * i - 1) * y * z * moves[0]
                    out[point, 2] += value * x * (2 * j - 1) * z * moves[1]
                    out[point, 3] += value * x * y * (2 * k - 1) * moves[2]
    return out
