"""NRRD and MetaImage files, through SimpleITK."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK

from petjoint.io.guards import check_size
from petjoint.io.images.in_memory import of_simpleitk
from petjoint.io.images.nifti import NO_POSITION, storable
from petjoint.io.images.raw import MM_PER_LENGTH_UNIT
from petjoint.io.suv.sidecar import OWN_KEY, describe, encode
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

# ITK leaves these fields unread.
_LENGTH_UNIT = re.compile(r'^(?:space units:|units:|DistanceUnits\s*=)\s*(?:"" )?"?(\w+)', re.MULTILINE)
# With a fourth axis, ITK names no space, and means its own.
_ORIENTED = re.compile(
    r"^(space: *(left|right|[RL][AP]S)|space dimension: *4|(TransformMatrix|Orientation|Rotation)\s*=)",
    re.MULTILINE | re.IGNORECASE,
)
_HEADER_BYTES = 1 << 16
_standard_error = threading.Lock()


@contextmanager
def _refusing_quietly(path: Path) -> Iterator[None]:
    """ITK prints its complaints straight to standard error, and raises with a reason that says nothing."""
    with _standard_error, Path(os.devnull).open("w") as nowhere:
        kept = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        except RuntimeError:
            raise PetjointError(
                f"{path} is damaged or cut short, or its data file is missing. Copy or export it again."
            ) from None
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def _opened(path: Path) -> SimpleITK.ImageFileReader:
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    with _refusing_quietly(path):
        reader.ReadImageInformation()
    return reader


def itk_shape(path: Path) -> tuple[int, ...]:
    reader = _opened(path)
    return *reader.GetSize(), reader.GetNumberOfComponents()


def read_itk(path: Path) -> tuple[Image, str | None]:
    """The image, and the record in its header if petjoint wrote one."""
    reader = _opened(path)
    axes, components = reader.GetDimension(), reader.GetNumberOfComponents()
    check_size((*reader.GetSize(), components), path)
    if axes < 3:
        raise PetjointError(f"{path} is a single 2D image. Give a volume.")
    with _refusing_quietly(path):
        image, record = of_simpleitk(reader.Execute())
    with path.open(encoding="utf-8", errors="replace") as file:
        header = file.read(_HEADER_BYTES)
    unit, notes = _LENGTH_UNIT.search(header), () if _ORIENTED.search(header) else (NO_POSITION,)
    mm = MM_PER_LENGTH_UNIT.get(unit[1].lower(), 1.0) if unit else 1.0
    return Image(image.data, np.diag([mm, mm, mm, 1]) @ image.affine, notes=notes), record


def write_itk(image: Image, path: Path) -> None:
    file = replace(image, data=storable(image.data)).to_simpleitk()
    file.SetMetaData(OWN_KEY, encode(describe(image)))
    SimpleITK.WriteImage(file, str(path), useCompression=True, compressionLevel=1)
