"""The scan on a coarse grid.

Positions throughout this layer are in millimetres from the first voxel of the scan, along its working axes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from petjoint.kernels.blocks import block_means
from petjoint.kernels.blur import blur
from petjoint.kernels.compiling import kernel
from petjoint.kernels.trilinear import values_at
from petjoint.model.image import Image

_VOXEL_MM = 8.0
_LEAST_EXTENT_MM = (220, 140, 200)
# Less than this is no adult's trunk, and no hot organ or tumour is as large.
_LEAST_BODY_ML = 5000
_AIR_SHARE = 0.3
_FLAT = 1.05


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid whose first voxel lies at `start_mm`."""

    values: np.ndarray
    spacing_mm: np.ndarray
    start_mm: np.ndarray

    @classmethod
    def of(cls, scan: Image, voxel_mm: float, sigma_mm: float) -> Volume:
        """The scan, smoothed, on voxels of about that size."""
        factors = np.maximum(np.rint(voxel_mm / scan.spacing_mm), 1).astype(int)
        spacing_mm = scan.spacing_mm * factors
        values = blur(block_means(scan.data, factors), sigma_mm / spacing_mm)
        return cls(values, spacing_mm, (spacing_mm - scan.spacing_mm) / 2)

    def voxels(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - self.start_mm) / self.spacing_mm

    def nearest(self, points_mm: np.ndarray) -> np.ndarray:
        return _nearest(points_mm, self.start_mm, self.spacing_mm, self.values.shape)

    def summit(self, points_mm: np.ndarray) -> np.ndarray:
        """The highest of the points that no neighbouring voxel much exceeds or, if there is none, of all."""
        return points_mm[_highest_summit(self.values, self.nearest(points_mm))]

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        """The edges extend outward."""
        rows_mm = np.ascontiguousarray(points_mm, float).reshape(-1, 3)
        return values_at(self.values, self.start_mm, self.spacing_mm, rows_mm).reshape(points_mm.shape[:-1])


@kernel
def _nearest(points_mm: np.ndarray, start_mm: np.ndarray, spacing_mm: np.ndarray, shape: tuple) -> np.ndarray:
    voxels = np.empty(points_mm.shape, np.int64)
    for i, axis in np.ndindex(voxels.shape):
        place = np.rint((points_mm[i, axis] - start_mm[axis]) / spacing_mm[axis])
        voxels[i, axis] = min(max(place, 0), shape[axis] - 1)
    return voxels


@kernel
def _highest_summit(values: np.ndarray, voxels: np.ndarray) -> int:
    best, best_rank = 0, (False, np.float32(-np.inf))
    for i in range(len(voxels)):
        x, y, z = voxels[i, 0], voxels[i, 1], voxels[i, 2]
        if not best_rank[0] or values[x, y, z] > best_rank[1]:
            around = values[max(x - 1, 0) : x + 2, max(y - 1, 0) : y + 2, max(z - 1, 0) : z + 2]
            rank = around.max() <= _FLAT * values[x, y, z], values[x, y, z]
            if rank > best_rank:
                best, best_rank = i, rank
    return best


@dataclass(frozen=True, eq=False)
class Overview:
    """`tissue` is the body's median uptake, and `axis_mm` the middle of the body in each slice."""

    uptake: Volume
    tissue: float
    axis_mm: np.ndarray
    length_mm: float

    @classmethod
    def of(cls, scan: Image) -> Overview | None:
        """None if what the scan shows is too small to be a person's trunk."""
        extent_mm = scan.spacing_mm * scan.data.shape
        if (extent_mm < _LEAST_EXTENT_MM).any():
            return None
        uptake = Volume.of(scan, _VOXEL_MM, _VOXEL_MM / 2)
        coarse, spacing_mm = uptake.values, uptake.spacing_mm
        ordered = np.sort(coarse, axis=None)
        least_voxels = int(1000 * _LEAST_BODY_ML / spacing_mm.prod())
        tissue = ordered[-least_voxels]
        for _ in range(4):
            body_voxels = len(ordered) - np.searchsorted(ordered, _AIR_SHARE * tissue)
            tissue = ordered[-(body_voxels // 2)]
        if tissue <= 0:
            return None
        body = coarse > _AIR_SHARE * tissue
        # Weighing each row by its width squared lets the trunk outvote the arms.
        rows = [body.sum(axis=1) ** 2.0 + 1e-6, body.sum(axis=0) ** 2.0 + 1e-6]
        middle = [ndimage.gaussian_filter1d(np.arange(len(row)) @ row / row.sum(axis=0), 3) for row in rows]
        axis_mm = np.transpose([*middle, np.arange(coarse.shape[2])]) * spacing_mm + uptake.start_mm
        return cls(uptake, float(tissue), axis_mm, float(extent_mm[2] - scan.spacing_mm[2]))

    def mirrored(self) -> Overview:
        uptake, axis_mm = self.uptake, self.axis_mm.copy()
        axis_mm[:, 0] = (
            2 * uptake.start_mm[0] + (len(uptake.values) - 1) * uptake.spacing_mm[0] - axis_mm[:, 0]
        )
        return replace(self, uptake=replace(uptake, values=uptake.values[::-1].copy()), axis_mm=axis_mm)

    def axis_at(self, z_mm: np.ndarray) -> np.ndarray:
        axis_mm = along(self.axis_mm, z_mm)
        axis_mm[..., 2] = z_mm
        return axis_mm

    def holds(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm[..., 2] >= 0) & (points_mm[..., 2] <= self.length_mm)


def lattice(reach: tuple[int, int, int]) -> np.ndarray:
    """The whole numbers within a reach of 0 along each axis."""
    return np.indices(tuple(2 * each + 1 for each in reach)).reshape(3, -1).T - reach


def along(line_mm: np.ndarray, z_mm: np.ndarray) -> np.ndarray:
    """The columns of a line at some heights, or at its nearer end. Its third column is its own height."""
    line_mm = line_mm[np.argsort(line_mm[:, 2])]
    return np.stack([np.interp(z_mm, line_mm[:, 2], column) for column in line_mm.T], axis=-1)
