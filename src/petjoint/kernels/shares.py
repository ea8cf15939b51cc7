"""Which regions share each voxel, as a sparse table, so that no work grows with the number of regions.

Voxel v of the flattened image has the entries `starts[v]` up to `starts[v + 1]` of `members` and `shares`.
A patch is given by its values and by the `corner` of its box in an image of the given `shape`.

scipy.sparse cannot sum over a box without first copying its rows, which makes the GTM four times as slow.
"""

import numpy as np

from petjoint.kernels.compiling import kernel


@kernel
def _row_start(corner: np.ndarray, shape: np.ndarray, x: int, y: int) -> int:
    return ((corner[0] + x) * shape[1] + corner[1] + y) * shape[2] + corner[2]


@kernel
def enter_patch(
    values: np.ndarray,
    corner: np.ndarray,
    shape: np.ndarray,
    region: int,
    starts: np.ndarray,
    members: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill in one region's entries. `starts` begins at each voxel's end, and moves down to its start."""
    for x in range(values.shape[0]):
        for y in range(values.shape[1]):
            row = starts[_row_start(corner, shape, x, y) :]
            for z in range(values.shape[2]):
                if values[x, y, z] > 0:
                    row[z] -= 1
                    members[row[z]], shares[row[z]] = region, values[x, y, z]


@kernel
def sum_by_region(
    values: np.ndarray,
    corner: np.ndarray,
    shape: np.ndarray,
    count: int,
    starts: np.ndarray,
    members: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    sums = np.zeros(count)
    # Neighbours mostly share a region, and a running sum is quicker than one in memory.
    region, running = members[0], 0.0
    for x in range(values.shape[0]):
        for y in range(values.shape[1]):
            row, line = starts[_row_start(corner, shape, x, y) :], values[x, y]
            own_members, own_shares = members[row[0] : row[line.size]], shares[row[0] : row[line.size]]
            # Every voxel has an entry, so a row with no more entries than voxels has no shared voxel.
            shared, z = own_members.size > line.size, np.uint64(0)
            for entry in range(own_members.size):
                if own_members[entry] != region:
                    sums[region] += running
                    region, running = own_members[entry], 0.0
                if shared:
                    z += np.uint64(row[0] + entry == row[z + np.uint64(1)])
                else:
                    z = np.uint64(entry)
                running += line[z] * np.float64(own_shares[entry])
    sums[region] += running
    return sums


@kernel
def paint_voxels(
    means: np.ndarray, starts: np.ndarray, members: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    for voxel in range(out.size):
        entry, end, value = starts[voxel], starts[voxel + 1], np.float32(0)
        while entry < end:
            value += means[members[entry]] * shares[entry]
            entry += np.uint32(1)
        out[voxel] = value


@kernel
def occupied_tiles(values: np.ndarray, side: int) -> np.ndarray:
    """For each cube of that side with a positive value, the start and stop of the box around those."""
    nx, ny, nz = values.shape
    bounds = np.zeros((-(-nx // side), -(-ny // side), -(-nz // side), 6), np.int64)
    bounds[..., :3] = max(nx, ny, nz)
    column = np.empty(nz, np.bool_)
    for x in range(nx):
        for y in range(ny):
            line, used = values[x, y], False
            for z in range(nz):
                column[z] = line[z] > 0
                used |= column[z]
            if not used:
                continue
            for z in range(nz):
                if column[z]:
                    tile = x // side, y // side, z // side
                    for axis, position in enumerate((x, y, z)):
                        bounds[tile][axis] = min(bounds[tile][axis], position)
                        bounds[tile][axis + 3] = max(bounds[tile][axis + 3], position + 1)
    tiles = bounds.reshape(-1, 6)
    return tiles[tiles[:, 3] > 0]
