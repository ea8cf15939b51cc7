"""FreeSurfer's label maps and colour tables."""

import re
from pathlib import Path

import nibabel
import numpy as np

from petjoint.io.guards import check_size, parsing
from petjoint.io.images.raw import as_volumes
from petjoint.model.image import Image


def is_mgh(path: Path) -> bool:
    return path.suffix.lower() in (".mgz", ".mgh")


def read_mgh(path: Path) -> Image:
    """In scanner RAS, which FreeSurfer carries over from the MR image."""
    with parsing(path):
        image = nibabel.MGHImage.from_filename(path)
        check_size(image.shape, path)
        data = np.asarray(image.dataobj)
        return Image(as_volumes(data.astype(data.dtype.newbyteorder("="), copy=False)), image.affine)


def colour_table_names(path: Path) -> dict[int, str]:
    """Each line holds a label, its name and its colour."""
    with parsing(path):
        lines = re.findall(r"^ *(\d+)[ \t]+(\S+)", path.read_text(encoding="utf-8-sig"), re.MULTILINE)
    return {int(label): name for label, name in lines}
