"""The images that the viewer shows, cut to the body and packed into a bounded size.

scripts/volumes.js unpacks them.
"""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image
from isal import isal_zlib
from nibabel.affines import from_matvec

from petjoint.kernels.threads import parallel_map
from petjoint.model.image import Box, Image
from petjoint.model.patch import box_around, box_between, box_shape, box_start, grow_box
from petjoint.model.result import Result
from petjoint.restoration.body import find_body

VOLUMES = ("original", "denoised", "corrected", "labels")
_MOST_VOXELS = 4_500_000
_SURVEYED_VOXELS = 300_000
# Values are kept to within half this share of themselves or, below typical tissue, of that.
_STEP = 0.002
_MARGIN_VOX = 3


@dataclass(frozen=True, eq=False)
class Shown:
    """The body's box in the working layout. `labels` has excluded lesions too; `level` is typical tissue."""

    images: dict[str, Image]
    labels: np.ndarray
    level: float

    @classmethod
    def of(cls, result: Result) -> "Shown":
        scan = result.scan.canonical()
        labels = [image.canonical().data for image in (result.lesions, result.excluded_lesions)]
        stride = math.ceil(np.cbrt(scan.data.size / _SURVEYED_VOXELS))
        coarse = scan.data[::stride, ::stride, ::stride]
        body = find_body(np.ascontiguousarray(coarse) if coarse.max() > 0 else scan.data)
        stride = stride if coarse.max() > 0 else 1
        tissue = box_around(body.smooth > 0.25 * body.level)
        corners = [box_start(tissue) * stride, (box_start(tissue) + box_shape(tissue)) * stride]
        for box in (box_around(each) for each in labels if each.any()):
            corners += [box_start(box), box_start(box) + box_shape(box)]
        box = grow_box(box_between(np.min(corners, 0), np.max(corners, 0)), _MARGIN_VOX, scan.data.shape)
        images = {"original": scan, "denoised": result.denoised, "corrected": result.corrected}
        return cls(
            {name: _cropped(image.canonical(), box) for name, image in images.items()},
            np.maximum(labels[0][box], labels[1][box]),
            body.level,
        )

    @property
    def scan(self) -> Image:
        return self.images["original"]


def pack_volumes(shown: Shown, most_bytes: float, names: Sequence[str] = VOLUMES) -> dict[str, Any]:
    """The volumes as JSON-ready text, with neighbouring voxels averaged if they would not fit otherwise."""
    spacing_mm, shape = shown.scan.spacing_mm, np.array(shown.labels.shape)
    factors = np.ones(3, int)
    while True:
        if (shape // factors).prod() <= _MOST_VOXELS:
            packed = _pack(shown, factors, names)
            if sum(map(len, packed.values())) <= most_bytes:
                break
        factors[np.where(factors < shape, factors * spacing_mm, np.inf).argmin()] += 1
    return {
        "shape": (shape // factors).tolist(),
        "spacing_mm": (spacing_mm * factors).tolist(),
        "affine": (shown.scan.affine @ from_matvec(np.eye(3) * factors, (factors - 1) / 2)).tolist(),
        "factors": factors.tolist(),
        "step": _STEP,
        "packed": packed,
    }


def jpeg_sheet(volume: np.ndarray, most_bytes: int) -> str:
    """The axial slices of an 8-bit volume, row by row on one JPEG, as a data URI."""
    width, height, count = volume.shape
    columns = math.ceil(math.sqrt(count))
    slices = np.pad(volume.T, [(0, -count % columns), (0, 0), (0, 0)])
    sheet = slices.reshape(-1, columns, height, width).swapaxes(1, 2).reshape(-1, columns * width)
    for quality in (80, 50, 20, 5):
        content = io.BytesIO()
        PIL.Image.fromarray(sheet).save(content, "JPEG", quality=quality)
        if content.tell() * 4 / 3 <= most_bytes:
            break
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _cropped(image: Image, box: Box) -> Image:
    return Image(image.data[box], image.affine @ from_matvec(np.eye(3), box_start(box)), image.unit)


def _binned(data: np.ndarray, factors: np.ndarray, combine: np.ufunc) -> np.ndarray:
    for axis, factor in enumerate(factors):
        if factor > 1:
            lines = np.moveaxis(data, axis, 0)
            end = len(lines) // factor * factor
            total = lines[:end:factor].copy(order="K")
            for offset in range(1, factor):
                combine(total, lines[offset:end:factor], out=total)
            data = np.moveaxis(total, 0, axis)
    return data


def _pack(shown: Shown, factors: np.ndarray, names: Sequence[str]) -> dict[str, str]:
    def codes(image: Image) -> np.ndarray:
        shares = _binned(image.data, factors, np.add) / np.float32(shown.level * factors.prod())
        return np.rint(np.arcsinh(shares) / np.float32(_STEP)).astype(np.int16)

    images = {name: image for name, image in shown.images.items() if name in names}
    coded = dict(zip(images, parallel_map(codes, images.values()), strict=True))
    if "corrected" in coded:
        # Away from lesions, the correction changes little.
        coded["corrected"] -= coded["denoised"]
    coded["labels"] = _binned(shown.labels, factors, np.maximum).astype(np.int16)
    return dict(zip(coded, parallel_map(_deflated, coded.values()), strict=True))


def _deflated(codes: np.ndarray) -> str:
    """Differences of neighbours with the sign in the lowest bit: all low bytes, then all high ones."""
    steps = np.diff(codes.ravel(), prepend=np.int16(0))
    folded = ((steps << 1) ^ (steps >> 15)).astype("<i2").view(np.uint8)
    return base64.b64encode(isal_zlib.compress(folded.reshape(-1, 2).T.tobytes(), 1)).decode()
