"""A DICOM series as an image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from petjoint.io.dicom import timing
from petjoint.io.dicom.quantity import quantity_of
from petjoint.io.dicom.search import find_anatomy, find_pet
from petjoint.io.dicom.stack import Stack, stack_of
from petjoint.io.guards import parsing
from petjoint.io.images.raw import as_volumes
from petjoint.model.image import DicomSource, FrameTimes, Image
from petjoint.model.reading import ReadOptions
from petjoint.model.units import Unit


def read_pet_series(path: Path, options: ReadOptions, among: Sequence[Path] = ()) -> Image:
    with parsing(path):
        series, notes = find_pet(path, options.series, among)
        stack = stack_of(series.files)
        starts_s, durations_s = timing.acquisition_starts_s(stack.planes), timing.durations_s(stack.planes)
        quantity = quantity_of(stack.planes, starts_s, options)
        facts, frames = quantity.acquisition, None
        if starts_s is not None and durations_s is not None:
            if stack.shape[3] == 1:
                facts["duration_s"] = float(np.median(durations_s))
            elif not stack.planes[0].text("SeriesType").startswith("GATED"):
                frames = _frame_times(
                    stack, starts_s - starts_s.min() + facts.get("uptake_time_s", 0), durations_s
                )
        if (stated := stack.planes[0].number("NumberOfSlices") or 0) > stack.shape[2]:
            notes += (
                f"The header gives {stated:g} slices and {stack.shape[2]} were found, so the ends are cut.",
            )
        return Image(
            as_volumes(stack.load(quantity.scales)),
            stack.affine,
            quantity.unit,
            frames,
            facts,
            (*quantity.notes, *notes),
            series.source,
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
