"""A user's regions, made to fill the image exactly once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from petjoint.correction.classic.pieces import cut_up
from petjoint.kernels.blur import blur, reach_vox
from petjoint.kernels.shares import enter_patch, paint_voxels, sum_by_region
from petjoint.kernels.threads import parallel_map, slabs
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch, box_around, box_start, grow_box
from petjoint.model.region import Region
from petjoint.model.wording import listed

BACKGROUND_LABEL = 0
MOST_REGIONS = 5000
# A voxel's fractions may miss a sum of 1 by this much through rounding.
_ROUNDING = 0.05
_FLOAT_ROUNDING = 1e-5
# Probabilities from separate models add up to a little over 1. Past this, two regions claim the same tissue.
_FAR_OVER_ONE = 1.25
# Contours drawn side by side do so in a few voxels. A mean is wrong by about the share that is lost.
_MOST_LOST = 0.02
_NAMED_AT_MOST = 8


def name_regions(regions: Sequence[Region]) -> str:
    """The regions as a message names them."""
    names = [
        f"{region.label}" if region.name in ("", f"{region.label}") else f"{region.label} ({region.name})"
        for region in regions
    ]
    return f"region{'s' * (len(names) > 1)} {listed(names, _NAMED_AT_MOST)}"


def sparse_rows(rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_array:
    """The square matrix whose rows have these columns and values."""
    columns, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), (len(rows),) * 2)


def blur_patch(patch: Patch, sigma_vox: np.ndarray, shape: tuple[int, ...]) -> Patch:
    """The same as blurring the whole image of that shape, at the cost of the patch's extent."""
    box = grow_box(patch.box, reach_vox(sigma_vox), shape)
    return Patch(box, blur(patch.values if box == patch.box else patch.within(box), sigma_vox))


class Partition:
    """Regions whose fractions sum to 1 in every voxel.

    Attributes
    ----------
    regions
        The given regions that hold a voxel, and last the background, if they leave one.
    empty
        The given regions that hold none.
    is_given
        For each of `regions`, false only for that background.
    pieces
        Each region's fractions, as patches that leave out most of the empty space in its box.
    notes
        What had to be changed.
    """

    def __init__(self, regions: Sequence[Region], shape: tuple[int, ...], sigma_vox: np.ndarray) -> None:
        if len(regions) > MOST_REGIONS:
            raise PetjointError(
                f"There are {len(regions)} regions, and the limit is {MOST_REGIONS}. Check that the file "
                "holds labels and not intensities."
            )
        self.shape, self._shape = shape, np.array(shape)
        self.notes: list[str] = []
        reach = reach_vox(sigma_vox)
        pieces = parallel_map(lambda region: cut_up(region.fractions, reach), regions)
        self.regions = [region for region, own in zip(regions, pieces, strict=True) if own]
        self.pieces = [own for own in pieces if own]
        if not self.regions:
            raise PetjointError("No region has a voxel in the scan. Check that the two are aligned.")
        self.empty = [region for region, own in zip(regions, pieces, strict=True) if not own]
        given = len(self.regions)
        self._fill_once()
        self.is_given = np.arange(len(self.regions)) < given
        self._table = self._tabulate()

    def __len__(self) -> int:
        return len(self.regions)

    def sums(self, patch: Patch) -> np.ndarray:
        values = np.ascontiguousarray(patch.values, np.float32)
        return sum_by_region(values, box_start(patch.box), self._shape, len(self), *self._table)

    def image_sums(self, image: np.ndarray) -> np.ndarray:
        boxes = [(slab, slice(0, self.shape[1]), slice(0, self.shape[2])) for slab in slabs(self.shape)]
        return np.sum(parallel_map(lambda box: self.sums(Patch(box, image[box])), boxes), axis=0)

    def paint(self, means: np.ndarray) -> np.ndarray:
        image, means = np.empty(self.shape, np.float32), means.astype(np.float32)
        starts, members, shares = self._table
        parallel_map(
            lambda slab: paint_voxels(
                means, starts[slab.start * image[0].size :], members, shares, image[slab].ravel()
            ),
            slabs(self.shape),
        )
        return image

    def transfer(self, *sigmas_vox: np.ndarray) -> sparse.csr_array:
        """Element (i, j) is what region j sums of region i, once that is blurred by each width in turn."""

        def spill(pieces: list[Patch]) -> tuple[np.ndarray, np.ndarray]:
            for sigma_vox in sigmas_vox:
                pieces = [blur_patch(piece, sigma_vox, self.shape) for piece in pieces]
            sums = np.sum([self.sums(piece) for piece in pieces], axis=0)
            reached = np.flatnonzero(sums)
            return reached, sums[reached]

        return sparse_rows(parallel_map(spill, self.pieces))

    @cached_property
    def overlaps(self) -> sparse.csr_array:
        """The transfer matrix of no blur. It is diagonal unless regions share voxels."""
        _, members, shares = self._table
        if members.size == np.prod(self.shape):
            return sparse.diags_array(self.image_sums(shares.reshape(self.shape)), format="csr")
        return self.transfer()

    @cached_property
    def sizes_vox(self) -> np.ndarray:
        return self.overlaps.sum(axis=1)

    def _fill_once(self) -> None:
        covered = np.zeros(self.shape, np.float32)
        for own in self.pieces:
            for piece in own:
                covered[piece.box] += piece.values
        least, most = covered.min(), covered.max()
        if most > 1 + _ROUNDING:
            self._check_overlap(covered)
        if least > 1 - _ROUNDING:
            if max(most - 1, 1 - least) > _FLOAT_ROUNDING:
                self._divide(covered)
            return
        if most > 1 + _FLOAT_ROUNDING:
            self._divide(np.maximum(covered, 1))
        uncovered = covered < 1 - _FLOAT_ROUNDING
        box = box_around(uncovered)
        background = Patch(box, np.ascontiguousarray(np.subtract(1, covered, out=covered)[box]))
        np.multiply(background.values, uncovered[box], out=background.values)
        self.regions.append(Region(BACKGROUND_LABEL, "background", background))
        self.pieces.append([background])

    def _check_overlap(self, covered: np.ndarray) -> None:
        excess = (1 - 1 / np.maximum(covered, 1)) * (covered > _FAR_OVER_ONE)
        lost = np.array(
            [
                sum(np.vdot(piece.values, excess[piece.box]) for piece in own)
                / sum(piece.values.sum() for piece in own)
                for own in self.pieces
            ]
        )
        worst = self.regions[lost.argmax()].fractions
        if lost.max() > _MOST_LOST:
            contested = Patch(worst.box, (worst.values > 0) & (covered[worst.box] > _FAR_OVER_ONE))
            rivals = [
                region
                for region in self.regions
                if region.fractions.values[contested.within(region.fractions.box)].any()
            ]
            raise PetjointError(
                f"Cannot tell apart {name_regions(rivals)}, which overlap: their fractions add up to as "
                f"much as {covered.max():.3g}. Give each voxel to one region, or pick regions that do "
                "not overlap with --regions FILE:NAME,NAME."
            )
        self.notes.append(
            f"The regions overlap in {np.count_nonzero(covered > 1 + _ROUNDING)} voxels, which were shared "
            "out in proportion."
        )

    def _divide(self, divisor: np.ndarray) -> None:
        for index, region in enumerate(self.regions):
            whole = Patch(region.fractions.box, region.fractions.values / divisor[region.fractions.box])
            self.regions[index] = replace(region, fractions=whole)
            self.pieces[index] = [Patch(piece.box, whole.within(piece.box)) for piece in self.pieces[index]]

    def _tabulate(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = np.zeros(np.prod(self.shape) + 1, np.uint32)
        counts = starts[:-1].reshape(self.shape)
        for own in self.pieces:
            for piece in own:
                counts[piece.box] += piece.values > 0
        np.cumsum(starts, dtype=np.uint32, out=starts)
        table = starts, np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.float32)
        for index, own in enumerate(self.pieces):
            for piece in own:
                enter_patch(piece.values, box_start(piece.box), self._shape, index, *table)
        return table
