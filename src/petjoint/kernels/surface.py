"""A lesion's surface between voxels, as the depth of each voxel below it."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def steepness(image: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat images of the gradient's length, and of how wide a voxel is along it."""
    nx, ny, nz = image.shape
    lengths, widths_mm = np.empty(image.size, np.float32), np.empty(image.size, np.float32)
    dx, dy, dz = spacing_mm[0], spacing_mm[1], spacing_mm[2]
    for x in range(nx):
        x0, x1 = max(x - 1, 0), min(x + 1, nx - 1)
        for y in range(ny):
            y0, y1 = max(y - 1, 0), min(y + 1, ny - 1)
            for z in range(nz):
                z0, z1 = max(z - 1, 0), min(z + 1, nz - 1)
                a = ((image[x1, y, z] - image[x0, y, z]) / max(x1 - x0, 1)) ** 2 + 1e-20
                b = ((image[x, y1, z] - image[x, y0, z]) / max(y1 - y0, 1)) ** 2 + 1e-20
                c = ((image[x, y, z1] - image[x, y, z0]) / max(z1 - z0, 1)) ** 2 + 1e-20
                squared, at = a / dx**2 + b / dy**2 + c / dz**2, (x * ny + y) * nz + z
                lengths[at], widths_mm[at] = np.sqrt(squared), np.sqrt((a + b + c) / squared)
    return lengths, widths_mm


@kernel
def filled(depth_mm: np.ndarray, ramp_mm: np.ndarray, voxels: float) -> tuple[np.ndarray, float]:
    """Each voxel's share inside the surface, and how far that was moved out to hold this many voxels."""
    fractions, shift_mm, step_mm = np.empty_like(depth_mm), 0.0, 0.0
    for _ in range(5):
        shift_mm += step_mm
        total, slope = 0.0, 1e-6
        for i in range(depth_mm.size):
            across = min(max((depth_mm[i] + shift_mm) / ramp_mm[i], -1.0), 1.0)
            fractions[i] = 0.5 + across * (0.75 - 0.25 * across * across)
            total += fractions[i]
            slope += 0.75 * (1 - across * across) / ramp_mm[i]
        step_mm = min(max((voxels - total) / slope, -ramp_mm[0]), ramp_mm[0])
    return fractions, shift_mm
