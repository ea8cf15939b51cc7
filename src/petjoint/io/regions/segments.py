"""Regions in a DICOM Segmentation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.io.regions.placement import SAME_PLACE_VOX, Drawing
from petjoint.io.regions.planes import distinct_planes, empty_stack, evenly_stacked, slice_edges_mm
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_around, box_between, box_start
from petjoint.model.region import no_voxels


def segment_drawings(file: Dataset, grid: Image) -> Iterator[Drawing]:
    """Binary, fractional and label map segmentations, with or without their empty frames."""
    frames = list(file.PerFrameFunctionalGroupsSequence)

    def group(frame: Dataset, keyword: str) -> Any:
        return (frame.get(keyword) or getattr(file.SharedFunctionalGroupsSequence[0], keyword))[0]

    measures = group(frames[0], "PixelMeasuresSequence")
    along_row, down_column = np.array(
        group(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, float
    ).reshape(2, 3)
    normal = np.cross(along_row, down_column)
    normal /= np.linalg.norm(normal)
    in_plane = np.column_stack([down_column, along_row]) * np.array(measures.PixelSpacing, float)
    positions = np.array(
        [group(each, "PlanePositionSequence").ImagePositionPatient for each in frames], float
    )
    if not (np.isfinite(positions).all() and np.linalg.norm(np.cross(*in_plane.T)) > 0):
        raise ValueError("its frames have no size or position")

    is_label_map = file.SegmentationType == "LABELMAP"
    names = {
        int(segment.SegmentNumber): str(segment.get("SegmentLabel") or "")
        for segment in file.SegmentSequence
        if segment.SegmentNumber
    }
    pieces: dict[int, dict[int, Patch]] = {number: {} for number in names}
    owners = [
        0 if is_label_map else group(frame, "SegmentIdentificationSequence").ReferencedSegmentNumber
        for frame in frames
    ]
    for index, (owner, pixels) in enumerate(zip(owners, iter_pixels(file, raw=True), strict=True)):
        if not pixels.any():
            continue
        box = box_around(pixels[..., None] != 0)
        used = pixels[..., None][box]
        if is_label_map:
            for number in set(np.unique(used).tolist()) & set(names):
                pieces[number][index] = Patch(box, used == number)
        else:
            full = file.MaximumFractionalValue if file.SegmentationType == "FRACTIONAL" else 1
            pieces[owner][index] = Patch(box, np.minimum(used / np.float32(full), 1))

    to_frames = np.linalg.inv(np.column_stack([in_plane, normal]))
    depths_mm, usual_mm, is_sure = _slices(positions, in_plane, normal, measures, grid)
    regions_mm = [distinct_planes(depths_mm[np.equal(owners, owner)])[0] for owner in set(owners)]
    for number, parts in pieces.items():
        if not parts:
            yield Drawing(number, names[number], no_voxels(), grid.affine, (1, 1, 1))
            continue
        indices = list(parts)
        planes_mm, planes = distinct_planes(depths_mm[indices])
        # Frames may be cropped, each to its own corner.
        first = positions[indices[0]]
        starts = np.round((positions[indices] - first) @ to_frames.T).astype(int)
        starts += [box_start(part.box) for part in parts.values()]
        starts[:, 2] = planes
        stops = starts + [part.values.shape for part in parts.values()]
        low = starts.min(axis=0)
        values = empty_stack(stops.max(axis=0) - low, np.float32, number)
        for start, stop, part in zip(starts - low, stops - low, parts.values(), strict=True):
            target = values[box_between(start, stop)]
            np.maximum(target, part.values, out=target)
        edges_mm = slice_edges_mm(planes_mm, regions_mm, usual_mm, is_sure=is_sure)
        values, first_mm, step_mm = evenly_stacked(values, edges_mm, number)
        origin = first + in_plane @ low[:2] + normal * (first_mm - first @ normal)
        affine = LPS_TO_RAS @ from_matvec(np.column_stack([in_plane, normal * step_mm]), origin)
        yield Drawing(number, names[number], Patch.whole(values), affine, values.shape)


def _slices(
    positions_mm: np.ndarray, in_plane: np.ndarray, normal: np.ndarray, measures: Dataset, grid: Image
) -> tuple[np.ndarray, float, bool]:
    """Each frame's depth, the spacing to expect, and whether that is more than a slice's stated thickness."""
    to_voxels = np.linalg.inv(LPS_TO_RAS @ grid.affine)
    voxels, steps = apply_affine(to_voxels, positions_mm), np.abs(to_voxels[:3, :3] @ in_plane).sum(axis=1)
    if np.allclose(np.sort(steps), [0, 1, 1], atol=0.01) and np.allclose(
        voxels, np.round(voxels), rtol=0, atol=SAME_PLACE_VOX
    ):
        centres_mm = apply_affine(LPS_TO_RAS @ grid.affine, np.round(voxels))
        return centres_mm @ normal, float(grid.spacing_mm[steps.argmin()]), True
    spacing_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
    usual_mm = spacing_mm or abs(float(measures.get("SliceThickness") or 0)) or grid.spacing_mm.min()
    return positions_mm @ normal, usual_mm, bool(spacing_mm)
