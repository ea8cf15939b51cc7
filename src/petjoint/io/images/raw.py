"""Voxels as they lie in a file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy

from petjoint.io.guards import check_size, cut_short
from petjoint.model.errors import PetjointError

MM_PER_LENGTH_UNIT = {"m": 1000.0, "meter": 1000.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "micron": 1e-3}
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Formats that follow the gantry run left to right and top to bottom as seen from the bed, then out of the
# bore. These are the signs of those axes along R, A and S, head or feet first and supine or prone.
GANTRY_SIGNS = {"HFS": (-1, -1, -1), "FFS": (1, -1, 1), "HFP": (1, 1, -1), "FFP": (-1, 1, 1)}
_PIECE_VOXELS = 1 << 18


def open_bytes(path: Path) -> BinaryIO:
    return igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_voxels(
    path: Path,
    offset: int,
    shape: Sequence[int],
    stored: np.dtype,
    scaling: tuple[float | None, float | None] = (None, None),
    dtype: type | None = None,
) -> np.ndarray:
    """An array stored with its first axis fastest, times a slope and plus an intercept."""
    check_size(shape, path)
    if stored.kind not in "iuf":
        raise PetjointError(f"{path} holds colours or complex numbers. Give an image of one value a voxel.")
    slope, intercept, count = scaling[0] or 1.0, scaling[1] or 0.0, math.prod(shape)
    voxels = np.zeros(
        count, dtype or (stored.newbyteorder("=") if (slope, intercept) == (1, 0) else np.float32)
    )
    with open_bytes(path) as file:
        proxy = ArrayProxy(file, ((count,), stored, offset, slope, intercept), mmap=False)
        # Piece by piece, memory is touched only where the file holds something.
        for start in range(0, count, _PIECE_VOXELS):
            try:
                piece = proxy[start : start + _PIECE_VOXELS]
            except (ValueError, OSError):
                raise cut_short(path) from None
            if piece.any():
                voxels[start : start + _PIECE_VOXELS] = piece
        file.read(1)  # gzip checks its CRC only on reaching the end
    return voxels.reshape(shape, order="F")


def as_volumes(data: np.ndarray) -> np.ndarray:
    """Three axes, and a fourth only if there are several volumes."""
    spatial = (*data.shape, 1, 1)[:3]
    return data.reshape((*spatial, *(side for side in data.shape[3:] if side > 1)))


def centred_affine(steps_mm: Sequence[float], shape: Sequence[int]) -> np.ndarray:
    """For a format that states no position: signed steps along R, A and S, with 0 at the image's centre."""
    affine = np.diag([*steps_mm, 1.0])
    affine[:3, 3] = -np.asarray(steps_mm) * (np.asarray(shape[:3]) - 1) / 2
    return affine
