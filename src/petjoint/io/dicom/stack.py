"""Putting a series' slices in order in space and time, and loading their pixels."""

import filecmp
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pixel_array

from petjoint.io.dicom.planes import Plane, planes_of
from petjoint.io.dicom.timing import acquisition_starts_s
from petjoint.io.guards import check_size, cut_short, parsing
from petjoint.io.images.raw import LPS_TO_RAS
from petjoint.model.errors import PetjointError

_SAME_PLACE_MM = 0.01
_OFF_GRID_GAPS = 0.1


@dataclass(frozen=True, eq=False)
class Stack:
    """`planes` runs through each frame in turn; `shape` is columns, rows, slices and frames."""

    planes: list[Plane]
    shape: tuple[int, int, int, int]
    affine: np.ndarray

    def load(self) -> np.ndarray:
        """The rescaled values, with four axes."""
        data = np.empty((len(self.planes), *self.shape[1::-1]), np.float32)
        in_file = defaultdict(list)
        for index, plane in enumerate(self.planes):
            in_file[plane.path].append(index)
        for path, indices in in_file.items():
            with parsing(path):
                frames = _pixels(self.planes[indices[0]]).reshape(-1, *data.shape[1:])
                for index in indices:
                    slope, intercept = rescaling(self.planes[index])
                    data[index] = frames[self.planes[index].frame] * slope + intercept
        return data.reshape(self.shape[::-1]).T


def value_map(plane: Plane) -> Plane | None:
    """The plane's mapping to real-world values; of several, the one to Bq/mL."""
    maps = [
        Plane(plane.path, plane.frame, (item,)) for item in plane.get("RealWorldValueMappingSequence") or []
    ]
    # Beside a classic image's own rescaling, such a mapping is only an alternative.
    if not maps or "PerFrameFunctionalGroupsSequence" not in plane.file:
        return None
    usable = [item for item in maps if item.number("RealWorldValueSlope")]
    return min(usable, key=lambda item: mapped_unit(item).lower() != "bq/ml", default=None)


def mapped_unit(mapping: Plane) -> str:
    return mapping.within("MeasurementUnitsCodeSequence").text("CodeValue")


def rescaling(plane: Plane) -> tuple[float, float]:
    if mapping := value_map(plane):
        return mapping.number("RealWorldValueSlope") or 1.0, mapping.number("RealWorldValueIntercept") or 0.0
    slope, intercept = plane.number("RescaleSlope"), plane.number("RescaleIntercept")
    for keyword, number in (("RescaleSlope", slope), ("RescaleIntercept", intercept)):
        if number is None and plane.get(keyword) is not None:
            raise PetjointError(f"{plane.found(keyword)} in {plane.path}. Export the series again.")
    return 1.0 if slope is None else slope, intercept or 0.0


def _pixels(plane: Plane) -> np.ndarray:
    file = plane.file
    stored = [name for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData") if name in file]
    if not stored:
        raise cut_short(plane.path)
    pixels = pixel_array(file, raw=True, view_only=True)
    del file[stored[0]]  # the header is kept, and would keep them in memory
    return pixels


def stack_of(files: Mapping[Path, Dataset]) -> Stack:
    planes = []
    for path, file in files.items():
        with parsing(path):
            if "Rows" not in file:
                raise cut_short(path)
            planes += planes_of(path, file)
    first = planes[0]
    if (first.number("SamplesPerPixel") or 1) != 1:
        raise PetjointError(f"{first.path} is a colour picture. Give the reconstructed series.")
    columns, rows = (int(side) for side in _shared(planes, "Columns", "Rows"))
    row_mm, column_mm = _shared(planes, "PixelSpacing", count=2)
    across, down = _shared(planes, "ImageOrientationPatient", count=6).reshape(2, 3)
    normal = np.cross(across, down)
    if min(row_mm, column_mm) <= 0 or abs(np.linalg.norm(normal) - 1) > 0.02:
        keyword = "PixelSpacing" if min(row_mm, column_mm) <= 0 else "ImageOrientationPatient"
        raise PetjointError(f"{first.found(keyword)} in {first.path}. Export the series again.")
    normal /= np.linalg.norm(normal)

    positions_mm = np.array([plane.numbers("ImagePositionPatient", 3) for plane in planes])
    order = np.argsort(positions_mm @ normal, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(positions_mm[order] @ normal) > _SAME_PLACE_MM) + 1)
    by_place = _in_time_order(planes, places, positions_mm @ normal)
    shape = columns, rows, len(places), len(by_place[0])
    check_size(shape, first.path.parent)

    affine = np.eye(4)
    affine[:3, 0] = across / np.linalg.norm(across) * column_mm
    affine[:3, 1] = down / np.linalg.norm(down) * row_mm
    if len(places) == 1:
        affine[:3, 2], affine[:3, 3] = normal * (first.number("SliceThickness") or column_mm), positions_mm[0]
    else:
        affine[:3, 2], affine[:3, 3] = _regular_grid(positions_mm[[place[0] for place in places]], normal)
    return Stack(
        [plane for frame in zip(*by_place, strict=True) for plane in frame], shape, LPS_TO_RAS @ affine
    )


def _shared(planes: list[Plane], *keywords: str, count: int = 1) -> np.ndarray:
    values = np.array(
        [
            plane.numbers(keywords[0], count) if count > 1 else [plane.number(key) or 0 for key in keywords]
            for plane in planes
        ]
    )
    if (odd := np.flatnonzero(np.abs(values - values[0]).max(axis=1) > 2e-3)).size:
        first, other = (" ".join(f"{value:g}" for value in values[index]) for index in (0, odd[0]))
        raise PetjointError(
            f"The slices differ in {' and '.join(keywords)}: {first} in {planes[0].path}, and {other} in "
            f"{planes[odd[0]].path.name}. Keep only the slices of one volume in the folder."
        )
    return values[0]


def _in_time_order(
    planes: list[Plane], places: list[np.ndarray], heights_mm: np.ndarray
) -> list[list[Plane]]:
    """For each place, its slices from first to last, without copies of a file."""
    if len(places) == len(planes):
        return [[planes[place[0]]] for place in places]
    starts_s = acquisition_starts_s(planes)
    keywords = [
        "FrameReferenceTime",
        "TriggerTime",
        "NominalCardiacTriggerDelayTime",
        "TemporalPositionIndex",
    ]
    if planes[0].text("SeriesType").startswith(("DYNAMIC", "GATED")):
        keywords.insert(
            0 if planes[0].text("SeriesType").startswith("GATED") else len(keywords), "ImageIndex"
        )
    by_place = []
    for place in places:
        at_time: dict[tuple[float, ...], Plane] = {}
        for index in place:
            plane = planes[index]
            time = 0 if starts_s is None else starts_s[index], *(plane.number(key) or 0 for key in keywords)
            twin = at_time.setdefault(time, plane)
            if twin is not plane and (
                twin.path == plane.path or not filecmp.cmp(twin.path, plane.path, False)
            ):
                raise PetjointError(
                    f"{twin.path} and {plane.path} are different slices at one place and time. Keep only "
                    "one reconstruction in the folder."
                )
        by_place.append([at_time[time] for time in sorted(at_time)])
    counts = [len(slices) for slices in by_place]
    if min(counts) != max(counts):
        fewest, most = (heights_mm[places[pick(counts)][0]] for pick in (np.argmin, np.argmax))
        raise PetjointError(
            f"The series has {min(counts)} slices at {fewest:g} mm and {max(counts)} at {most:g} mm, so its "
            "time frames are incomplete. Export it again."
        )
    return by_place


def _regular_grid(positions_mm: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step between slices and the first one's position."""
    indices = np.arange(len(positions_mm))[:, None]
    through_ends = (positions_mm[-1] - positions_mm[0]) / indices[-1], positions_mm[0]
    fitted_step = np.polyfit(indices.ravel(), positions_mm, 1)[0]
    rest = positions_mm - indices * fitted_step
    # ITK reads a series along the normal from the first slice, and takes only masks that match closely.
    upright = normal * np.linalg.norm(through_ends[0]), positions_mm[0]
    for step, origin in (upright, through_ends, (fitted_step, (rest.min(axis=0) + rest.max(axis=0)) / 2)):
        misses_mm = np.linalg.norm(positions_mm - origin - indices * step, axis=1)
        if misses_mm.max() <= _OFF_GRID_GAPS * (step @ normal):
            return step, origin
    heights_mm = positions_mm @ normal
    gaps_mm = np.diff(heights_mm)
    usual_mm = np.sort(gaps_mm)[(gaps_mm.size - 1) // 2]
    worst = np.abs(gaps_mm - usual_mm).argmax()
    if abs(gaps_mm[worst] - usual_mm) < _SAME_PLACE_MM:
        raise PetjointError(
            f"The slice at {heights_mm[misses_mm.argmax()]:g} mm lies {misses_mm.max():.3g} mm to the side "
            "of the others. Export the series on one grid."
        )
    raise PetjointError(
        f"There is a gap of {gaps_mm[worst]:.4g} mm between the slices at {heights_mm[worst]:g} and "
        f"{heights_mm[worst + 1]:g} mm, where the usual spacing is {usual_mm:.4g} mm. A slice is missing or "
        "the spacing is uneven: export the whole series again."
    )
