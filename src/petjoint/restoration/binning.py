"""Solving on a grid that suits the PSF.

Voxels much finer than the FWHM add no information: they come from resampling, or hold finer noise. Joining
them makes the result the same for any such grid, and the run faster.
"""

from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import from_matvec
from scipy import interpolate

from petjoint.model.image import Box, Image
from petjoint.model.patch import Patch, box_between, box_start, grow_box
from petjoint.model.psf import Psf

_LEAST_VOXELS_PER_FWHM = 1.75
_LEAST_LENGTH_VOX = 8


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
        sums, known, sizes = scan.data, scan.data != 0, np.ones((), np.float32)
        for axis, factor in enumerate(self.factors):
            starts = np.arange(0, self.shape[axis], factor)
            sums, known = (np.add.reduceat(each, starts, axis, np.float32) for each in (sums, known))
            sizes = np.multiply.outer(sizes, np.diff(starts, append=self.shape[axis]))
        affine = scan.affine @ from_matvec(np.diag(self.factors.astype(float)), (self.factors - 1) / 2)
        return replace(scan, data=np.where(2 * known > sizes, sums / np.maximum(known, 1), 0), affine=affine)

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
        return self._interpolated(Patch.whole(image), degree).values if self else image

    def fine_mask(self, mask: Patch) -> Patch:
        return self._interpolated(mask, 0)

    def fine_fractions(self, fractions: Patch) -> Patch:
        box = grow_box(fractions.box, 1, -(-np.array(self.shape) // self.factors))
        return self._interpolated(Patch(box, fractions.within(box)), 1)

    def _interpolated(self, patch: Patch, degree: int) -> Patch:
        box, values = self._fine_box(patch.box), patch.values
        for axis in np.flatnonzero(self.factors > 1):
            count, fine = values.shape[axis], np.arange(box[axis].stop - box[axis].start)
            if degree == 0 or count <= degree:
                values = values.take(fine // self.factors[axis], axis)
                continue
            places = np.clip((fine + 0.5) / self.factors[axis] - 0.5, 0, count - 1)
            weights = interpolate.make_interp_spline(np.arange(count), np.eye(count), degree)(places)
            # So that the fine voxels, and not a point between them, have the coarse voxel's value.
            if degree > 1:
                joining = fine // self.factors[axis] == np.arange(count)[:, None]
                weights = weights @ np.linalg.inv(joining @ weights / joining.sum(axis=1, keepdims=True))
            values = np.moveaxis(np.tensordot(weights.astype(np.float32), values, (1, axis)), 0, axis)
        return Patch(box, np.ascontiguousarray(values))
