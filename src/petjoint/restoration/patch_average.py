"""Equations 4 and 5: averages weighted by the likeness of patches, over a window and over class samples."""

import numpy as np

from petjoint.kernels.patch_means import FAR, RUN_VOXELS, add_samples, add_window
from petjoint.kernels.threads import parallel_map, voxelwise

WINDOW_RADIUS = 3
SAMPLES_PER_CLASS = 125
_LARGE_CLASS_SHARE = 0.3
_SAMPLE_POOL = 4000
_RUNS_PER_TASK = 256


def window_offsets(stride_vox: np.ndarray) -> np.ndarray:
    """The local window: the 7 × 7 × 7 cube without its corners, its points `stride_vox` apart."""
    cube = np.indices((2 * WINDOW_RADIUS + 1,) * 3).reshape(3, -1).T - WINDOW_RADIUS
    ball = cube[np.linalg.norm(cube, axis=1) < WINDOW_RADIUS + 0.5]
    # Each point is pulled in by part of a stride, since a regular lattice would print itself on the image.
    # The ball's second half mirrors its first, and so do the pulls.
    pull = np.random.default_rng(0).integers(stride_vox, size=ball.shape)
    return ball * stride_vox - np.sign(ball) * ((pull + pull[::-1]) % stride_vox)


def draw_samples(members: list[np.ndarray], values: np.ndarray) -> list[np.ndarray]:
    """For each class, random voxels from it and from the two beside it.

    They are spread evenly over a class's values, so that their mean is the class's. A small class gives
    fewer in proportion: a handful of noise spikes would otherwise pull a whole background up. A class gives
    the same samples to all three that see it, so no step forms where two classes meet.
    """
    large = _LARGE_CLASS_SHARE * sum(voxels.size for voxels in members)

    def draw(voxels: np.ndarray) -> np.ndarray:
        pool = np.random.default_rng(0).choice(voxels, min(voxels.size, _SAMPLE_POOL), replace=False)
        count = min(pool.size, int(np.ceil(SAMPLES_PER_CLASS * min(voxels.size / large, 1))))
        ranks = ((np.arange(count) + 0.5) * pool.size / max(count, 1)).astype(int)
        return pool[np.argsort(values[pool], kind="stable")[ranks]]

    drawn = [draw(voxels) for voxels in members]
    return [np.concatenate(drawn[max(own - 1, 0) : own + 2]) for own in range(len(members))]


class PatchAverage:
    """The weighted means of `values` at the voxels in `where`.

    The weight between voxels u and v is exp(−Σ (dᵤ − dᵥ)² / Fᵤ²), over the two `descriptions` d of
    their patches. The window's share of the sums does not depend on the classes, so it is taken once.
    """

    def __init__(
        self,
        values: np.ndarray,
        descriptions: tuple[np.ndarray, np.ndarray],
        filtering: np.ndarray,
        stride_vox: np.ndarray,
        where: np.ndarray,
    ) -> None:
        reach = WINDOW_RADIUS * stride_vox
        # The padding after each row and plane also serves as the padding before the next.
        rows, columns = values.shape[1:] + reach[1:]
        lead = reach[0] + 1 + RUN_VOXELS // (rows * columns) + 1
        self._padded_shape = (values.shape[0] + 2 * lead, rows, columns)
        self._inner = np.s_[lead:-lead, : values.shape[1], : values.shape[2]]
        rows_of_volumes = np.empty((4, np.prod(self._padded_shape)), np.float32)
        self._patches, self._values = rows_of_volumes[:3], rows_of_volumes[3]
        self._where = np.empty(self._values.size, bool)
        volumes = *descriptions, filtering, values, where
        fills, flats = (float(FAR), 0, 1, 0, 0), (*rows_of_volumes, self._where)
        parallel_map(lambda index: self._pad(volumes[index], fills[index], flats[index]), range(len(flats)))

        starts = np.arange(0, self._where.size, RUN_VOXELS)
        runs = starts[np.logical_or.reduceat(self._where, starts)]
        offsets = window_offsets(stride_vox) @ (rows * columns, columns, 1)
        ahead = offsets[offsets > 0]
        self._window = np.zeros((2, self._values.size), np.float32)
        parallel_map(
            lambda some: add_window(self._patches, self._values, ahead, some, self._window),
            np.array_split(runs, runs.size // _RUNS_PER_TASK + 1),
        )

    @property
    def values(self) -> np.ndarray:
        return self._unpad(self._values)

    def over_window(self, elsewhere: np.ndarray) -> np.ndarray:
        return self._means(self._window, elsewhere)

    def over_window_and_classes(self, labels: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
        """Each voxel also sees samples from its own class and from the two beside it."""
        padded = np.zeros(self._where.size, np.uint8)
        voxelwise(
            lambda label, used: (label + np.uint8(1)) * used,
            labels,
            self._unpad(self._where),
            out=self._unpad(padded),
        )
        members = parallel_map(lambda label: np.flatnonzero(padded == label), range(1, int(labels.max()) + 2))
        tasks = []
        for voxels, chosen in zip(members, draw_samples(members, self._values), strict=True):
            samples = np.stack([self._patches[0, chosen], self._patches[1, chosen], self._values[chosen]])
            parts = np.array_split(voxels, voxels.size // (_RUNS_PER_TASK * RUN_VOXELS) + 1)
            tasks += [(part, samples) for part in parts]
        sums = np.empty_like(self._window)
        parallel_map(lambda row: np.copyto(sums[row], self._window[row]), range(2))
        parallel_map(lambda task: add_samples(self._patches, *task, sums), tasks)
        return self._means(sums, elsewhere)

    def _pad(self, volume: np.ndarray, fill: float, flat: np.ndarray) -> None:
        flat.fill(fill)
        self._unpad(flat)[...] = volume

    def _unpad(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(self._padded_shape)[self._inner]

    def _means(self, sums: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
        weights, totals, where = map(self._unpad, (sums[0], sums[1], self._where))
        return voxelwise(
            lambda total, weight, used, other: np.where(used, total / (weight + ~used), other),
            totals,
            weights,
            where,
            elsewhere,
        )
