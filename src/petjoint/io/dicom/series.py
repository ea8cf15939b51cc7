"""A DICOM series as an image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from petjoint.io.dicom import timing
from petjoint.io.dicom.quantity import quantity_of
from petjoint.io.dicom.search import find_anatomy, find_pet
from petjoint.io.dicom.stack import Stack, rescaling, stack_of
from petjoint.io.guards import parsing
from petjoint.io.images.raw import as_volumes
from petjoint.io.suv.checks import Content
from petjoint.model.errors import PetjointError
from petjoint.model.image import DicomSource, FrameTimes, Image
from petjoint.model.reading import ReadOptions
from petjoint.model.units import Unit

# Scanners scale each slice to fill the signed or unsigned 16 bits.
_FULL_SCALES, _NEARLY = (32767, 65535), 0.97
_FEWEST_SLICES = 3


def read_pet_series(path: Path, options: ReadOptions, among: Sequence[Path] = ()) -> Image:
    with parsing(path):
        series, notes = find_pet(path, options.series, among)
        stack = stack_of(series.files)
        notes += _missing_ends(stack, some_unread=bool(notes))
        data = stack.load()
        _refuse_lost_slopes(stack, data, path)
        starts_s, durations_s = timing.acquisition_starts_s(stack.planes), timing.durations_s(stack.planes)
        frames, duration = None, {}
        if starts_s is not None and durations_s is not None:
            if stack.shape[3] == 1:
                duration["duration_s"] = float(np.median(durations_s))
            elif not stack.planes[0].text("SeriesType").startswith("GATED"):
                frames = _frame_times(stack, starts_s - starts_s.min(), durations_s)
        scan = Image(as_volumes(data), stack.affine, source=series.source)
        quantity = quantity_of(stack.planes, starts_s, Content(scan.data, scan.voxel_ml, frames), options)
        data *= quantity.scales.reshape(stack.shape[2:], order="F").astype(np.float32)
    facts = quantity.acquisition | duration
    if frames:
        starts = (round(start_s + facts.get("uptake_time_s", 0), 3) for start_s in frames.start_s)
        frames = replace(frames, start_s=tuple(starts))
    notes = (*quantity.notes, *notes)
    return replace(
        scan, data=as_volumes(data), unit=quantity.unit, frames=frames, acquisition=facts, notes=notes
    )


def _missing_ends(stack: Stack, *, some_unread: bool) -> tuple[str, ...]:
    """Part of a series may be given on purpose, but not if files beside it are damaged."""
    notes: tuple[str, ...] = ()
    for keyword, what, found in (("NumberOfSlices", "slices", 2), ("NumberOfTimeSlices", "frames", 3)):
        if (stated := stack.planes[0].number(keyword) or 0) > stack.shape[found]:
            count = f"The header gives {stated:g} {what} and {stack.shape[found]} were found"
            if some_unread:
                raise PetjointError(f"{count}, beside files that cannot be read. Copy the series again.")
            notes += (f"{count}, so the ends are cut.",)
    return notes


def _refuse_lost_slopes(stack: Stack, data: np.ndarray, path: Path) -> None:
    if any(rescaling(plane) != (1, 0) for plane in stack.planes):
        return
    peaks = np.abs(data).max(axis=(0, 1))
    peaks = peaks[peaks > 0]
    for full in _FULL_SCALES:
        if np.count_nonzero((peaks > _NEARLY * full) & (peaks <= full + 1)) >= max(
            _FEWEST_SLICES, 0.9 * peaks.size
        ):
            raise PetjointError(
                f"Every slice in {path} has a RescaleSlope (0028,1053) of 1 and peaks near {full}, so the "
                "slices have lost their own scales. Export the series again from the scanner or the archive."
            )


def _frame_times(stack: Stack, starts_s: np.ndarray, durations_s: np.ndarray) -> FrameTimes:
    frames = stack.shape[3]
    return FrameTimes(
        tuple(starts_s.reshape(frames, -1).min(axis=1).round(3).tolist()),
        tuple(np.median(durations_s.reshape(frames, -1), axis=1).tolist()),
    )


def read_anatomy_series(path: Path, scan: DicomSource | None) -> Image:
    with parsing(path):
        series, notes = find_anatomy(path, scan)
        stack = stack_of(series.files)
        unit = Unit.HU if series.text("Modality") == "CT" else Unit.UNKNOWN
        return Image(as_volumes(stack.load()), stack.affine, unit, notes=notes)
