"""Cutting a thin or scattered region into patches that leave out the empty space in its box."""

from collections.abc import Sequence

import numpy as np

from petjoint.kernels.shares import occupied_tiles
from petjoint.model.patch import Patch, box_between, box_start

# Setting up the blur of one patch costs as much as blurring this many voxels.
_PATCH_COST_VOX = 15_000


def cut_up(patch: Patch, reach_vox: np.ndarray) -> list[Patch]:
    """The patch in one piece or in tiles, whichever is quicker to blur. An empty patch has none."""
    values = np.ascontiguousarray(patch.values)
    tiles = occupied_tiles(values, 12 + 4 * int(reach_vox.max()))
    if not len(tiles):
        return []
    whole = np.concatenate([tiles[:, :3].min(axis=0), tiles[:, 3:].max(axis=0)])[None]

    def cost(boxes: np.ndarray) -> int:
        return (np.prod(boxes[:, 3:] - boxes[:, :3] + 2 * reach_vox, axis=1) + _PATCH_COST_VOX).sum()

    corner = box_start(patch.box)
    return [
        Patch.at(start + corner, np.ascontiguousarray(values[box_between(start, stop)], np.float32))
        for start, stop in min(whole, tiles, key=cost).reshape(-1, 2, 3)
    ]


def islands(pieces: Sequence[Patch], reach_vox: np.ndarray) -> list[Patch]:
    """The pieces joined into patches that lie beyond one another's reach."""
    starts = np.array([box_start(piece.box) for piece in pieces])
    stops = starts + [piece.values.shape for piece in pieces]
    groups = np.arange(len(pieces))
    for start, stop in zip(starts, stops, strict=True):
        near = ((starts < stop + reach_vox) & (start < stops + reach_vox)).all(axis=1)
        groups[np.isin(groups, groups[near])] = groups[near].min()
    joined = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group).tolist()
        start, stop = starts[members].min(axis=0), stops[members].max(axis=0)
        values = np.zeros(stop - start, np.float32)
        for member in members:
            values[box_between(starts[member] - start, stops[member] - start)] = pieces[member].values
        joined.append(Patch(box_between(start, stop), values))
    return joined
