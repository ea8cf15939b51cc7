"""Aligned runs of one subject, and where a lesion of one lies in another."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.model.comparison import Alignment, Point, TimePoint, time_title
from petjoint.model.patch import Patch, box_start

_COVERED_SHARE = 0.5


class Timeline:
    """`alignments` are those of each follow-up to the baseline."""

    def __init__(self, runs: Sequence[TimePoint], alignments: Sequence[Alignment]) -> None:
        self.runs, self.alignments = runs, alignments
        self._matrices = [np.eye(4), *(each.matrix for each in alignments)]
        self._voxels = [_voxels_by_label(run) for run in runs]

    def title(self, time: int) -> str:
        return time_title(time, len(self.runs))

    def is_aligned(self, *times: int) -> bool:
        return all(self.alignments[time - 1].holds for time in times if time)

    def moved(self, point_mm: Point, time: int, other: int) -> Point:
        x, y, z = apply_affine(self._matrix(time, other), point_mm).tolist()
        return x, y, z

    def site(self, labels: Sequence[int], time: int, other: int) -> Patch | None:
        """These lesions' voxels in another scan, or None if that scan does not reach them."""
        source, target = self.runs[time].scan, self.runs[other].scan
        voxels = np.concatenate([self._voxels[time][label] for label in labels])
        to_other = np.linalg.inv(target.affine) @ self._matrix(time, other) @ source.affine
        moved = np.rint(apply_affine(to_other, voxels)).astype(int)
        moved = moved[((moved >= 0) & (moved < target.data.shape)).all(axis=1)]
        if len(moved) <= _COVERED_SHARE * len(voxels):
            return None
        start = moved.min(axis=0)
        mask = np.zeros(moved.max(axis=0) + 1 - start, bool)
        mask[tuple((moved - start).T)] = True
        return Patch.at(start, mask)

    def _matrix(self, time: int, other: int) -> np.ndarray:
        return self._matrices[other] @ np.linalg.inv(self._matrices[time])


def _voxels_by_label(run: TimePoint) -> dict[int, np.ndarray]:
    """A tiny lesion whose only voxel went to a neighbour has its centre."""
    boxes, to_voxels = dict(enumerate(ndimage.find_objects(run.labels), 1)), np.linalg.inv(run.scan.affine)
    return {
        lesion.label: np.argwhere(run.labels[box] == lesion.label) + box_start(box)
        if (box := boxes.get(lesion.label))
        else apply_affine(to_voxels, [lesion.centre_mm])
        for lesion in run.lesions
    }
