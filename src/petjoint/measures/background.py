"""The uptake of the tissue around a lesion."""

import numpy as np

from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start

# The bounds are in voxels, which shrink with the animal.
_DISTANCE_MM, _DISTANCE_VOX = 15.0, (2, 8)
_AIR_SHARE = 0.05


def local_background(scan: Image, mask: Patch) -> float:
    """The median of the voxels that lie 15 mm beyond the lesion along each axis, air left out."""
    distances_vox = np.clip(_DISTANCE_MM / scan.spacing_mm, *_DISTANCE_VOX).round().astype(int)
    samples = []
    for axis, (distance, start) in enumerate(zip(distances_vox, box_start(mask.box), strict=True)):
        turn = (*(other for other in range(3) if other != axis), axis)
        inside = mask.values.transpose(turn)
        through = scan.data.transpose(turn)[mask.box[turn[0]], mask.box[turn[1]]]
        rows, columns = np.nonzero(inside.any(axis=2))
        lines = inside[rows, columns]
        first, last = lines.argmax(axis=1), lines.shape[1] - 1 - lines[:, ::-1].argmax(axis=1)
        for at in (start + first - distance, start + last + distance):
            seen = (at >= 0) & (at < through.shape[2])
            samples.append(through[rows[seen], columns[seen], at[seen]])
    around = np.sort(np.concatenate(samples))
    if not around.size:
        return 0.0
    air = np.searchsorted(around, _AIR_SHARE * around[around.size * 3 // 4])
    return max(float(around[min((air + around.size) // 2, around.size - 1)]), 0.0)
