"""Regions in a DICOM RT Structure Set."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset

from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.io.regions.placement import SAME_PLACE_VOX, Drawing
from petjoint.io.regions.planes import empty_stack, stack_planes, usual_gap_mm
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.region import no_voxels

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_PIXELS_PER_VOXEL = 4
_FLAT_VOX = 0.25


def contour_drawings(structures: Dataset, grid: Image) -> Iterator[Drawing]:
    """Contours on the scan's own slices take the voxels whose centres they hold; others take fractions."""
    names = {int(roi.ROINumber): str(roi.get("ROIName") or "") for roi in structures.StructureSetROISequence}
    contours: dict[int, list[np.ndarray]] = {number: [] for number in names}
    for roi in structures.get("ROIContourSequence") or []:
        closed = [each for each in roi.get("ContourSequence") or [] if each.ContourGeometricType in _CLOSED]
        # A contour written twice would otherwise cut a hole of its own size.
        distinct = {points.tobytes(): points for points in map(_points_mm, closed) if len(points) > 2}
        contours.setdefault(int(roi.ReferencedROINumber), []).extend(distinct.values())
    frames = {number: _frame(outlines, grid) for number, outlines in contours.items() if outlines}
    local = {
        number: [apply_affine(np.linalg.inv(frame), points) for points in contours[number]]
        for number, frame in frames.items()
    }
    depths_mm = {
        number: np.array([points[:, 2].mean() for points in local[number]]) * np.linalg.norm(frame[:3, 2])
        for number, frame in frames.items()
    }
    for number in contours:
        name = names.get(number, "")
        if number not in frames:
            yield Drawing(number, name, no_voxels(), grid.affine, (1, 1, 1))
            continue
        normal = frames[number][:3, 2]
        parallel = [depths_mm[other] for other in frames if _are_parallel(frames[other][:3, 2], normal)]
        values, affine = _fill(local[number], depths_mm[number], parallel, frames[number], grid, name)
        yield Drawing(number, name, Patch.whole(values), affine, values.shape)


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
    across = int(off_plane_vox.argmin())
    if off_plane_vox[across] < SAME_PLACE_VOX / 2:
        return grid.affine[:, [(across + 1) % 3, (across + 2) % 3, across, 3]]
    axes = np.linalg.eigh(spreads.T @ spreads)[1][:, ::-1]
    if np.abs(spreads @ axes[:, 2]).max() > _FLAT_VOX * grid.spacing_mm.min():
        raise PetjointError("A structure's contours are not in parallel planes. Export it as a label map.")
    return from_matvec(axes * grid.spacing_mm.min(), outlines[0][0])


def _fill(
    outlines: list[np.ndarray],
    depths_mm: np.ndarray,
    parallel_depths_mm: list[np.ndarray],
    frame: np.ndarray,
    grid: Image,
    name: str,
) -> tuple[np.ndarray, np.ndarray]:
    """A stack of filled contours and its affine, from contours in the voxels of `frame`."""
    slice_mm = float(np.linalg.norm(frame[:3, 2]))
    slices = depths_mm / slice_mm
    on_slices = np.array_equal(frame[:, 3], grid.affine[:, 3]) and (
        np.abs(slices - np.round(slices)).max() < SAME_PLACE_VOX
    )
    # On the scan's slices, one or two wider gaps are between separate parts, not those of a coarser image.
    gap_mm = usual_gap_mm(parallel_depths_mm, at_least=3 if on_slices else 1) or slice_mm
    if on_slices and abs(gap_mm / slice_mm - 1) < 2 * SAME_PLACE_VOX:
        pixels, first, step = 1, np.round(slices.min()), 1.0
        planes = (np.round(slices) - first).astype(int)
    else:
        planes, step_mm = stack_planes(depths_mm, gap_mm, name)
        pixels, first, step = _PIXELS_PER_VOXEL, slices.min(), step_mm / slice_mm
    points = np.concatenate(outlines)[:, :2]
    low, high = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    origin = low - 0.5 + 0.5 / pixels
    crossings = empty_stack([*((high - low + 1) * pixels + [0, 1]), planes.max() + 1], np.uint8, name)
    for outline, plane in zip(outlines, planes, strict=True):
        _mark_crossings((outline[:, :2] - origin) * pixels, crossings[:, :, plane])
    # Inside is where an odd number of edges has been crossed, which keeps holes however they are written.
    inside = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].view(bool)
    return inside, frame @ from_matvec(np.diag([1 / pixels, 1 / pixels, step]), [*origin, first])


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
