"""Dynamic scans: lesions are found on the sum of the frames, and then every frame is corrected."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from petjoint.lesions.estimates import SDS_IN_95
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.result import CurvePoint, Result
from petjoint.workflow.denoise import frames_not_denoised
from petjoint.workflow.frame_solving import FrameSolver, SolvedFrame
from petjoint.workflow.prepare import taken_as_zero
from petjoint.workflow.solving import Fitted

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


def correct_frames(scan: Image, fitted: Fitted, result: Result) -> Result:
    """Denoise and correct each frame of a dynamic scan, with the lesions that were fitted to its sum."""
    count, working, rows = scan.data.shape[3], fitted.case.working, result.table
    frames, in_lesions = FrameSolver(fitted), np.nonzero(result.lesions.data)
    shares = [
        _Shares.of(
            fractions.moved(scan, working),
            uptake.moved(scan, working),
            frames.owners,
            len(fitted.solved.lesions.members),
        )
        for fractions, uptake in zip(result.fractions, result.uptakes, strict=True)
    ]
    denoised, corrected = (np.empty(scan.data.shape, np.float32, order="F") for _ in range(2))
    curves: list[list[CurvePoint]] = [[] for _ in rows]
    skipped = missing = 0
    for frame in range(count):
        log.info("Correcting frame %d of %d", frame + 1, count)
        measured = _finite(scan.data[..., frame])
        missing += int(np.count_nonzero(~np.isfinite(scan.data[..., frame])))
        solved = frames.solve(replace(working, data=Image(measured, scan.affine).canonical().data))
        denoised[..., frame], corrected[..., frame] = map(
            scan.from_canonical, (solved.denoised, solved.corrected)
        )
        skipped += solved.is_skipped
        means = (
            ndimage.mean(measured[in_lesions], result.lesions.data[in_lesions], [row.label for row in rows])
            if rows
            else ()
        )
        for row, share, mean, curve in zip(rows, shares, means, curves, strict=True):
            value = row.mean_corrected * share.gain(solved)
            # The table's doubt is one of size, which all frames share. The frame's noise comes on top.
            low, high = (
                value * (end / row.mean_corrected - 1)
                for end in (row.mean_corrected_low, row.mean_corrected_high)
            )
            noise = SDS_IN_95 * row.mean_corrected * float(share.of_members @ solved.gain_sds)
            point = CurvePoint(
                label=row.label,
                name=row.name,
                **scan.frame_columns(frame),
                mean=float(mean),
                mean_corrected=value,
                mean_corrected_low=value - math.hypot(low, noise),
                mean_corrected_high=value + math.hypot(high, noise),
                unit=scan.unit,
            )
            curve.append(point)
    notes = taken_as_zero(missing) + (frames_not_denoised(skipped) if fitted.case.settings.denoising else ())
    return replace(
        result,
        denoised=replace(scan, data=denoised, notes=()),
        corrected=replace(scan, data=corrected, notes=()),
        curves=tuple(point for curve in curves for point in curve),
        of_sum=result,
        warnings=result.warnings + notes,
    )


@dataclass(frozen=True, eq=False)
class _Shares:
    """How a row's total is shared between fitted lesions, which may be several, and other voxels."""

    of_members: np.ndarray
    unfitted: Patch

    @classmethod
    def of(cls, fractions: Patch, uptake: Patch, owners: np.ndarray, members: int) -> "_Shares":
        own, activity = owners[fractions.box], fractions.values * uptake.values
        totals = np.bincount(own.ravel(), activity.ravel(), members + 1)
        return cls(
            totals[1:] / totals.sum(), Patch(fractions.box, fractions.values * (own == 0) / totals.sum())
        )

    def gain(self, frame: SolvedFrame) -> float:
        return float(
            self.of_members @ frame.gains + np.sum(self.unfitted.values * frame.corrected[self.unfitted.box])
        )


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
