"""The uptake of the tissue around a lesion."""

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.model.image import Image
from petjoint.model.patch import Patch, grow_box

# The bounds are in voxels, which shrink with the animal.
_DISTANCE_MM, _DISTANCE_VOX = 15.0, (2, 8)
_AIR_SHARE = 0.05


def local_background(scan: Image, mask: Patch) -> float:
    """The median of the voxels that lie 15 mm beyond the lesion along each axis, air left out."""
    distances_vox = np.rint(np.clip(_DISTANCE_MM / scan.spacing_mm, *_DISTANCE_VOX)).astype(int)
    box = grow_box(mask.box, distances_vox, scan.data.shape)
    around = np.sort(
        _beyond(np.array(scan.data[box], np.float32, order="C"), mask.within(box), distances_vox)
    )
    if not around.size:
        return 0.0
    air = np.searchsorted(around, _AIR_SHARE * around[around.size * 3 // 4])
    return max(float(around[min((air + around.size) // 2, around.size - 1)]), 0.0)


@kernel
def _beyond(image: np.ndarray, mask: np.ndarray, distances_vox: np.ndarray) -> np.ndarray:
    """On each line through the mask along an axis, the values that far before and after it."""
    (nx, ny, nz), count = mask.shape, 0
    values, block = np.empty(2 * (nx * ny + ny * nz + nx * nz), np.float32), mask.size
    for axis in range(3):
        length, stride = mask.shape[axis], block // mask.shape[axis]
        for start in range(0, mask.size, block):
            for line in range(start, start + stride):
                first, last = length, -1
                for step in range(length):
                    if mask.flat[line + step * stride]:
                        first, last = min(first, step), step
                for step in first - distances_vox[axis], last + distances_vox[axis]:
                    if last >= 0 and 0 <= step < length:
                        values[count] = image.flat[line + step * stride]
                        count += 1
        block = stride
    return values[:count]
