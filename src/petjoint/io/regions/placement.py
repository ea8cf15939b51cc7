"""Carrying regions from the grid that they were drawn on to a scan's, by world position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_around, box_start, corners
from petjoint.model.region import Region, no_voxels
from petjoint.model.wording import applicable, listed

# Converters round positions differently, and scanners space their slices a little unevenly.
SAME_PLACE_VOX = 0.1
_ROUNDING = 1e-4
_SAMPLES_PER_AXIS = (3, 8)
_CUT_SHARE = 0.01
_NAMED_IN_A_NOTE = 5

PlacedRegions = tuple[list[Region], tuple[str, ...]]
"""Regions on a scan's grid, and what a user should know about them."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """A region as its file has it: fractions of the voxels of a grid with that affine and shape."""

    label: int
    name: str
    fractions: Patch
    affine: np.ndarray
    shape: tuple[int, ...]


def place_regions(drawings: Iterable[Drawing], grid: Image) -> PlacedRegions:
    """The share of each of the grid's voxels that lies in each drawing. Volumes are kept."""
    regions, outside, cut, drawn_corners, resampled = [], [], [], [], False
    transfer = None
    for drawing in drawings:
        if transfer is None or transfer.affine is not drawing.affine:
            transfer = _Transfer(drawing.affine, drawing.shape, grid)
        drawn = _trimmed(drawing.fractions)
        region = Region(drawing.label, drawing.name, transfer.carry(drawn))
        regions.append(region)
        if drawn.values.any():
            edges = _corners(box_start(drawn.box), drawn.values.shape)
            drawn_corners.append(apply_affine(drawing.affine, edges))
            resampled |= transfer.snapped is None
            if region.is_empty:
                outside.append(region)
            elif transfer.leaves_grid(edges) and (
                region.fractions.values.sum(dtype=float)
                < (1 - _CUT_SHARE) * drawn.values.sum(dtype=float) * abs(np.linalg.det(transfer.to_grid))
            ):
                cut.append(region)
    if outside and len(outside) == len(drawn_corners):
        scan_corners = apply_affine(grid.affine, _corners(np.zeros(3), grid.data.shape[:3]))
        raise PetjointError(
            f"The regions miss the scan: they span {_span(np.concatenate(drawn_corners))}, and the scan "
            f"{_span(scan_corners)}. Check that they were drawn on this scan, or on an image aligned with it."
        )
    blank = [region for region in regions if region.is_empty and region not in outside]
    notes = {
        "The regions were drawn on another grid, and were resampled by world position.": resampled,
        f"Outside the scan: {_labels(outside)}.": outside,
        f"Partly outside the scan, and cut at its edge: {_labels(cut)}.": cut,
        f"Empty in the region file: {_labels(blank)}.": blank,
        "The region file holds no region.": not regions,
    }
    return regions, applicable(notes)


def grid_match(image: Image, grid: Image) -> int:
    """2 if the two have the same voxels in some order, 1 if one is a crop of the other, and else 0."""
    if _Transfer(image.affine, image.data.shape[:3], grid).snapped is None:
        return 0
    return 1 + image.canonical(copy=False).same_grid(grid.canonical(copy=False))


@dataclass(eq=False)
class _Transfer:
    affine: np.ndarray
    shape: tuple[int, ...]
    grid: Image

    @cached_property
    def to_grid(self) -> np.ndarray:
        return np.linalg.inv(self.grid.affine) @ self.affine

    @cached_property
    def aligned(self) -> np.ndarray | None:
        """`to_grid`, if each axis runs along one of the grid's."""
        matrix = self.to_grid[:3, :3]
        main = np.abs(matrix) == np.abs(matrix).max(axis=0)
        if not (main.sum(axis=1) == 1).all():
            return None
        return self._if_close(matrix * main, whole=False)

    @cached_property
    def snapped(self) -> np.ndarray | None:
        """`to_grid`, if the voxels are the grid's own in some order."""
        if self.aligned is None or not (np.abs(np.round(self.aligned[:3, :3])).sum(axis=0) == 1).all():
            return None
        return self._if_close(np.round(self.aligned[:3, :3]), whole=True)

    def _if_close(self, matrix: np.ndarray, *, whole: bool) -> np.ndarray | None:
        centre = (np.array(self.shape) - 1) / 2
        offset = apply_affine(self.to_grid, centre) - matrix @ centre
        simpler = from_matvec(matrix, np.round(offset) if whole else offset)
        errors = apply_affine(simpler - self.to_grid, _corners(np.zeros(3), self.shape))
        return simpler if np.abs(errors).max() < SAME_PLACE_VOX else None

    def leaves_grid(self, edges: np.ndarray) -> bool:
        reached = apply_affine(self.to_grid, edges) + 0.5
        return bool((reached < 0).any() or (reached > self.grid.data.shape[:3]).any())

    def carry(self, drawn: Patch) -> Patch:
        to_grid = next(each for each in (self.snapped, self.aligned, self.to_grid) if each is not None)
        from_patch = to_grid @ from_matvec(np.eye(3), box_start(drawn.box))
        edges = apply_affine(from_patch, _corners(np.zeros(3), drawn.values.shape)) + 0.5
        start = np.clip(np.floor(edges.min(axis=0) + _ROUNDING), 0, self.grid.data.shape[:3]).astype(int)
        stop = np.clip(np.ceil(edges.max(axis=0) - _ROUNDING), 0, self.grid.data.shape[:3]).astype(int)
        if (stop <= start).any():
            return no_voxels()
        to_box, shape = from_matvec(np.eye(3), -start) @ from_patch, tuple(stop - start)
        if self.snapped is not None:
            patch = Patch.at(start, np.ascontiguousarray(_reordered(drawn.values, to_box, shape)))
            return _trimmed(patch) if patch.values.size < drawn.values.size else patch
        values = (_sampled if self.aligned is None else _overlapped)(
            drawn.values.astype(np.float32, copy=False), to_box, shape
        )
        # Whole and half voxels come out exact, so that every converter's file gives the same mask.
        values = np.round(np.minimum(values, 1), 4)
        return _trimmed(Patch.at(start, values))


def _reordered(values: np.ndarray, to_box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    values = values.transpose(np.abs(to_box[:3, :3]).argmax(axis=1))
    for axis, (step, offset) in enumerate(zip(to_box[:3, :3].sum(axis=1), to_box[:3, 3], strict=True)):
        first = round(-offset if step > 0 else values.shape[axis] - 1 - offset)
        before = (slice(None),) * axis
        values = values[(*before, slice(None, None, round(step)))][
            (*before, slice(first, first + shape[axis]))
        ]
    return values


def _overlapped(values: np.ndarray, to_box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Exact shares, since the overlap of two aligned voxels is a product over the axes."""
    values = values.transpose(np.abs(to_box[:3, :3]).argmax(axis=1))
    for step, offset, length in zip(to_box[:3, :3].sum(axis=1), to_box[:3, 3], shape, strict=True):
        apart = (offset + step * np.arange(values.shape[0]))[:, None] - np.arange(length)
        overlaps = np.minimum(apart + abs(step) / 2, 0.5) - np.maximum(apart - abs(step) / 2, -0.5)
        values = np.tensordot(values, np.maximum(overlaps, 0).astype(np.float32), (0, 0))
    return values


def _sampled(values: np.ndarray, to_box: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Shares from evenly spaced points in each voxel."""
    from petjoint.kernels.sampling import mean_of_nearest

    to_drawn = np.linalg.inv(to_box)
    counts = np.clip(np.ceil(np.linalg.norm(to_drawn[:3, :3], axis=0)), *_SAMPLES_PER_AXIS).astype(int)
    points = np.array(list(product(*[(np.arange(count) + 0.5) / count - 0.5 for count in counts])))
    shares = np.empty(shape, np.float32)
    mean_of_nearest(values, to_drawn, points @ to_drawn[:3, :3].T, shares)
    return shares


def _trimmed(patch: Patch) -> Patch:
    used = patch.values.astype(bool, copy=False)
    if not used.any():
        return no_voxels()
    box = box_around(used)
    start, values = box_start(patch.box) + box_start(box), patch.values[box]
    kind = bool if values.dtype == bool else np.float32
    return Patch.at(start, np.ascontiguousarray(values, kind))


def _corners(start: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The outer corners of a box of voxels."""
    return start - 0.5 + corners(shape)


def _span(points_mm: np.ndarray) -> str:
    ranges = zip("xyz", points_mm.min(axis=0), points_mm.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in ranges) + " mm"


def _labels(regions: list[Region]) -> str:
    """By label, since notes go into reports, and a name may come from a file named after its patient."""
    return listed([f"label {region.label}" for region in regions], _NAMED_IN_A_NOTE)
