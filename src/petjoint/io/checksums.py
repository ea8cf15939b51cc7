"""SHA-256 checksums of inputs. That of one file is what `sha256sum` prints."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from petjoint.kernels.threads import parallel_map
from petjoint.model.image import Image

_PLANES = 16


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_checksum(files: Iterable[Path]) -> str:
    """Of several, it is that of their checksums in order of value, so that their names play no part."""
    checksums = sorted(map(file_checksum, files))
    return checksums[0] if len(checksums) == 1 else text_checksum("".join(checksums))


def text_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def image_checksum(image: Image) -> str:
    """Of the values and the voxel's size, whatever the file's format and axis order."""
    image = image.canonical(copy=False)

    def of_planes(first: int) -> str:
        return hashlib.sha256(
            np.ascontiguousarray(image.data[first : first + _PLANES], "<f4").data
        ).hexdigest()

    parts = parallel_map(of_planes, range(0, len(image.data), _PLANES))
    return text_checksum(str([image.data.shape, [f"{side:.4g}" for side in image.spacing_mm], parts]))
