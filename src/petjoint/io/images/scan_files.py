"""Which files make up an input, and how large its image is, without reading its voxels."""

import math
import re
from pathlib import Path, PureWindowsPath

import nibabel

from petjoint.io.dicom.files import files_under, is_dicom, without_dicomdir
from petjoint.io.guards import parsing
from petjoint.io.images.formats import ITK_ENDINGS
from petjoint.io.suv.sidecar import sidecar_path

SIDECARS = (".json", ".tsv", ".mat")
_COMPANIONS = (*SIDECARS, ".hdr", ".img", ".hdr.gz", ".img.gz", ".hv", ".h33", ".i.hdr")
# How MetaImage, NRRD and Interfile headers name the file of their voxels.
_DATA_FILE = re.compile(r"data ?file\s*[:=]+\s*(.*\S)", re.IGNORECASE)
_TEXT_HEADERS = (".mhd", ".nhdr", ".hv", ".h33", ".hdr")
_HEADER_BYTES = 1 << 16


def files_of(path: Path) -> list[Path]:
    """Every file that reading this path may depend on."""
    if not path.exists():
        return []
    path = without_dicomdir(path)
    if path.is_dir() or is_dicom(path):
        return [file for file in files_under(path) if not file.name.startswith(".")]
    bare = sidecar_path(path)
    beside = {bare.with_suffix(case(ending)) for ending in _COMPANIONS for case in (str.lower, str.upper)}
    files = set(filter(Path.is_file, {path, *beside}))
    for header in [file for file in files if file.suffix.lower() in _TEXT_HEADERS]:
        with header.open(encoding="utf-8", errors="replace") as text:
            for name in _DATA_FILE.findall(text.read(_HEADER_BYTES)):
                files |= {header.parent / name, header.parent / PureWindowsPath(name).name}
    return sorted(filter(Path.is_file, files))


def data_files_of(path: Path) -> list[Path]:
    """Those that hold its values: a folder's files, the one file, or a header with its voxels."""
    if path.is_file() and (path.name.lower().endswith((".nii", ".nii.gz", *SIDECARS)) or is_dicom(path)):
        return [path]
    return [file for file in files_of(path) if file.suffix.lower() not in SIDECARS]


def count_voxels(path: Path) -> int:
    """From the header, or else an upper bound. Of several DICOM series, the largest counts."""
    with parsing(path):
        if path.is_dir() or is_dicom(path):
            from petjoint.io.dicom.survey import survey

            groups, _ = survey(path)
            return max((group.voxels for group in groups), default=0)
        if path.name.lower().endswith((".nii", ".nii.gz", ".hdr.gz", ".img.gz")):
            return math.prod(nibabel.load(path).shape)  # type: ignore[attr-defined]
        if path.suffix.lower() in ITK_ENDINGS:
            from petjoint.io.images.itk import itk_shape

            return math.prod(itk_shape(path))
        # The other formats are not compressed, and PET takes two bytes a voxel or more.
        return sum(file.stat().st_size for file in files_of(path)) // 2
