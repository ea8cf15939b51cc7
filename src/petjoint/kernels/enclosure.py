"""How far a mask surrounds each voxel."""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def blocked_directions(mask: np.ndarray) -> np.ndarray:
    """In how many of the 26 directions to its neighbours a line from each voxel meets the mask."""
    nx, ny, nz = mask.shape
    # Flat, with a border at which every line ends. A voxel in the mask is 3, and any other in the image 1.
    area, row = (ny + 1) * (nz + 1), nz + 1
    first, stop = area + row + 1, (nx + 1) * area + row + 1
    kinds = np.zeros(stop + first, np.uint8)
    meets, counts = kinds.copy(), kinds.copy()
    for x, y, z in np.ndindex(nx, ny, nz):
        kinds[np.uint64(first + x * area + y * row + z)] = 1 + 2 * mask[x, y, z]
    for dx, dy, dz in np.ndindex(3, 3, 3):
        step = (dx - 1) * area + (dy - 1) * row + dz - 1
        if step == 0:
            continue
        # A run of one step's length depends only on the run before.
        for done in range(0, stop - first, abs(step)):
            length = min(abs(step), stop - first - done)
            start = first + done if step < 0 else stop - done - length
            for i in range(length):
                here = np.uint64(start + i)
                meets[here] = (kinds[here] >> 1 | meets[np.uint64(start + i + step)]) & kinds[here]
        for i in range(counts.size):
            counts[i] += meets[i]
    return counts[first:stop].reshape(nx, ny + 1, nz + 1)[:, :ny, :nz].astype(np.float32)
