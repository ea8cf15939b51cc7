"""Turning a subject into voxels of true activity."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from petjoint.kernels.threads import parallel_map, slabs
from petjoint.model.image import Box
from petjoint.model.patch import box_between, box_shape
from petjoint.model.tables import FixedRow
from petjoint.phantoms.solids import Solid, Triple
from petjoint.phantoms.subject import Grid, Part, Subject

# Voxels that a surface may cross are cut into this many pieces along each axis.
_ORGAN_FINENESS = 2
_LESION_FINENESS = 4
_FIT_FINENESS = 3

Points = list[np.ndarray]


@dataclass(frozen=True)
class TrueLesion(FixedRow):
    """Volume, mean and RAS centre are those of the part of the lesion that lies within the image."""

    label: int
    name: str
    volume_ml: float
    mean: float
    centre_mm: Triple


@dataclass(frozen=True, eq=False)
class Canvas:
    """A grid, with the subject's centre at `shift_mm` and its axes along the columns of `turn`."""

    grid: Grid
    turn: np.ndarray
    shift_mm: np.ndarray

    def paint(self, subject: Subject) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[TrueLesion, ...]]:
        """The activity, the organ labels, the lesion labels and the lesions that are in view."""
        activity = np.zeros(self.grid.counts, np.float32)
        organs, lesions = np.zeros_like(activity, np.uint8), np.zeros_like(activity, np.uint16)
        for organ in subject.organs:
            self._paint_part(organ, _ORGAN_FINENESS, activity, organs, subject.organ_labels[organ.name])
        table = []
        for label, lesion in enumerate(subject.lesions, 1):
            voxels, total, *moments = self._paint_part(lesion, _LESION_FINENESS, activity, lesions, label)
            if voxels > 0:
                x, y, z = (self.grid.affine[:3] @ [*np.divide(moments, voxels), 1]).tolist()
                volume_ml = voxels * float(self.grid.spacing_mm.prod()) / 1000
                table.append(TrueLesion(label, lesion.name, volume_ml, total / voxels, (x, y, z)))
        return activity, organs, lesions, tuple(table)

    def shares(self, solid: Solid) -> np.ndarray:
        """The share of each voxel of the grid that lies inside a small solid."""
        box = box_between((0, 0, 0), self.grid.counts)
        return self._shares(solid, self._points(solid, list(np.ogrid[box])), _FIT_FINENESS)

    def _paint_part(
        self, part: Part, fineness: int, activity: np.ndarray, labels: np.ndarray, label: int
    ) -> list[float]:
        """Paint it, and return its size in voxels, its summed uptake and its three first moments."""
        whole = self._box_of(part.solid)
        if 0 in box_shape(whole):
            return [0.0] * 5

        def paint_slab(slab: slice) -> list[float]:
            box = (slice(whole[0].start + slab.start, whole[0].start + slab.stop), whole[1], whole[2])
            indices = np.ogrid[box]
            points = self._points(part.solid, list(indices))
            shares = self._shares(part.solid, points, fineness)
            uptake = shares * (part.uptake(*points) if callable(part.uptake) else part.uptake)
            activity[box] = activity[box] * (1 - shares) + uptake
            labels[box][shares >= 0.5] = label
            columns = shares.sum(axis=2, keepdims=True, dtype=float)
            planes = shares.sum(axis=(0, 1), dtype=float)
            moments = [
                np.sum(sums * at) for sums, at in zip((columns, columns, planes), indices, strict=True)
            ]
            return [planes.sum(), uptake.sum(dtype=float), *moments]

        return np.sum(parallel_map(paint_slab, slabs(box_shape(whole))), axis=0).tolist()

    def _centre_vox(self, solid: Solid) -> np.ndarray:
        return (self.turn @ solid.centre_mm + self.shift_mm - self.grid.affine[:3, 3]) / self.grid.spacing_mm

    def _box_of(self, solid: Solid) -> Box:
        centre, reach = self._centre_vox(solid), np.abs(self.turn) @ solid.reach_mm / self.grid.spacing_mm
        start, stop = np.clip([np.floor(centre - reach), np.ceil(centre + reach) + 1], 0, self.grid.counts)
        return box_between(start, stop)

    def _points(self, solid: Solid, indices: Points) -> Points:
        """Voxel positions in the solid's own frame. Without rotation, open grids stay open."""
        offsets = [
            ((index - centre) * step).astype(np.float32)
            for index, centre, step in zip(
                indices, self._centre_vox(solid), self.grid.spacing_mm, strict=True
            )
        ]
        return [
            reduce(np.add, (weight * offset for weight, offset in zip(axis, offsets, strict=True) if weight))
            for axis in self.turn.T.tolist()
        ]

    def _shares(self, solid: Solid, points: Points, fineness: int) -> np.ndarray:
        """The share of each voxel that lies inside the solid."""
        spacing = self.grid.spacing_mm
        distance = solid.distance_mm(*points)
        shares = (distance < 0).astype(np.float32)
        edge = np.nonzero(np.abs(distance) < 0.75 * np.linalg.norm(spacing))
        pieces = (np.indices((fineness,) * 3).reshape(3, -1, 1) + 0.5) / fineness - 0.5
        nudges = np.tensordot(self.turn.T * spacing, pieces, 1).astype(np.float32)
        fine = [
            np.broadcast_to(axis, shares.shape)[edge] + nudge
            for axis, nudge in zip(points, nudges, strict=True)
        ]
        # A ramp one piece wide stands for the part of a piece that the surface cuts off.
        ramp = 0.5 - solid.distance_mm(*fine) * float(fineness / spacing.mean())
        shares[edge] = np.clip(ramp, 0, 1).mean(axis=0)
        return shares
