"""When a scan was taken, when its tracer was injected, and to when each slice is corrected for decay.

Times are seconds by the scanner's clock. Only their differences leave this package.
"""

import math
import re
from datetime import datetime

import numpy as np

from petjoint.io.dicom.planes import Plane, parse_clock_s, parse_day_s, seconds_at, tag_name
from petjoint.io.suv.facts import DAY_S, LATEST_INJECTION_S, LONG_LIVED_S, TO_INJECTION, NoSuv
from petjoint.model.reading import ReadOptions

SAME_TIME_S = 2.0
_OVER_MIDNIGHT_S = 20 * 3600
_LONGEST_UPTAKE_S = 2 * 3600
_CLOCK_SLIP_S = 120
TRACER = "RadiopharmaceuticalInformationSequence"
_START_TIME, _START_DATE_TIME = "RadiopharmaceuticalStartTime", "RadiopharmaceuticalStartDateTime"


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
            private_s -= days * DAY_S
            if starts is not None and private_s > starts.max() + _CLOCK_SLIP_S:
                raise NoSuv(
                    f"the vendor's scan time ({tag[0]:04X},10{tag[1]:02X}) is later than "
                    f"{tag_name('AcquisitionTime')}, so the time of decay correction is unknown"
                )
            return private_s, "vendor's scan time"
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


def injections_s(
    first: Plane, scan_s: float, half_life_s: float | None, options: ReadOptions
) -> list[tuple[str, float]]:
    """When the tracer may have gone in, for a scan at `scan_s`, and which tag says so.

    Each tag's time of day is tried on the stated date, and then, as anonymisers change dates, on the scan's.
    """
    if options.uptake_time_min is not None:
        return [("--uptake-time-min", scan_s - 60 * options.uptake_time_min)]
    if isinstance(given := options.injection(), datetime):
        return [("--injection-time", seconds_at(given))]
    if given is None:
        clocks_s, day_s = _stated_injections(first, scan_s)
    else:
        clocks_s, day_s = {"--injection-time": seconds_at(datetime.combine(datetime.min, given))}, None
    found, latest_s = [], scan_s + LATEST_INJECTION_S
    for source, clock_s in clocks_s.items():
        if day_s is not None:
            found.append((source, day_s + clock_s))
        if (half_life_s or 0) < LONG_LIVED_S:
            found.append((source, latest_s - (latest_s - clock_s) % DAY_S))
    if not found:
        raise NoSuv(
            f"neither {tag_name(_START_DATE_TIME)} nor --injection-time gives a date, and with a half-life "
            f"of {(half_life_s or 0) / 3600:.0f} h one is needed"
        )
    return found


def _stated_injections(first: Plane, scan_s: float) -> tuple[dict[str, float], float | None]:
    """Each tag's time from the start of the injection's day, and that day if it is stated."""
    tracer = first.within(TRACER)
    stated = tracer.text(_START_DATE_TIME)
    day_s, moment_s = parse_day_s(stated[:8]), first.moment_s(stated)
    clocks_s = {
        tag_name(_START_DATE_TIME): None if moment_s is None else moment_s - (day_s or 0),
        tag_name(_START_TIME): parse_clock_s(tracer.text(_START_TIME)),
    }
    # A time in another zone cannot be set against a scanner that states none.
    if (
        re.search(r"[+-]\d{4}$", stated)
        and not first.text("TimezoneOffsetFromUTC")
        and tracer.text(_START_TIME)
    ):
        del clocks_s[tag_name(_START_DATE_TIME)]
    # Midnight is what stands in for a time that nobody entered.
    placeholder_s = 0 if scan_s % DAY_S > _LONGEST_UPTAKE_S else None
    found = {source: clock_s for source, clock_s in clocks_s.items() if clock_s not in (None, placeholder_s)}
    if not found and (private_s := first.moment_s(first.private(0x0009, 0x3B, "GEMS_PETD"))):
        found = {"GE's injection time (0009,103B)": private_s % DAY_S}
    if not found:
        raise NoSuv(
            f"{tag_name(_START_TIME)} and {tag_name(_START_DATE_TIME)} are absent, midnight or not times"
        )
    return {source: clock_s or 0.0 for source, clock_s in found.items()}, day_s
