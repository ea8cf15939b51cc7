"""Regions in a DICOM RT Structure Set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset

from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.io.regions.placement import SAME_PLACE_VOX, Drawing
from petjoint.io.regions.planes import distinct_planes, empty_stack, evenly_stacked, slice_edges_mm
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.region import no_voxels

_EXCLUSIVE = "CLOSEDPLANAR_XOR"
_CLOSED = ("CLOSED_PLANAR", "INTERPOLATED_PLANAR", _EXCLUSIVE)
_PIXELS_PER_VOXEL = 4
_FLAT_VOX = 0.25
_ON_CENTRE_VOX = 0.05
# A contour with this much of it inside the others is a hole in them.
_HOLE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class _Structure:
    """`outlines` are in the voxels of `frame`, and `planes` has the index of each in `planes_mm`."""

    frame: np.ndarray
    outlines: list[np.ndarray]
    planes_mm: np.ndarray
    planes: np.ndarray
    on_slices: bool
    on_centres: bool
    is_exclusive: bool


def contour_drawings(structures: Dataset, grid: Image) -> Iterator[Drawing]:
    """Contours on the scan's own slices take the voxels whose centres they hold; others take fractions."""
    names = {int(roi.ROINumber): str(roi.get("ROIName") or "") for roi in structures.StructureSetROISequence}
    contours: dict[int, list[Dataset]] = {number: [] for number in names}
    for roi in structures.get("ROIContourSequence") or []:
        closed = [each for each in roi.get("ContourSequence") or [] if each.ContourGeometricType in _CLOSED]
        contours.setdefault(int(roi.ReferencedROINumber), []).extend(closed)
    drawn = {number: found for number, each in contours.items() if (found := _structure(each, grid))}
    for number in contours:
        if number not in drawn:
            yield Drawing(number, names.get(number, ""), no_voxels(), grid.affine, (1, 1, 1))
            continue
        normal = drawn[number].frame[:3, 2]
        parallel_mm = [each.planes_mm for each in drawn.values() if _are_parallel(each.frame[:3, 2], normal)]
        values, affine = _fill(drawn[number], parallel_mm, number)
        yield Drawing(number, names.get(number, ""), Patch.whole(values), affine, values.shape)


def _structure(contours: list[Dataset], grid: Image) -> _Structure | None:
    outlines_mm = [points for points in map(_points_mm, contours) if len(points)]
    if not outlines_mm:
        return None
    frame = _frame(outlines_mm, grid)
    outlines = [apply_affine(np.linalg.inv(frame), points) for points in outlines_mm]
    slices, points = np.array([each[:, 2].mean() for each in outlines]), np.concatenate(outlines)[:, :2]
    on_slices = np.array_equal(frame[:, 3], grid.affine[:, 3]) and _are_whole(slices, SAME_PLACE_VOX)
    planes = distinct_planes((np.round(slices) if on_slices else slices) * np.linalg.norm(frame[:3, 2]))
    # Programs that trace a mask go through the centres of its outer voxels.
    on_centres = on_slices and _are_whole(points, _ON_CENTRE_VOX)
    is_exclusive = any(each.ContourGeometricType == _EXCLUSIVE for each in contours)
    return _Structure(frame, outlines, *planes, on_slices, on_centres, is_exclusive)


def _are_whole(numbers: np.ndarray, tolerance: float) -> bool:
    return bool(np.abs(numbers - np.round(numbers)).max() < tolerance)


def _points_mm(contour: Dataset) -> np.ndarray:
    # The raw text is parsed at once, since pydicom would make an object of each number.
    value = contour.get_item("ContourData").value
    numbers = value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value
    points = np.array(numbers or [], float).reshape(-1, 3)
    if not (np.abs(points) < 1e5).all():
        raise ValueError("a contour's point has no real position")
    return apply_affine(LPS_TO_RAS, points)


def _are_parallel(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(abs(first @ second) > 0.9999 * np.linalg.norm(first) * np.linalg.norm(second))


def _frame(outlines: list[np.ndarray], grid: Image) -> np.ndarray:
    """An affine whose first two axes lie in the contours' planes: the scan's own, turned, if it can be."""
    spreads = np.concatenate([points - points.mean(axis=0) for points in outlines])
    off_plane_vox = np.abs(spreads @ np.linalg.inv(grid.affine[:3, :3]).T).max(axis=0)
    # Points and lines lie in several planes, and then the axial one is meant.
    off_plane_vox[np.abs(grid.affine[2, :3] / grid.spacing_mm).argmax()] -= _ON_CENTRE_VOX / 2
    across = int(off_plane_vox.argmin())
    if off_plane_vox[across] < SAME_PLACE_VOX / 2:
        return grid.affine[:, [(across + 1) % 3, (across + 2) % 3, across, 3]]
    axes = np.linalg.eigh(spreads.T @ spreads)[1][:, ::-1]
    if np.abs(spreads @ axes[:, 2]).max() > _FLAT_VOX * grid.spacing_mm.min():
        raise PetjointError("A structure's contours are not in parallel planes. Export it as a label map.")
    return from_matvec(axes * grid.spacing_mm.min(), outlines[0][0])


def _fill(structure: _Structure, parallel_mm: list[np.ndarray], label: int) -> tuple[np.ndarray, np.ndarray]:
    """A stack of filled contours, and its affine."""
    slice_mm = float(np.linalg.norm(structure.frame[:3, 2]))
    edges_mm = slice_edges_mm(structure.planes_mm, parallel_mm, slice_mm, is_sure=structure.on_slices)
    is_of_voxels = structure.on_centres or (structure.on_slices and np.allclose(np.diff(edges_mm), slice_mm))
    pixels = 1 if is_of_voxels else _PIXELS_PER_VOXEL
    points = np.concatenate(structure.outlines)[:, :2]
    low, high = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    origin = low - 0.5 + 0.5 / pixels
    planes = empty_stack([len(edges_mm), *((high - low + 1) * pixels)], bool, label)
    for index, plane in enumerate(planes):
        outlines = (structure.outlines[own][:, :2] for own in np.flatnonzero(structure.planes == index))
        _fill_plane(plane, [(outline - origin) * pixels for outline in outlines], structure)
    values, first_mm, step_mm = evenly_stacked(np.moveaxis(planes, 0, 2), edges_mm, label)
    steps = np.diag([1 / pixels, 1 / pixels, step_mm / slice_mm])
    return values, structure.frame @ from_matvec(steps, [*origin, first_mm / slice_mm])


def _fill_plane(plane: np.ndarray, outlines: list[np.ndarray], structure: _Structure) -> None:
    """A contour inside another is a hole, and contours that cross are joined. Copies count once."""
    if structure.on_centres:
        outlines = [np.round(outline) for outline in outlines]
    areas = {
        (*start, inside.shape, inside.tobytes()): (start, inside) for start, inside in map(_inside, outlines)
    }
    for (row, column), inside in sorted(areas.values(), key=lambda area: -np.count_nonzero(area[1])):
        part = plane[row : row + inside.shape[0], column : column + inside.shape[1]]
        if structure.is_exclusive:
            part ^= inside
        else:
            part[inside] = np.count_nonzero(part & inside) < _HOLE_SHARE * np.count_nonzero(inside)
    for outline in outlines if structure.on_centres else []:
        plane[tuple(_centres_along(outline.astype(int)).T)] = True


def _inside(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel of the outline's box, and those in it that lie past an odd number of edges."""
    start = np.floor(outline.min(axis=0)).astype(int)
    crossings = np.zeros(np.ceil(outline.max(axis=0)).astype(int) - start + [1, 2], np.uint8)
    _mark_crossings(outline - start, crossings)
    return start, np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].view(bool)


def _centres_along(corners: np.ndarray) -> np.ndarray:
    runs = np.roll(corners, -1, axis=0) - corners
    counts = np.maximum(np.gcd(*runs.T), 1)
    edges = np.repeat(np.arange(counts.size), counts)
    steps = np.arange(edges.size) - (np.cumsum(counts) - counts)[edges]
    return corners[edges] + steps[:, None] * (runs // counts[:, None])[edges]


def _mark_crossings(outline: np.ndarray, plane: np.ndarray) -> None:
    """Along each row, flip the first pixel past each edge."""
    start, end = outline, np.roll(outline, -1, axis=0)
    first, last = np.sort(np.ceil([start[:, 0], end[:, 0]]), axis=0).astype(int)
    counts = last - first
    edges = np.repeat(np.arange(counts.size), counts)
    rows = np.arange(edges.size) + (first - np.cumsum(counts) + counts)[edges]
    start, run = start[edges], (end - start)[edges]
    columns = np.ceil(start[:, 1] + (rows - start[:, 0]) * run[:, 1] / run[:, 0]).astype(int)
    np.bitwise_xor.at(plane, (rows, columns), 1)
