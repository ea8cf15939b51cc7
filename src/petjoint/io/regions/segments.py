"""Regions in a DICOM Segmentation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.io.regions.placement import Drawing
from petjoint.io.regions.planes import empty_stack, stack_planes, usual_gap_mm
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
    for index, (frame, pixels) in enumerate(zip(frames, iter_pixels(file, raw=True), strict=True)):
        if not pixels.any():
            continue
        box = box_around(pixels[..., None] != 0)
        used = pixels[..., None][box]
        if is_label_map:
            for number in set(np.unique(used).tolist()) & set(names):
                pieces[number][index] = Patch(box, used == number)
        else:
            number = group(frame, "SegmentIdentificationSequence").ReferencedSegmentNumber
            full = file.MaximumFractionalValue if file.SegmentationType == "FRACTIONAL" else 1
            pieces[number][index] = Patch(box, np.minimum(used / np.float32(full), 1))

    depths_mm = positions @ normal
    gap_mm = _slice_gap_mm(measures, depths_mm)
    for number, parts in pieces.items():
        if not parts:
            yield Drawing(number, names[number], no_voxels(), grid.affine, (1, 1, 1))
            continue
        indices = list(parts)
        planes, step_mm = stack_planes(depths_mm[indices], gap_mm, names[number])
        affine = from_matvec(
            np.column_stack([in_plane, normal * step_mm]), positions[indices[planes.argmin()]]
        )
        # Frames may be cropped, each to its own corner.
        corners = np.round((positions[indices] - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T).astype(int)
        starts = corners + [box_start(part.box) for part in parts.values()]
        starts[:, 2] = planes
        stops = starts + [part.values.shape for part in parts.values()]
        low = starts.min(axis=0)
        values = empty_stack(stops.max(axis=0) - low, np.float32, names[number])
        for start, stop, part in zip(starts - low, stops - low, parts.values(), strict=True):
            target = values[box_between(start, stop)]
            np.maximum(target, part.values, out=target)
        affine = LPS_TO_RAS @ affine @ from_matvec(np.eye(3), low)
        yield Drawing(number, names[number], Patch.whole(values), affine, values.shape)


def _slice_gap_mm(measures: Dataset, depths_mm: np.ndarray) -> float:
    """The stated spacing, unless the frames contradict it. Empty frames may have been left out."""
    seen = usual_gap_mm([depths_mm])
    stated = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
    if stated and seen:
        steps = seen / stated
        return seen / round(steps) if steps > 0.9 and abs(steps - round(steps)) < 0.1 else seen
    if not (gap_mm := stated or seen):
        raise ValueError("it states no slice spacing")
    return gap_mm
