"""Solving on a grid that suits the PSF.

Voxels much finer than the FWHM add no information: they come from resampling, or hold finer noise. Joining
them makes the result the same for any such grid, and the run faster.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from nibabel.affines import from_matvec

from petjoint.kernels.blocks import block_means
from petjoint.kernels.threads import parallel_map
from petjoint.model.image import Box, Image
from petjoint.model.patch import Patch, box_between, box_start, grow_box
from petjoint.model.psf import Psf

_LEAST_VOXELS_PER_FWHM = 1.75
_LEAST_LENGTH_VOX = 8
_LEAST_WEIGHT, _ROWS_AT_ONCE = 1e-7, 32


@dataclass(frozen=True, eq=False)
class Binning:
    """How many voxels are joined along each axis of an image of that shape, in the working layout."""

    factors: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def suiting(cls, scan: Image, psf: Psf | None) -> "Binning":
        fitting = np.divide(psf.fwhm_mm if psf else 0, scan.spacing_mm) / _LEAST_VOXELS_PER_FWHM
        most = np.array(scan.data.shape) // _LEAST_LENGTH_VOX
        return cls(np.maximum(np.minimum(fitting.astype(int), most), 1), scan.data.shape)

    def __bool__(self) -> bool:
        return bool(self.factors.max() > 1)

    def coarse(self, scan: Image) -> Image:
        """Each voxel is the mean of its parts that are not 0, or 0 if most of them are."""
        if not self:
            return scan
        affine = scan.affine @ from_matvec(np.diag(self.factors.astype(float)), (self.factors - 1) / 2)
        return replace(scan, data=block_means(scan.data, self.factors, skips_zeros=True), affine=affine)

    def coarse_fractions(self, fractions: Patch) -> Patch:
        start = box_start(fractions.box) // self.factors
        counts = -(-(box_start(fractions.box) + fractions.values.shape) // self.factors) - start
        values = fractions.within(box_between(start * self.factors, (start + counts) * self.factors))
        blocks = values.reshape(np.column_stack([counts, self.factors]).ravel())
        return Patch.at(start, blocks.mean(axis=(1, 3, 5), dtype=np.float32))

    def _fine_box(self, box: Box) -> Box:
        stop = np.array([side.stop for side in box]) * self.factors
        return box_between(box_start(box) * self.factors, np.minimum(stop, self.shape))

    def fine(self, image: np.ndarray, degree: int) -> np.ndarray:
        """A whole coarse image on the fine grid, by a spline of that degree."""
        return self._interpolated(Patch.whole(image), degree).values

    def fine_mask(self, mask: Patch) -> Patch:
        return self._interpolated(mask, 0)

    def fine_fractions(self, fractions: Patch) -> Patch:
        box = grow_box(fractions.box, 1, -(-np.array(self.shape) // self.factors))
        return self._interpolated(Patch(box, fractions.within(box)), 1)

    def _interpolated(self, patch: Patch, degree: int) -> Patch:
        if not self:
            return patch
        box, values = self._fine_box(patch.box), patch.values
        for axis in np.flatnonzero(self.factors > 1)[::-1]:
            count, fine, factor = (
                values.shape[axis],
                box[axis].stop - box[axis].start,
                int(self.factors[axis]),
            )
            if degree == 0 or count <= degree:
                values = values.take(np.arange(fine) // factor, axis)
            else:
                values = _mixed(values, axis, _spline_weights(count, fine, factor, degree))
        return Patch(box, values)


@lru_cache(maxsize=64)
def _spline_weights(coarse: int, fine: int, factor: int, degree: int) -> np.ndarray:
    """The matrix that takes a row of coarse voxels to its fine ones."""
    # Most scans are not binned, and need not wait for this import.
    from scipy import interpolate

    places = np.clip((np.arange(fine) + 0.5) / factor - 0.5, 0, coarse - 1)
    weights = interpolate.make_interp_spline(np.arange(coarse), np.eye(coarse), degree)(places)
    # So that the fine voxels, and not a point between them, have the coarse voxel's value.
    if degree > 1:
        joining = np.arange(fine) // factor == np.arange(coarse)[:, None]
        weights = weights @ np.linalg.inv(joining @ weights / joining.sum(axis=1, keepdims=True))
    return np.where(np.abs(weights) > _LEAST_WEIGHT, weights, 0).astype(np.float32)


def _mixed(values: np.ndarray, axis: int, weights: np.ndarray) -> np.ndarray:
    """A matrix applied along an axis, a few rows at a time, since each few are mostly zeros."""
    mixed = np.empty((*values.shape[:axis], len(weights), *values.shape[axis + 1 :]), np.float32)
    source, target = np.moveaxis(values, axis, 1), np.moveaxis(mixed, axis, 1)

    def fill(first: int) -> None:
        rows = slice(first, first + _ROWS_AT_ONCE)
        start, last = np.flatnonzero(weights[rows].any(axis=0))[[0, -1]]
        np.matmul(weights[rows, start : last + 1], source[:, start : last + 1], out=target[:, rows])

    parallel_map(fill, range(0, len(weights), _ROWS_AT_ONCE))
    return mixed
