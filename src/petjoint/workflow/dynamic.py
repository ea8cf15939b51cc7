"""Dynamic scans: lesions are found on the sum of the frames, and then every frame is corrected."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from petjoint.correction.frames import FrameCorrector
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.result import CurvePoint, Result
from petjoint.workflow.denoise import denoise

log = logging.getLogger(__name__)

Frames = int | str | Iterable[int]
"""Frame numbers, counted from 1: one, a list, or text such as "5-12,14"."""


def sum_frames(scan: Image, frames: Frames | None = None) -> Image:
    """The frames added up by their durations and divided by the total, so that the unit stays."""
    if not scan.is_dynamic:
        if frames is not None:
            raise PetjointError("Frames were chosen, but the scan has only one. Leave the option out.")
        return scan
    chosen = _chosen(frames, scan.data.shape[3])
    times, facts, notes = scan.frames, dict(scan.acquisition), scan.notes
    weights = np.array(times.duration_s)[chosen] if times else np.ones(len(chosen))
    total = np.zeros(scan.data.shape[:3], np.float32, order="F")
    for frame, share in zip(chosen, weights / weights.sum(), strict=True):
        total += np.float32(share) * _finite(scan.data[..., frame])
    if times:
        delay_s = min(times.start_s[frame] for frame in chosen) - min(times.start_s)
        facts |= {"duration_s": float(weights.sum()), "first_frame_delay_s": delay_s}
        if "uptake_time_s" in facts:
            facts["uptake_time_s"] += delay_s
    else:
        notes += ("The frames' durations are unknown, so all were given the same weight.",)
    facts["summed_frames"] = [frame + 1 for frame in chosen]
    return replace(scan, data=total, frames=None, acquisition=facts, notes=notes)


def correct_frames(scan: Image, result: Result) -> Result:
    """Denoise and correct each frame of a dynamic scan, with the lesions that `run` found on its sum."""
    count = scan.data.shape[3]
    labels = [lesion.label for lesion in result.table]
    in_lesions = np.nonzero(result.lesions.data)
    means, corrected_means = np.empty((2, count, len(labels)))
    corrected = np.empty(scan.data.shape, np.float32, order="F")
    denoised = denoise(scan)
    summed = result.corrected.canonical()
    sigma_vox = result.psf.sigma_vox(summed.spacing_mm)
    corrector = FrameCorrector(
        (*(patch.moved(scan, summed) for patch in result.fractions), *_excluded(result)),
        [lesion.mean_corrected for lesion in result.table],
        result.scan.canonical().data,
        summed.data,
        result.classes.canonical().data,
        sigma_vox,
    )
    for frame in range(count):
        log.info("Correcting frame %d of %d", frame + 1, count)
        measured = _finite(scan.data[..., frame])
        working = (
            Image(data, scan.affine).canonical().data for data in (measured, denoised.data[..., frame])
        )
        volume, region_means = corrector.correct(*working)
        corrected_means[frame] = region_means[: len(labels)]
        corrected[..., frame] = scan.from_canonical(volume)
        if labels:
            means[frame] = ndimage.mean(measured[in_lesions], result.lesions.data[in_lesions], labels)
    curves = tuple(
        CurvePoint(
            label=lesion.label,
            name=lesion.name,
            **scan.frame_columns(frame),
            mean=float(means[frame, row]),
            mean_corrected=float(corrected_means[frame, row]),
            unit=scan.unit,
        )
        for row, lesion in enumerate(result.table)
        for frame in range(count)
    )
    return replace(
        result,
        denoised=denoised,
        corrected=replace(denoised, data=corrected),
        curves=curves,
        of_sum=result,
        warnings=tuple(dict.fromkeys(result.warnings + denoised.notes)),
    )


def _excluded(result: Result) -> list[Patch]:
    """A bladder that was left out of the table still spills into its neighbours."""
    labels = result.excluded_lesions.canonical().data
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return [Patch(box, (labels[box] == label).astype(np.float32)) for label, box in boxes if box]


def _finite(volume: np.ndarray) -> np.ndarray:
    return np.nan_to_num(volume.astype(np.float32), copy=False, posinf=0, neginf=0)


def _chosen(frames: Frames | None, count: int) -> list[int]:
    """Indices, in order."""
    if frames is None:
        return list(range(count))
    refusal = PetjointError(
        f"Cannot use the frames {frames!r}. Give numbers from 1 to {count}, such as 1-{count}."
    )
    parts = frames if isinstance(frames, Iterable) and not isinstance(frames, str) else [frames]
    text = ",".join(map(str, parts))
    chosen: set[int] = set()
    for part in re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text.strip())):
        if not (match := re.fullmatch(r"(\d{1,6})(?:(-)(\d{1,6})?)?", part)):
            raise refusal
        first, last = int(match[1]), int(match[3] or (count if match[2] else match[1]))
        if not 1 <= first <= last <= count:
            raise refusal
        chosen.update(range(first - 1, last))
    return sorted(chosen)
