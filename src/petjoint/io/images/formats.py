"""Telling image files apart, and handing each to its reader or writer."""

from pathlib import Path

import numpy as np

from petjoint.io.guards import parsing
from petjoint.io.images import ecat
from petjoint.io.images.interfile import is_interfile, read_interfile
from petjoint.io.images.nifti import read_nifti, write_nifti
from petjoint.io.suv.facts import Inputs
from petjoint.io.suv.sidecar import with_records
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

_NIFTI = (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz")
ITK_ENDINGS = (".nrrd", ".nhdr", ".mha", ".mhd")
_INTERFILE_HEADERS = {".v": ".hv", ".i33": ".h33", ".img": ".hdr", ".i": ".i.hdr"}
_WRITTEN = (".nii.gz", ".nii", ".nrrd", ".mha")


def read_image_file(path: Path) -> Image:
    """Any image file but DICOM, as it is: whole numbers stay whole, and no sidecar is read."""
    with parsing(path):
        return _read(path)[0]


def read_described_file(path: Path) -> tuple[Image, Inputs]:
    """The same, with the unit, frame times and acquisition that its header and its sidecar state."""
    with parsing(path):
        image, record = _read(path, np.float32)
        return with_records(image, path, record)


def has_image_ending(path: Path) -> bool:
    return path.name.lower().endswith((*_NIFTI, *ITK_ENDINGS, ".v", ".hv", ".h33"))


def check_output_name(path: Path) -> None:
    if not path.name.endswith(_WRITTEN):
        raise PetjointError(
            f"Cannot write {path.name}. End the name with {', '.join(_WRITTEN[:-1])} or .mha."
        )


def write_image_file(image: Image, path: Path) -> None:
    if path.name.endswith(ITK_ENDINGS):
        from petjoint.io.images.itk import write_itk

        write_itk(image, path)
    else:
        write_nifti(image, path)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _read(path: Path, dtype: type | None = None) -> tuple[Image, str | bytes | None]:
    name, start = path.name.lower(), _start(path)
    if start.startswith(ecat.MAGIC):
        return ecat.read_ecat(path), None
    if is_interfile(start):
        return read_interfile(path), None
    for ending in filter(None, (_INTERFILE_HEADERS.get(path.suffix), path.suffix + ".hdr")):
        if (header := path.with_suffix(ending)).is_file() and is_interfile(_start(header)):
            return read_interfile(header), None
    if name.endswith(".img.hdr") or (path.with_name(f"{path.name}.hdr").is_file() and name.endswith(".img")):
        raise PetjointError(f"{path} is in the Inveon's own format, which is not read. Export it as DICOM.")
    if name.endswith(_NIFTI):
        return read_nifti(path, dtype)
    if name.endswith(ITK_ENDINGS):
        from petjoint.io.images.itk import read_itk

        return read_itk(path)
    remedy = (
        "Unpack it, and give the folder." if name.endswith((".zip", ".tar", ".gz")) else "Give one of those."
    )
    raise PetjointError(
        f"{path} is not DICOM, NIfTI, Analyze, ECAT 7, Interfile, NRRD or MetaImage. {remedy}"
    )
