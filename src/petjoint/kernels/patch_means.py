"""The patch kernel: the sums of equations 4 and 5.

The rows of `patches` are two numbers that describe each voxel's patch, and F for the voxel. Volumes
arrive padded and flattened, so that each neighbour is a fixed offset and every inner loop is a plain row.
"""

import numpy as np

from petjoint.kernels.compiling import kernel, summing_kernel

RUN_VOXELS = 128
# A description this far from all others gets no weight: it marks padding.
FAR = np.float32(1e9)


@kernel
def _weight(first: float, second: float, strictness: float) -> np.float32:
    """exp(−d²) as (1 − d² / 8)⁸, within 0.04; a call to exp would stop vectorisation."""
    distance = strictness * (first * first + second * second)
    # The floor keeps the eighth power clear of denormal numbers, which are slow.
    root = max(np.float32(1) - np.float32(0.125) * distance, np.float32(0.001))
    root *= root
    root *= root
    return root * root


@kernel
def add_window(
    patches: np.ndarray, values: np.ndarray, offsets: np.ndarray, runs: np.ndarray, sums: np.ndarray
) -> None:
    """Add the local window, for the `RUN_VOXELS` voxels from each start in `runs`.

    The window is the voxel itself and those `offsets` to either side. `sums[0]` gathers the weights and
    `sums[1]` the weighted values.
    """
    first, second, weights, totals = patches[0], patches[1], sums[0], sums[1]
    for start in runs:
        strictness = np.reciprocal(np.square(patches[2, start : start + RUN_VOXELS]))
        for offset in offsets:
            for step in range(RUN_VOXELS):
                i = np.uint64(start + step)
                j, k = np.uint64(start + offset + step), np.uint64(start - offset + step)
                ahead = _weight(first[i] - first[j], second[i] - second[j], strictness[step])
                behind = _weight(first[i] - first[k], second[i] - second[k], strictness[step])
                weights[i] += ahead + behind
                totals[i] += ahead * values[j] + behind * values[k]
        for voxel in range(start, start + RUN_VOXELS):
            weights[voxel] += 1
            totals[voxel] += values[voxel]


@summing_kernel
def add_samples(patches: np.ndarray, voxels: np.ndarray, samples: np.ndarray, sums: np.ndarray) -> None:
    """Add to each of `voxels` the shared samples, whose rows are the two descriptions and the value."""
    firsts, seconds, values = samples[0], samples[1], samples[2]
    for voxel in voxels:
        first, second, strictness = (
            patches[0, voxel],
            patches[1, voxel],
            np.reciprocal(np.square(patches[2, voxel])),
        )
        weights = totals = np.float32(0)
        for sample in range(values.size):
            weight = _weight(first - firsts[sample], second - seconds[sample], strictness)
            weights += weight
            totals += weight * values[sample]
        sums[0, voxel] += weights
        sums[1, voxel] += totals
