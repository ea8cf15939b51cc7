"""Projections and slices for pages: dark for high uptake, true to scale and as radiologists view them.

Scans and label maps are in the working layout. The macro `picture` in parts.html shows a `Picture`.
"""

import base64
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image
from nibabel.affines import apply_affine

from petjoint.model.image import Image

View = Literal["axial", "coronal", "sagittal"]
Point = Sequence[float] | np.ndarray

# The axis that is looked along, and the directions at the left, right and top of the picture.
_VIEWS = {"sagittal": (0, "APS"), "coronal": (1, "RLS"), "axial": (2, "RLA")}
_GREYS = 254
_OUTLINE, _MUTED = _GREYS, _GREYS + 1
_PALETTE = [*np.linspace(255, 0, _GREYS).round().astype(int).repeat(3).tolist(), 230, 57, 30, 30, 136, 229]


@dataclass(frozen=True, eq=False)
class Picture:
    """A PNG as a data URI. `sides` are the letters for its left, right and top."""

    uri: str
    width_px: int
    height_px: int
    sides: str
    to_share: np.ndarray

    def position(self, point_mm: Point) -> tuple[float, float]:
        """Where a RAS point falls, as shares of the width and height from the top left."""
        across, down = self.to_share @ np.append(point_mm, 1)
        return float(across), float(down)


def projection(
    scan: Image,
    view: View,
    *,
    top: float,
    labels: np.ndarray | None = None,
    muted: Collection[int] = (),
    size_px: int = 640,
) -> Picture:
    """The maximum along a direction, black at `top`, with labels outlined in red or, if muted, in blue."""
    axis = _VIEWS[view][0]
    flat_labels = None if labels is None else labels.max(axis)
    if labels is not None and muted:
        # What is muted hides nothing else.
        is_plain = np.isin(np.arange(int(labels.max()) + 1), list(muted), invert=True)
        in_front = labels.max(axis, initial=0, where=is_plain[labels])
        flat_labels = np.where(in_front, in_front, labels.max(axis))
    return _draw(scan, view, scan.data.max(axis), flat_labels, (0, 0), top, muted, size_px)


def slice_through(
    scan: Image,
    view: View,
    point_mm: Point,
    *,
    top: float,
    labels: np.ndarray | None = None,
    muted: Collection[int] = (),
    field_mm: float | None = None,
    size_px: int = 400,
) -> Picture:
    """The slice through a RAS point: all of it, or a square of side `field_mm` around the point."""
    axis, shape = _VIEWS[view][0], np.array(scan.data.shape[:3])
    centre = np.clip(apply_affine(np.linalg.inv(scan.affine), point_mm).round().astype(int), 0, shape - 1)
    size = shape if field_mm is None else np.minimum(np.ceil(field_mm / scan.spacing_mm).astype(int), shape)
    start = np.clip(centre - size // 2, 0, shape - size)
    index = tuple(
        centre[side] if side == axis else slice(start[side], start[side] + size[side]) for side in range(3)
    )
    flat_labels = None if labels is None else labels[index]
    return _draw(scan, view, scan.data[index], flat_labels, np.delete(start, axis), top, muted, size_px)


def _draw(
    scan: Image,
    view: View,
    plane: np.ndarray,
    labels: np.ndarray | None,
    start: Point,
    top: float,
    muted: Collection[int],
    size_px: int,
) -> Picture:
    axis, sides = _VIEWS[view]
    extent_mm = np.delete(scan.spacing_mm, axis) * plane.shape
    width, height = np.maximum(extent_mm / extent_mm.max() * size_px, 1).round().astype(int).tolist()

    def enlarged(values: np.ndarray, resampling: PIL.Image.Resampling) -> np.ndarray:
        # In every view, both remaining RAS axes run towards the top left.
        upright = PIL.Image.fromarray(np.ascontiguousarray(values[::-1, ::-1].T))
        return np.asarray(upright.resize((width, height), resampling))

    shares = enlarged((plane / (top or 1)).astype(np.float32), PIL.Image.Resampling.BILINEAR)
    pixels = (np.clip(shares, 0, 1) * (_GREYS - 1)).round().astype(np.uint8)
    if labels is not None:
        owners = enlarged(labels.astype(np.int32), PIL.Image.Resampling.NEAREST)
        padded = np.pad(owners, 1)
        neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        # A line on both sides of a border survives the picture being shown smaller.
        edge = np.logical_or.reduce([beside != owners for beside in neighbours])
        sides_of_edge = [owners[edge], *(beside[edge] for beside in neighbours)]
        pixels[edge] = np.where(np.isin(sides_of_edge, [0, *muted]).all(axis=0), _MUTED, _OUTLINE)
    picture, content = PIL.Image.fromarray(pixels), io.BytesIO()
    picture.putpalette(_PALETTE)
    picture.save(content, "PNG", compress_level=1)

    to_share = -np.delete(np.linalg.inv(scan.affine)[:3], axis, 0)
    to_share[:, 3] += np.add(start, plane.shape) - 0.5
    uri = "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
    return Picture(uri, width, height, sides, to_share / np.array(plane.shape)[:, None])
