"""What scipy.ndimage does to masks, for other kernels to call.

A scan may have thousands of lesions, and on their small boxes scipy's calls cost several times their work.
"""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def dilated(image: np.ndarray, reach_vox: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The highest of the values within reach along each axis, each less the square of its distance."""
    result, length = image.ravel(), image.size
    for axis in range(3):
        source, result, stride = result, result.copy(), length // image.shape[axis]
        for steps in range(1, min(reach_vox[axis] + 1, image.shape[axis])):
            shift, cost = steps * stride, np.float32((steps * spacing[axis]) ** 2)
            for line in range(0, image.size, length):
                for own, other in (line, line + shift), (line + shift, line):
                    for i in range(length - shift):
                        here = np.uint64(own + i)
                        result[here] = max(source[np.uint64(other + i)] - cost, result[here])
        length = stride
    return result.reshape(image.shape)


@kernel
def highest_near(image: np.ndarray, reach_vox: np.ndarray) -> np.ndarray:
    return dilated(image, reach_vox, np.zeros(3))


@kernel
def distance_from(mask: np.ndarray, reach_vox: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """To the mask's nearest voxel, in the unit of `spacing`. It is infinite if none is within reach."""
    heights = np.empty(mask.shape, np.float32)
    for i, inside in enumerate(mask.ravel()):
        heights.flat[i] = 0 if inside else -np.inf
    distances = dilated(heights, reach_vox, spacing).ravel()
    for i in range(distances.size):
        distances[i] = np.sqrt(-distances[i])
    return distances.reshape(mask.shape)


@kernel
def flood(mask: np.ndarray, seed: tuple[int, int, int], voxels: np.ndarray) -> np.ndarray:
    """Clear what is joined to the seed by faces, and give the rows of `voxels` that now list it."""
    (voxels[0, 0], voxels[0, 1], voxels[0, 2]), mask[seed] = seed, False
    (nx, ny, nz), count, done = mask.shape, 1, 0
    while done < count:
        for dx, dy, dz in (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1):
            i, j, k = voxels[done, 0] + dx, voxels[done, 1] + dy, voxels[done, 2] + dz
            if 0 <= i < nx and 0 <= j < ny and 0 <= k < nz and mask[i, j, k]:
                voxels[count, 0], voxels[count, 1], voxels[count, 2], mask[i, j, k] = i, j, k, False
                count += 1
        done += 1
    return voxels[:count]


@kernel
def voxels_of(mask: np.ndarray) -> np.ndarray:
    """`np.argwhere`, in the type that `flood` gives."""
    voxels, count = np.empty((mask.size, 3), np.int32), 0
    for x, y, z in np.ndindex(mask.shape):
        voxels[count, 0], voxels[count, 1], voxels[count, 2] = x, y, z
        count += mask[x, y, z]
    return voxels[:count]


@kernel
def labelled(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """The parts that are joined by faces, numbered from 1, and their count."""
    left, labels, count = mask.copy(), np.zeros(mask.shape, np.int32), 0
    voxels = np.empty((mask.size, 3), np.int32)
    for x in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            for z in range(mask.shape[2]):
                if left[x, y, z]:
                    count += 1
                    part = flood(left, (x, y, z), voxels)
                    for i in range(len(part)):
                        labels[part[i, 0], part[i, 1], part[i, 2]] = count
    return labels, count


@kernel
def extents(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each label from 1: its box as a start and a stop along each axis, and how many voxels it has."""
    boxes, sizes = np.zeros((count, 3, 2), np.int64), np.zeros(count, np.int64)
    for x in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for z in range(labels.shape[2]):
                if labels[x, y, z]:
                    own = labels[x, y, z] - 1
                    for axis, place in enumerate((x, y, z)):
                        boxes[own, axis, 0] = min(boxes[own, axis, 0], place) if sizes[own] else place
                        boxes[own, axis, 1] = max(boxes[own, axis, 1], place + 1)
                    sizes[own] += 1
    return boxes, sizes
