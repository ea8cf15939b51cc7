"""Finding every PET scan under a folder, such as an export of many patients."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from petjoint.io.dicom.files import files_under, is_dicom, without_dicomdir
from petjoint.io.dicom.planes import Plane
from petjoint.io.dicom.quantity import is_attenuation_corrected
from petjoint.io.dicom.search import PET, Series, modality_of, read_header
from petjoint.io.guards import parsing
from petjoint.io.results.stored import is_result_folder
from petjoint.model.errors import PetjointError

_PLACE = ("SeriesInstanceUID", "InstanceNumber", "ImagePositionPatient")
_SIDES = ("Rows", "Columns", "NumberOfFrames")
_TAGS = [
    *("SOPClassUID", "Modality", "ImageType", "SeriesType", "CorrectedImage", "AttenuationCorrected"),
    *("PatientID", "StudyInstanceUID", *_PLACE, *_SIDES),
]


@dataclass
class Group:
    """The files of one series or study.

    `places` tells a copy of it from a further part. `damaged` are files beside it that may be its own.
    """

    study: tuple[str, str]
    uid: str
    attenuation_corrected: bool
    files: list[Path] = field(default_factory=list)
    places: dict[int, Path] = field(default_factory=dict)
    voxels: int = 0
    damaged: list[Path] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return Path(os.path.commonpath({file.parent for file in self.files}))


def survey(path: Path, *, by_study: bool = False) -> tuple[list[Group], list[Path]]:
    """The PET volumes under a folder or beside a slice, and the folders that hold only damaged DICOM.

    Hidden files and petjoint's own results are passed over.
    """
    path = without_dicomdir(path)

    @cache
    def is_passed_over(folder: Path) -> bool:
        return path in folder.parents and (
            folder.name.startswith(".") or is_result_folder(folder) or is_passed_over(folder.parent)
        )

    parts: dict[tuple[Path, tuple[str, str], str], Group] = {}
    damaged: dict[Path, list[Path]] = {}
    readable: set[Path] = set()
    for file in files_under(path):
        if file.name.startswith(".") or is_passed_over(file.parent):
            continue
        try:
            if not is_dicom(file):
                continue
            with parsing(file):
                header = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=_TAGS)
                series = Series({file: header})
                if modality_of(header) in PET and series.is_volume:
                    study = series.text("PatientID"), series.text("StudyInstanceUID")
                    series_uid = "" if by_study else series.text("SeriesInstanceUID")
                    fresh = Group(study, series_uid, is_attenuation_corrected(Plane(file, 0, (header,))))
                    _add(parts.setdefault((file.parent, study, series_uid), fresh), file, header)
                # A DICOMDIR, whatever its name, lists series and is none.
                if header.file_meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
                    continue
                is_readable = modality_of(header) != "unknown"
        except (PetjointError, OSError):
            is_readable = False
        if is_readable:
            readable.add(file.parent)
        else:
            damaged.setdefault(file.parent, []).append(file)
    for (folder, *_), part in parts.items():
        part.damaged += damaged.get(folder, [])
    return _joined(list(parts.values())), sorted(damaged.keys() - readable)


def is_copy(group: Group, other: Group) -> bool:
    """Whether `other` has every slice of `group`, with its values. UIDs alone do not tell."""
    with suppress(PetjointError, OSError), parsing(group.files[0]):
        return all(
            place in other.places and _is_same_slice(read_header(file), read_header(other.places[place]))
            for place, file in group.places.items()
        )
    return False


def _is_same_slice(one: Dataset, other: Dataset) -> bool:
    is_alike = all(one.get(keyword) == other.get(keyword) for keyword in ("RescaleSlope", "PatientWeight"))
    return is_alike and np.array_equal(one.pixel_array, other.pixel_array)


def _add(group: Group, file: Path, header: Dataset) -> None:
    rows, columns, frames = (int(header.get(keyword) or 1) for keyword in _SIDES)
    group.files.append(file)
    group.places[hash(str([header.get(keyword) for keyword in _PLACE]))] = file
    group.voxels += rows * columns * frames


def _joined(parts: list[Group]) -> list[Group]:
    """Archives split a series over folders, and anonymisers give different scans one UID."""
    alike = defaultdict(list)
    for part in parts:
        alike[part.study, part.uid].append(part)
    groups = []
    for first, *others in alike.values():
        places = set(first.places).union(*(other.places for other in others))
        if len(places) < sum(len(part.places) for part in (first, *others)):
            groups += [first, *others]
            continue
        for other in others:
            first.files += other.files
            first.places |= other.places
            first.damaged += other.damaged
            first.voxels += other.voxels
        groups.append(first)
    return sorted(groups, key=lambda group: group.files[0])
