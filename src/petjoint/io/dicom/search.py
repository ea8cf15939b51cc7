"""Finding the one series that a path means, among whatever else lies there."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pydicom
from pydicom import Dataset, uid

from petjoint.io.dicom.files import files_under, is_dicom, without_dicomdir
from petjoint.io.guards import parsing
from petjoint.io.images.formats import has_image_ending
from petjoint.model.errors import PetjointError
from petjoint.model.image import DicomSource
from petjoint.model.wording import counted, listed

PET, ANATOMY = ("PT",), ("CT", "MR")
MAKER = "petjoint"
_PET_CLASSES = (
    uid.PositronEmissionTomographyImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
)
_MOST_LISTED, _MOST_IMAGES = 12, 6


@dataclass
class Series:
    files: dict[Path, Dataset] = field(default_factory=dict)

    def text(self, keyword: str) -> str:
        value = str(next(iter(self.files.values())).get(keyword) or "")
        return "".join(filter(str.isprintable, value))

    @property
    def is_volume(self) -> bool:
        """Not a scout, a rotating projection or a screenshot."""
        kind = self.text("ImageType") + self.text("SeriesType")
        is_capture = self.text("SOPClassUID").startswith(uid.SecondaryCaptureImageStorage)
        return not (is_capture or "LOCALIZER" in kind or "REPROJECTION" in kind)

    @property
    def source(self) -> DicomSource:
        files = tuple(file.absolute() for file in self.files)
        return DicomSource(files, self.text("PatientID"), self.text("FrameOfReferenceUID"))


def read_header(path: Path) -> Dataset:
    """Pixels stay in the file until they are asked for."""
    with parsing(path):
        file = pydicom.dcmread(path, defer_size=1024, force=True)
        if "TransferSyntaxUID" not in file.file_meta:
            implicit = file.original_encoding[0]
            file.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            )
        return file


def find_pet(path: Path, choice: str | None, among: Sequence[Path] = ()) -> tuple[Series, tuple[str, ...]]:
    """The one PET series, and notes on the search.

    `among` narrows the search, where a survey has sorted the files already.
    """
    found, notes = _all_series(path, PET, among)
    volumes = _volumes(found)
    if choice is None:
        # Results are often saved beside their scan.
        chosen = [series for series in volumes if series.text("Manufacturer") != MAKER] or volumes
    else:
        wanted = str(choice).strip().casefold()
        exact = ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")
        matches = [[series for series in found if series.text(key).casefold() == wanted] for key in exact]
        matches.append(
            [series for series in volumes if wanted in series.text("SeriesDescription").casefold()]
        )
        chosen = next(filter(None, matches), [])
    if len(chosen) == 1:
        return chosen[0], notes
    numbers = Counter(series.text("SeriesNumber") for series in found)

    def name(series: Series) -> str:
        number = series.text("SeriesNumber")
        return number if number and numbers[number] == 1 else series.text("SeriesInstanceUID")

    matching = f" that match {choice!r}" if choice else ""
    raise PetjointError(
        f"{path} holds {len(chosen) or 'no'} PET series{matching}. Choose one with --series: "
        f"{_listing(chosen or volumes, name)}."
    )


def find_anatomy(path: Path, scan: DicomSource | None) -> tuple[Series, tuple[str, ...]]:
    """The one CT or MR series that goes with the scan, and notes on the search."""
    found, notes = _all_series(path, ANATOMY)
    chosen = _volumes(found)
    stated = {"PatientID": scan.patient_id, "FrameOfReferenceUID": scan.frame_of_reference} if scan else {}
    for keyword, own in stated.items():
        # Anonymisers leave these empty, which says nothing.
        chosen = [series for series in chosen if not own or series.text(keyword) in ("", own)]
        if not chosen:
            raise PetjointError(
                f"The CT or MR in {path} has another {keyword} than the scan. Give the one that was taken "
                "with the scan, or align it with the scan and give it as NIfTI."
            )
    if len(chosen) > 1:
        listing = _listing(chosen, lambda series: str(next(iter(series.files))))
        raise PetjointError(
            f"{path} holds {len(chosen)} CT or MR series. Give one of these slices: {listing}."
        )
    return chosen[0], notes


def _volumes(found: list[Series]) -> list[Series]:
    return [series for series in found if series.is_volume] or found


def _listing(found: list[Series], name: Callable[[Series], str]) -> str:
    lines = [
        f'{name(series)} ("{series.text("SeriesDescription")}", {counted(len(series.files), "file")})'
        for series in found
    ]
    return listed(lines, _MOST_LISTED, "; ")


def _all_series(
    path: Path, modalities: tuple[str, ...], among: Sequence[Path] = ()
) -> tuple[list[Series], tuple[str, ...]]:
    """Those in a folder and below it, or that of one slice."""
    kind = "PET" if modalities == PET else " or ".join(modalities)
    path, own_uid = without_dicomdir(path), None
    if path.is_file():
        file = read_header(path)
        if (modality := modality_of(file)) not in modalities:
            raise PetjointError(f"{path} is DICOM of modality {modality}. Give a {kind} series.")
        own_uid = str(file.get("SeriesInstanceUID", ""))

    found: dict[str, Series] = {}
    others: Counter[str] = Counter()
    damaged, images = [], []
    for file_path in among or files_under(path):
        try:
            if not is_dicom(file_path):
                images += [file_path] * has_image_ending(file_path)
                continue
            with parsing(file_path):
                file = read_header(file_path)
                modality, series_uid = modality_of(file), str(file.get("SeriesInstanceUID", ""))
        except (PetjointError, OSError):
            damaged.append(file_path)
            continue
        if len(file) == 0 or (modality in modalities and not series_uid and "PixelData" not in file):
            damaged.append(file_path)
        elif modality not in modalities:
            others[modality] += 1
        elif own_uid in (None, series_uid):
            found.setdefault(series_uid, Series()).files[file_path] = file
    if not found:
        held = [f"{counted(count, 'file')} of modality {name}" for name, count in others.most_common(4)]
        held += [counted(len(damaged), "damaged file")] * bool(damaged)
        names = listed([os.path.relpath(image, path) for image in images], _MOST_IMAGES)
        remedy = (
            f"Give the path of the image file that is the {kind} scan: {names}."
            if images
            else "Check the path."
        )
        raise PetjointError(
            f"{path} holds no {kind} DICOM{', only ' * bool(held)}{', '.join(held)}. {remedy}"
        )
    left_out = f"Left out {counted(len(damaged), 'file')} beside the scan that could not be read."
    return list(found.values()), (left_out,) if damaged else ()


def modality_of(file: Dataset) -> str:
    if file.get("SOPClassUID", file.file_meta.get("MediaStorageSOPClassUID")) in _PET_CLASSES:
        return "PT"
    return "".join(filter(str.isalnum, str(file.get("Modality", ""))))[:16].upper() or "unknown"
