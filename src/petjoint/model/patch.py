"""Values that fill only a box of an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from nibabel import orientations

from petjoint.model.image import Box, Image


def box_between(start: Sequence[int] | np.ndarray, stop: Sequence[int] | np.ndarray) -> Box:
    return (
        slice(int(start[0]), int(stop[0])),
        slice(int(start[1]), int(stop[1])),
        slice(int(start[2]), int(stop[2])),
    )


def box_start(box: Box) -> np.ndarray:
    return np.array([side.start for side in box])


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple([side.stop - side.start for side in box])


def grow_box(box: Box, margin_vox: int | np.ndarray, shape: Sequence[int]) -> Box:
    """The box with a margin on every side, kept within an image of that shape."""
    margins = margin_vox.tolist() if isinstance(margin_vox, np.ndarray) else [margin_vox] * 3
    x, y, z = [
        slice(int(max(side.start - margin, 0)), int(min(side.stop + margin, length)))
        for side, margin, length in zip(box, margins, shape, strict=False)
    ]
    return x, y, z


def box_around(mask: np.ndarray) -> Box:
    """The smallest box that holds the true voxels, of which there must be one."""
    across = np.asarray(mask.any(axis=0))
    used = [np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), across.any(axis=1), across.any(axis=0))]
    return box_between([line[0] for line in used], [line[-1] + 1 for line in used])


def corners(sides: Sequence[float] | np.ndarray) -> np.ndarray:
    """The eight corners of a box that reaches from 0 to `sides`."""
    return np.indices((2, 2, 2)).reshape(3, -1).T * sides


def shared_boxes(first: Box, second: Box) -> tuple[Box, Box] | None:
    """Where two boxes overlap, as an index into the first and one into the second."""
    in_first, in_second = [], []
    for one, other in zip(first, second, strict=True):
        low, high = max(one.start, other.start), min(one.stop, other.stop)
        if low >= high:
            return None
        in_first.append(slice(low - one.start, high - one.start))
        in_second.append(slice(low - other.start, high - other.start))
    return (in_first[0], in_first[1], in_first[2]), (in_second[0], in_second[1], in_second[2])


@dataclass(frozen=True, eq=False)
class Patch:
    """An image that is zero outside `box`, so that work on it follows its extent."""

    box: Box
    values: np.ndarray

    @classmethod
    def at(cls, start: Sequence[int] | np.ndarray, values: np.ndarray) -> Patch:
        """The values, with their first voxel at that index of the image."""
        return cls(box_between(start, np.add(start, values.shape)), values)

    @classmethod
    def whole(cls, image: np.ndarray) -> Patch:
        return cls.at((0, 0, 0), image)

    @property
    def count(self) -> int:
        """How many voxels are not 0."""
        return int(np.count_nonzero(self.values))

    def within(self, box: Box) -> np.ndarray:
        """A new array of the values in another box."""
        values = np.zeros(box_shape(box), self.values.dtype)
        if shared := shared_boxes(box, self.box):
            values[shared[0]] = self.values[shared[1]]
        return values

    def moved(self, source: Image, target: Image) -> Patch:
        """A patch of `source`, in the axis order of `target`, which holds the same voxels."""
        turn = _turn(source.affine.tobytes(), target.affine.tobytes())
        start = np.empty(3, int)
        for side, size, (axis, sign) in zip(self.box, source.data.shape, turn, strict=False):
            start[int(axis)] = side.start if sign > 0 else size - side.stop
        return Patch.at(start, orientations.apply_orientation(self.values, turn))


@lru_cache(maxsize=8)
def _turn(*affines: bytes) -> np.ndarray:
    """It takes longer to work out than to apply, and thousands of lesions share it."""
    source, target = (orientations.io_orientation(np.frombuffer(each).reshape(4, 4)) for each in affines)
    return orientations.ornt_transform(source, target)


def union_in(box: Box, masks: Sequence[Patch]) -> np.ndarray:
    union = np.zeros(box_shape(box), bool)
    for mask in masks:
        if shared := shared_boxes(box, mask.box):
            union[shared[0]] |= mask.values[shared[1]]
    return union


def added_up(patches: Sequence[Patch]) -> Patch:
    """Their sum or, for masks, their union."""
    if len(patches) == 1:
        return patches[0]
    starts = np.array([box_start(patch.box) for patch in patches])
    stops = starts + [patch.values.shape for patch in patches]
    first = starts.min(axis=0)
    values = np.zeros(stops.max(axis=0) - first, patches[0].values.dtype)
    for patch, start, stop in zip(patches, starts - first, stops - first, strict=True):
        values[box_between(start, stop)] += patch.values
    return Patch.at(first, values)
