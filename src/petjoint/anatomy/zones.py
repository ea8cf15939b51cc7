"""Parts of the body, each as a function from points to their distance outside it, negative inside."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from petjoint.anatomy.atlas import FRAME_REACH, ORGANS, STRETCH_INDEX, atlas
from petjoint.anatomy.landmarks import pair
from petjoint.anatomy.overview import Volume, along, lattice
from petjoint.kernels.compiling import kernel
from petjoint.kernels.trilinear import value_and_slope
from petjoint.model.patch import Patch, box_start

Zone = Callable[[np.ndarray], np.ndarray]

_MASK_VOXEL_MM, _FAR_MM = 4, 30
_SIDES = {"left": -1, "right": 1}


@cache
def _mean_shape(name: str) -> Volume:
    field = np.ascontiguousarray(atlas().distance_mm[list(ORGANS).index(name)], np.float32)
    return Volume(field, np.full(3, 2 * FRAME_REACH / (len(field) - 1)), np.full(3, -FRAME_REACH))


def posed_organ(name: str, pose: np.ndarray) -> Zone:
    stretch = np.ascontiguousarray(pose[STRETCH_INDEX])
    field, to_frame = _mean_shape(name).values, np.linalg.inv(stretch)
    return lambda points_mm: _posed_distance_mm(field, stretch, (points_mm - pose[:3]) @ to_frame)


@kernel
def _posed_distance_mm(field: np.ndarray, stretch: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """That at the nearest point of the field, and how far away that is."""
    distances_mm, scale = np.empty(len(frame)), (len(field) - 1) / (2 * FRAME_REACH)
    for i in range(len(frame)):
        x, y, z = (
            (frame[i, 0] + FRAME_REACH) * scale,
            (frame[i, 1] + FRAME_REACH) * scale,
            (frame[i, 2] + FRAME_REACH) * scale,
        )
        squares = 0.0
        for axis in range(3):
            beyond_mm = 0.0
            for k in range(3):
                beyond_mm += (frame[i, k] - min(max(frame[i, k], -FRAME_REACH), FRAME_REACH)) * stretch[
                    k, axis
                ]
            squares += beyond_mm**2
        distances_mm[i] = value_and_slope(field, x, y, z)[0] + np.sqrt(squares)
    return distances_mm


def inner_points(name: str, pose: np.ndarray) -> np.ndarray:
    """A lattice of points that keeps clear of the organ's surface."""
    shape = _mean_shape(name)
    frame = np.argwhere(shape.values < shape.values.min() / 6) * shape.spacing_mm + shape.start_mm
    return pose[:3] + frame @ pose[STRETCH_INDEX]


def mask_zone(mask: Patch, spacing_mm: np.ndarray) -> Zone:
    steps = np.maximum(np.rint(_MASK_VOXEL_MM / spacing_mm), 1).astype(int)
    step_mm = steps * spacing_mm
    inside = np.pad(mask.values[:: steps[0], :: steps[1], :: steps[2]], 1)
    shares = Volume(inside.astype(np.float32), step_mm, box_start(mask.box) * spacing_mm - step_mm)
    surface = KDTree(np.argwhere(inside & ~ndimage.binary_erosion(inside)) * step_mm + shares.start_mm)

    def distance_mm(points_mm: np.ndarray) -> np.ndarray:
        nearest_mm = surface.query(points_mm, distance_upper_bound=_FAR_MM)[0].clip(max=_FAR_MM)
        return np.where(shares.at(points_mm) > 0.5, -nearest_mm, nearest_mm) - step_mm.mean() / 2

    return distance_mm


def column(line_mm: np.ndarray, radii_mm: ArrayLike) -> Zone:
    """A tube that runs up the body, along two points or more. Each may have its own half width and depth."""
    line_mm = np.c_[line_mm, np.broadcast_to(radii_mm, (len(line_mm), 2))][np.argsort(line_mm[:, 2])]
    line_mm = np.ascontiguousarray(line_mm)
    return lambda points_mm: _column_distance_mm(line_mm, np.ascontiguousarray(points_mm))


@kernel
def _column_distance_mm(line_mm: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    distances_mm, nearest, low = np.empty(len(points_mm)), np.empty(5), 0
    for i in range(len(points_mm)):
        z_mm = min(max(points_mm[i, 2], line_mm[0, 2]), line_mm[-1, 2])
        # Points come region by region, so the last one's stretch of the line is a good start.
        while z_mm < line_mm[low, 2]:
            low -= 1
        while z_mm > line_mm[low + 1, 2]:
            low += 1
        share = (z_mm - line_mm[low, 2]) / max(line_mm[low + 1, 2] - line_mm[low, 2], 1e-9)
        for k in range(5):
            nearest[k] = line_mm[low, k] + share * (line_mm[low + 1, k] - line_mm[low, k])
        x, y = (points_mm[i, 0] - nearest[0]) / nearest[3], (points_mm[i, 1] - nearest[1]) / nearest[4]
        sideways, beyond = (np.sqrt(x * x + y * y) - 1) * min(nearest[3], nearest[4]), points_mm[i, 2] - z_mm
        distances_mm[i] = np.sqrt(max(sideways, 0) ** 2 + beyond**2) if abs(beyond) > 0.01 else sideways
    return distances_mm


def upright(point_mm: np.ndarray, heights_mm: tuple[float, float], radii_mm: ArrayLike) -> Zone:
    """A straight column, between two heights above a point."""
    return column(point_mm + np.outer(heights_mm, (0, 0, 1)), radii_mm)


def outside_of(organs: list[Zone]) -> Zone:
    """Everywhere but well inside those organs."""
    return lambda points_mm: -np.min([organ(points_mm) for organ in organs], axis=0) - 10


def left_ventricle(heart: Zone, heart_mm: np.ndarray) -> Zone:
    """The heart less its base, where nodes of the mediastinum and the hila lie against it."""
    middle_mm = np.add(heart_mm, (-25, 0, -12))
    return lambda points_mm: np.maximum(heart(points_mm), np.linalg.norm(points_mm - middle_mm, axis=1) - 50)


def _hilum(centres: dict[str, np.ndarray], side: str) -> np.ndarray:
    return np.add(centres[f"{side} kidney"], (-15 * _SIDES[side], 12, 0))


def renal_pelvis_points(centres: dict[str, np.ndarray], side: str) -> np.ndarray:
    return _hilum(centres, side) + 4 * lattice((2, 2, 3))


def unmapped_zones(centres: dict[str, np.ndarray], spine_mm: np.ndarray) -> dict[str, Zone]:
    """Where the parts that the atlas lacks can lie, from general anatomy and the organs around them."""
    bladder, heart, ears = centres["bladder"], centres["heart"], pair(centres, "parotid gland")
    # From the pelvic floor to the diaphragm.
    heights_mm = [
        *(bladder[2] + np.array([-25, 30, 110])),
        pair(centres, "kidney")[2],
        centres["liver"][2] + 15,
    ]
    back = np.c_[along(spine_mm, np.array(heights_mm))[:, :2], heights_mm]
    belly_mm = np.array([(45, 80), (85, 90), (135, 115), (150, 125), (140, 115)])
    aorta = spine_mm[(spine_mm[:, 2] > heights_mm[2]) & (spine_mm[:, 2] < heart[2] - 10)] + (-6, 22, 0)
    arch = heart + np.array([(20, -25, 5), (20, -25, 100)])
    # The neck bends freely, and shows little marrow to trace.
    in_neck = spine_mm[:, 2:] > pair(centres, "lung")[2] + 105
    zones = {
        "spine": column(spine_mm, np.where(in_neck, (22, 36), 20)),
        "bowel": column(back + np.outer(belly_mm[:, 1] - 15, (0, 1, 0)), belly_mm),
        "blood pool": column(np.vstack([aorta, arch]), [(30, 25)] * len(aorta) + [(55, 60)] * 2),
        "tonsils": upright(np.add(ears, (0, 20, 0)), (-45, 10), (28, 45)),
        "mouth": upright(np.add(ears, (0, 50, 0)), (-70, 25), (45, 70)),
        "genitals": upright(np.add(bladder, (0, 70, 0)), (-150, -40), (45, 70)),
    }
    for side, sign in _SIDES.items():
        hilum = _hilum(centres, side)
        course = np.array([bladder, bladder, back[2], hilum])
        course += [(25 * sign, -15, 0), (38 * sign, -15, 45), (35 * sign, 22, 0), (0, 0, 10)]
        zones[f"{side} ureter"] = column(course, (22, 32))
        zones[f"{side} renal pelvis"] = upright(hilum, (-14, 10), 14)
    return zones
