"""One slice of a DICOM series, looking the same whether it is a file or a frame of one."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from petjoint.io.guards import check_size
from petjoint.model.errors import PetjointError

_MOST_FRAMES = 65535
_CLOCK = re.compile(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?)?")
_EPOCH = datetime(2000, 1, 1)
_tag = cache(Tag)


def tag_name(keyword: str) -> str:
    return f"{keyword} {_tag(keyword)}"


def seconds_at(moment: datetime) -> float:
    return (moment - _EPOCH) / timedelta(seconds=1)


def moment_at(time_s: float) -> datetime:
    return _EPOCH + timedelta(seconds=time_s)


def parse_clock_s(text: str) -> float | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def parse_day_s(text: str) -> float | None:
    digits = re.sub(r"[-.]", "", text)
    try:
        return seconds_at(datetime(int(digits[:4]), int(digits[4:6]), int(digits[6:])))
    except (ValueError, OverflowError):
        return None


@dataclass(frozen=True, eq=False)
class Plane:
    """`layers` holds the attributes, the most specific first; the last is the file's own dataset."""

    path: Path
    frame: int
    layers: tuple[Dataset, ...]

    @property
    def file(self) -> Dataset:
        return self.layers[-1]

    def get(self, keyword: str) -> Any:
        tag = _tag(keyword)
        for layer in self.layers:
            if tag in layer and (value := layer[tag].value) is not None and value != "":
                return value
        return None

    def text(self, keyword: str) -> str:
        value = self.get(keyword)
        parts = value if isinstance(value, MultiValue) else [] if value is None else [value]
        return "\\".join(map(str, parts)).strip(" \0")

    def number(self, keyword: str) -> float | None:
        try:
            return _finite(self.get(keyword))
        except ValueError:
            return None

    def numbers(self, keyword: str, count: int) -> np.ndarray:
        """For attributes without which the slice cannot be placed."""
        try:
            numbers = np.array([float(value) for value in self.get(keyword)])
            if numbers.size == count and np.isfinite(numbers).all():
                return numbers
        except (TypeError, ValueError):
            pass
        raise PetjointError(f"{self.found(keyword)} in {self.path}. Export the series again.")

    def found(self, keyword: str) -> str:
        try:
            shown = "".join(filter(str.isprintable, self.text(keyword)[:40]))
            return f"{tag_name(keyword)} is {shown or 'absent'}"
        except ValueError:
            return f"{tag_name(keyword)} is unreadable"

    def within(self, keyword: str) -> "Plane":
        """The first item of a sequence."""
        return Plane(self.path, self.frame, tuple((self.get(keyword) or [])[:1]))

    def private(self, group: int, element: int, creator: str) -> str:
        """Archives often strip the creator's tag, and then the attribute is sought in its usual block."""
        for layer in self.layers:
            creators = {
                block: str(layer[group, block].value).upper()
                for block in range(0x10, 0x18)
                if (group, block) in layer
            }
            usual = None if 0x10 in creators else 0x10
            block = next((block for block, name in creators.items() if name.startswith(creator)), usual)
            if block and (found := layer.get((group, block << 8 | element))) and found.value:
                text = found.value.decode("latin-1") if isinstance(found.value, bytes) else str(found.value)
                return text.strip(" \0")
        return ""

    def moment_s(self, text: str) -> float | None:
        """A date-time, by the scanner's clock. One with no time of day is of no use here."""
        local, sign, zone = (*re.split(r"([+-])(?=\d{4}$)", text), "", "")[:3]
        day_s, clock_s = parse_day_s(local[:8]), parse_clock_s(local[8:])
        if day_s is None or clock_s is None:
            return None
        scanner_zone = self.text("TimezoneOffsetFromUTC") if zone else ""
        return day_s + clock_s + (_zone_s(scanner_zone) - _zone_s(sign + zone) if scanner_zone else 0)


def _zone_s(offset: str) -> float:
    return (parse_clock_s(offset[1:]) or 0) * (-1 if offset[0] == "-" else 1)


def _finite(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except TypeError:
        return None


def planes_of(path: Path, file: Dataset) -> list[Plane]:
    whole = Plane(path, 0, (file,))
    count = int(whole.number("NumberOfFrames") or 1)
    if frames := file.get("PerFrameFunctionalGroupsSequence"):
        if len(frames) != count:
            raise PetjointError(f"{path} claims {count} frames and describes {len(frames)}. Export it again.")
        shared = [
            layer for groups in file.get("SharedFunctionalGroupsSequence", []) for layer in _layers(groups)
        ]
        return [Plane(path, frame, (*_layers(groups), *shared, file)) for frame, groups in enumerate(frames)]
    return [whole] if count == 1 else _stacked_planes(whole, count)


def _layers(groups: Dataset) -> list[Dataset]:
    return [groups, *(group.value[0] for group in groups if group.VR == "SQ" and group.value)]


def _stacked_planes(whole: Plane, count: int) -> list[Plane]:
    """Some preclinical scanners write a volume as one file that places only its first slice."""
    check_size((whole.number("Columns") or 0, whole.number("Rows") or 0, count), whole.path)
    whole = Plane(whole.path, 0, (*whole.within("DetectorInformationSequence").layers, whole.file))
    gap_mm = whole.number("SpacingBetweenSlices") or whole.number("SliceThickness")
    if not gap_mm or count > _MOST_FRAMES or (whole.number("NumberOfSlices") or count) != count:
        raise PetjointError(
            f"{whole.path} does not say where each of its {count} frames lies. Export the scan as single "
            "slices or as Enhanced PET."
        )
    step_mm = gap_mm * np.cross(*whole.numbers("ImageOrientationPatient", 6).reshape(2, 3))
    first_mm = whole.numbers("ImagePositionPatient", 3)
    places = [Dataset() for _ in range(count)]
    for frame, place in enumerate(places):
        place.ImagePositionPatient = np.round(first_mm + frame * step_mm, 6).tolist()
    return [Plane(whole.path, frame, (place, *whole.layers)) for frame, place in enumerate(places)]
