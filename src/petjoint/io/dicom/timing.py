"""When a scan was taken, when its tracer was injected, and to when each slice is corrected for decay.

Times are seconds by the scanner's clock. Only their differences leave this package.
"""

import math
import re
from datetime import datetime

import numpy as np

from petjoint.io.dicom.planes import DAY_S, Plane, parse_clock_s, parse_day_s, seconds_at, tag_name
from petjoint.io.suv.conversion import LATEST_INJECTION_S, TO_INJECTION, NoSuv
from petjoint.model.reading import ReadOptions

SAME_TIME_S = 2.0
# From here up, a scan on a later day is likely, so a time of day does not fix the interval.
_LONG_LIVED_S = 41400
_OVER_MIDNIGHT_S = 20 * 3600
TRACER = "RadiopharmaceuticalInformationSequence"


def _is_ge(plane: Plane) -> bool:
    return re.match(r"GE(MS|HC|NERAL ELECTRIC)?(\b|_)", plane.text("Manufacturer").upper()) is not None


def _when_s(plane: Plane, event: str) -> float | None:
    if (clock_s := parse_clock_s(plane.text(f"{event}Time"))) is None:
        return None
    days_s = (parse_day_s(plane.text(f"{name}Date")) for name in (event, "Series", "Acquisition", "Study"))
    return next((day_s for day_s in days_s if day_s is not None), 0) + clock_s


def _each(planes: list[Plane], *keywords: str) -> np.ndarray | None:
    """Milliseconds as seconds, if every plane has them."""
    for keyword in keywords:
        if None not in (values := [plane.number(keyword) for plane in planes]):
            return np.array(values) / 1000
    return None


def durations_s(planes: list[Plane]) -> np.ndarray | None:
    durations = _each(planes, "FrameAcquisitionDuration", "ActualFrameDuration")
    return durations if durations is not None and durations.min() > 0 else None


def acquisition_starts_s(planes: list[Plane]) -> np.ndarray | None:
    def start_s(plane: Plane) -> float | None:
        return (
            plane.moment_s(plane.text("FrameAcquisitionDateTime"))
            or _when_s(plane, "Acquisition")
            or plane.moment_s(plane.text("AcquisitionDateTime"))
        )

    if None in (found := [start_s(plane) for plane in planes]):
        return None
    starts = np.array(found)
    if starts.max() - starts.min() > _OVER_MIDNIGHT_S:
        # Anonymisers give every slice one date, even when the scan ran through midnight.
        starts -= DAY_S * np.round((starts - starts.max()) / DAY_S)
    # Some scanners stamp every bed or frame with the first one's time.
    if np.ptp(starts) == 0 and (offsets := _each(planes, "FrameReferenceTime")) is not None:
        durations = durations_s(planes)
        if durations is not None and offsets.min() > 0 and not _is_ge(planes[0]):
            offsets = offsets - durations / 2
        if np.ptp(offsets) > SAME_TIME_S and (durations is None or np.ptp(offsets) > durations.min() / 4):
            starts += offsets - offsets.min()
    return starts


def mean_activity_times_s(durations: np.ndarray, half_life_s: float | None) -> np.ndarray:
    """How far into each frame the decaying activity equals its mean over the frame."""
    if half_life_s is None or durations.min() <= 0:
        return durations / 2
    rate = math.log(2) / half_life_s
    return np.log(rate * durations / -np.expm1(-rate * durations)) / rate


def _frame_middles_s(planes: list[Plane], half_life_s: float | None) -> np.ndarray:
    if (durations := durations_s(planes)) is None:
        odd = next((plane for plane in planes if (plane.number("ActualFrameDuration") or 0) <= 0), planes[0])
        raise NoSuv(f"{odd.found('ActualFrameDuration')}, so the time of decay correction is unknown")
    return mean_activity_times_s(durations, half_life_s)


def reference_times_s(
    planes: list[Plane], starts: np.ndarray | None, half_life_s: float | None
) -> tuple[np.ndarray | None, str]:
    """The time that each slice's values refer to, None if the injection's, and the rule that gave it."""
    first = planes[0]
    if enhanced := first.text("DecayCorrected"):
        keyword = "DecayCorrectionDateTime" if enhanced == "YES" else "FrameReferenceDateTime"
        if None in (times := [plane.moment_s(plane.text(keyword)) for plane in planes]):
            raise NoSuv(f"{tag_name(keyword)} is absent or not a date and time")
        return np.array(times), keyword
    correction = first.text("DecayCorrection").upper()
    if correction == "ADMIN":
        return None, TO_INJECTION
    if correction == "START":
        times_s, rule = _start_reference_s(planes, starts, half_life_s)
        return np.broadcast_to(times_s, len(planes)), rule
    if correction != "NONE":
        raise NoSuv(f"{first.found('DecayCorrection')}, not START, ADMIN or NONE")
    if starts is None:
        raise NoSuv(f"DecayCorrection is NONE and {tag_name('AcquisitionTime')} is absent or not a time")
    return starts + _frame_middles_s(planes, half_life_s), "middle of each frame"


def _start_reference_s(
    planes: list[Plane], starts: np.ndarray | None, half_life_s: float | None
) -> tuple[np.ndarray | float, str]:
    first = planes[0]
    series_s = _when_s(first, "Series")
    scan_s = series_s if starts is None else float(starts.min())
    for tag in ((0x0071, 0x22, "SIEMENS MED PT"), (0x0009, 0x0D, "GEMS_PETD")):
        if (private_s := first.moment_s(first.private(*tag))) is not None:
            # Anonymisers shift the public dates and overlook this one.
            days = 0 if scan_s is None else round((private_s - scan_s) / DAY_S)
            return private_s - days * DAY_S, "vendor's scan time"
    if scan_s is None:
        raise NoSuv(f"{tag_name('SeriesTime')} and {tag_name('AcquisitionTime')} are absent or not times")
    if series_s is not None:
        series_s -= DAY_S * round((series_s - scan_s) / DAY_S)
    if starts is None or (series_s is not None and abs(series_s - scan_s) <= SAME_TIME_S):
        return series_s or scan_s, "series time"
    if (offsets := _each(planes, "FrameReferenceTime")) is None:
        if series_s is not None and series_s < scan_s:
            return series_s, "series time"
        raise NoSuv(f"{tag_name('FrameReferenceTime')} is absent, and the series time is not the scan's")
    if not offsets.any():
        return scan_s, "earliest acquisition time"

    # FrameReferenceTime reaches to the frame's start for GE and to its middle for the others. If either
    # reading leads back to the series time, that settles it.
    def is_series_time(times_s: np.ndarray) -> bool:
        return series_s is not None and bool(np.abs(times_s - series_s).max() <= SAME_TIME_S)

    from_start = starts - offsets
    if is_series_time(from_start) or (_is_ge(first) and durations_s(planes) is None):
        return from_start, "frame start less FrameReferenceTime"
    from_middle = from_start + _frame_middles_s(planes, half_life_s)
    if (_is_ge(first) or offsets.min() == 0) and not is_series_time(from_middle):
        return from_start, "frame start less FrameReferenceTime"
    return from_middle, "frame middle less FrameReferenceTime"


def injection_s(first: Plane, scan_s: float, half_life_s: float | None, options: ReadOptions) -> float:
    """When the tracer went in, for a scan at `scan_s`."""
    tracer = first.within(TRACER)
    is_long_lived = (half_life_s or 0) >= _LONG_LIVED_S
    if isinstance(given := options.injection(), datetime):
        return seconds_at(given)
    if given is not None:
        clock_s: float | None = seconds_at(datetime.combine(datetime.min, given)) % DAY_S
        lacking = "the injection time was given with no date"
    else:
        stated_s = first.moment_s(tracer.text("RadiopharmaceuticalStartDateTime"))
        longest_s = 2 * half_life_s if half_life_s else DAY_S
        if stated_s is not None and -LATEST_INJECTION_S <= scan_s - stated_s < longest_s:
            return stated_s
        clock_s = parse_clock_s(tracer.text("RadiopharmaceuticalStartTime")) if stated_s is None else stated_s
        if clock_s is None:
            clock_s = first.moment_s(first.private(0x0009, 0x3B, "GEMS_PETD"))
        # The interval is not told, since it may be the shift that hides the patient's dates.
        found = "absent" if stated_s is None else "not within the two half-lives before the scan"
        lacking = f"{tag_name('RadiopharmaceuticalStartDateTime')} is {found}"
    if clock_s is None:
        raise NoSuv(f"{tracer.found('RadiopharmaceuticalStartTime')}, and {lacking}")
    if is_long_lived:
        raise NoSuv(
            f"{lacking}, and with a half-life of {(half_life_s or 0) / 3600:.0f} h a sure date is needed"
        )
    latest_s = scan_s + LATEST_INJECTION_S
    return latest_s - (latest_s - clock_s) % DAY_S
