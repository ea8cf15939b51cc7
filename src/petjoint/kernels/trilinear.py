"""Linear interpolation that also gives the slope. The image's edges extend outward."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def _cell(place: float, length: int) -> tuple[np.uint64, np.uint64, float, bool]:
    """The voxels on either side, how far the place lies between them, and whether it is in the image."""
    held = min(place, length - 1.0) if place > 0 else 0.0
    return np.uint64(held), np.uint64(min(int(held) + 1, length - 1)), held - int(held), held == place


@kernel
def value_and_slope(image: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """At a place in voxels."""
    (x0, x1, u, in_x), (y0, y1, v, in_y) = _cell(x, image.shape[0]), _cell(y, image.shape[1])
    z0, z1, w, in_z = _cell(z, image.shape[2])
    value = by_x = by_y = by_z = 0.0
    for i, x_share, x_sign in (x0, 1 - u, -1), (x1, u, 1):
        for j, y_share, y_sign in (y0, 1 - v, -1), (y1, v, 1):
            rise = image[i, j, z1] - image[i, j, z0]
            along = image[i, j, z0] + w * rise
            value += along * x_share * y_share
            by_x += along * x_sign * y_share
            by_y += along * x_share * y_sign
            by_z += rise * x_share * y_share
    return value, by_x * in_x, by_y * in_y, by_z * in_z


@kernel
def values_at(image: np.ndarray, start: np.ndarray, spacing: np.ndarray, points: np.ndarray) -> np.ndarray:
    """At rows of points, for an image whose first voxel lies at `start`."""
    values = np.empty(len(points))
    for i in range(len(points)):
        x, y = (points[i, 0] - start[0]) / spacing[0], (points[i, 1] - start[1]) / spacing[1]
        values[i] = value_and_slope(image, x, y, (points[i, 2] - start[2]) / spacing[2])[0]
    return values
