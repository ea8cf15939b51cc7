"""Parts of the body, each as a function from points to their distance outside it, negative inside."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from petjoint.anatomy.atlas import FRAME_REACH, ORGANS, STRETCH_INDEX, atlas
from petjoint.anatomy.overview import Overview, Volume
from petjoint.model.patch import Patch, box_start

Zone = Callable[[np.ndarray], np.ndarray]

_MASK_VOXEL_MM, _FAR_MM = 4, 30
_SPINE_RADIUS_MM = 20
_SPINE_STEP_MM, _SPINE_SD_MM, _SPINE_BEND_MM = 4, (15, 22), 4


def posed_organ(name: str, pose: np.ndarray) -> Zone:
    field = atlas().distance_mm[list(ORGANS).index(name)]
    distances = Volume(field, np.full(3, 2 * FRAME_REACH / (len(field) - 1)), np.full(3, -FRAME_REACH))
    stretch = pose[STRETCH_INDEX]

    def distance_mm(points_mm: np.ndarray) -> np.ndarray:
        frame = (points_mm - pose[:3]) @ np.linalg.inv(stretch)
        beyond_mm = np.linalg.norm((frame - frame.clip(-FRAME_REACH, FRAME_REACH)) @ stretch, axis=-1)
        return distances.at(frame) + beyond_mm

    return distance_mm


def inner_points(name: str, pose: np.ndarray) -> np.ndarray:
    """A lattice of points that keeps clear of the organ's surface."""
    field = atlas().distance_mm[list(ORGANS).index(name)]
    frame = (2 * np.argwhere(field < field.min() / 6) / (len(field) - 1) - 1) * FRAME_REACH
    return pose[:3] + frame @ pose[STRETCH_INDEX]


def along(line_mm: np.ndarray, z_mm: np.ndarray) -> np.ndarray:
    """The columns of a line at some heights. Its third column is its own height."""
    line_mm = line_mm[np.argsort(line_mm[:, 2])]
    return np.stack([np.interp(z_mm, line_mm[:, 2], column) for column in line_mm.T], axis=-1)


def column(line_mm: np.ndarray, radii_mm: np.ndarray | float) -> Zone:
    """An upright tube. Each point of its line may have its own half width and half depth."""
    line_mm = np.c_[line_mm, np.broadcast_to(radii_mm, (len(line_mm), 2))]

    def distance_mm(points_mm: np.ndarray) -> np.ndarray:
        nearest = along(line_mm, points_mm[:, 2])
        offsets, radii = points_mm - nearest[:, :3], nearest[:, 3:]
        sideways = (np.linalg.norm(offsets[:, :2] / radii, axis=1) - 1) * radii.min(axis=1)
        return np.where(offsets[:, 2].round(3) == 0, sideways, np.hypot(sideways.clip(0), offsets[:, 2]))

    return distance_mm


def trace_spine(overview: Overview, guess_mm: np.ndarray) -> np.ndarray:
    """The smooth line near a guess that best follows a ridge of uptake as wide as a vertebra."""
    line = along(guess_mm, np.arange(guess_mm[:, 2].min(), guess_mm[:, 2].max(), 4 * _SPINE_STEP_MM))
    shifts = _SPINE_STEP_MM * (np.moveaxis(np.indices((21, 29, 1)), 0, -1)[:, :, 0] - (10, 14, 0))
    points = line[:, None, None] + shifts
    seen = np.log(np.clip(overview.uptake.at(points) / overview.tissue, 1, 2.2))
    # The aorta runs in front of the spine, but nothing warm behind it.
    sides = [ndimage.shift(seen, (0, *shift), order=0, mode="nearest") for shift in ((7, 0), (-7, 0), (0, 7))]
    ridge = ndimage.uniform_filter(seen - np.mean(sides, axis=0), (3, 3, 3))
    shifts = shifts.reshape(-1, 3)
    scores = 6 * ridge.reshape(len(line), -1) * overview.holds(line)[:, None]
    scores -= ((shifts[:, :2] / _SPINE_SD_MM) ** 2).sum(axis=1) / 8
    bends = (cdist(shifts, shifts, "sqeuclidean") / (2 * _SPINE_BEND_MM**2) / 2).astype(np.float32)
    for level in range(1, len(line)):
        scores[level] += (scores[level - 1].astype(np.float32) - bends).max(axis=1)
    path = [scores[-1].argmax()]
    for before in scores[-2::-1]:
        path.append((before - bends[path[-1]]).argmax())
    return line + shifts[path[::-1]]


def spine_guess(centres: dict[str, np.ndarray]) -> np.ndarray:
    """From the sacrum to the second cervical vertebra."""
    lungs, kidneys, parotids = (pair(centres, name) for name in ("lung", "kidney", "parotid gland"))
    bladder = centres["bladder"]
    return np.array(
        [
            bladder + (0, -70, 20),
            bladder + (0, -25, 100),
            kidneys + (0, 5, 0),
            lungs + (0, -35, 0),
            lungs + (0, -20, 105),
            parotids + (0, -15, -15),
        ]
    )


def pair(centres: dict[str, np.ndarray], name: str) -> np.ndarray:
    return (centres[f"left {name}"] + centres[f"right {name}"]) / 2


def unmapped_zones(centres: dict[str, np.ndarray], spine_mm: np.ndarray) -> dict[str, Zone]:
    """Where the parts that the atlas lacks can lie, from textbook anatomy and the organs around them."""
    bladder, kidneys, parotids = centres["bladder"], pair(centres, "kidney"), pair(centres, "parotid gland")
    zones = {"spine": column(spine_mm, _SPINE_RADIUS_MM)}
    heights_mm = [bladder[2] - 25, bladder[2] + 30, bladder[2] + 110, kidneys[2], centres["liver"][2] + 15]
    behind = along(spine_mm, np.array(heights_mm))
    behind[:, 2] = heights_mm
    for side, sign in ("left", -1), ("right", 1):
        hilum = centres[f"{side} kidney"] + (-15 * sign, 12, 10)
        course = [bladder + (25 * sign, -15, 0), bladder + (38 * sign, -15, 45), behind[2] + (35 * sign, 22, 0)]
        zones[f"{side} renal pelvis"] = column(hilum + np.outer((-22, 0), (0, 0, 1)), 14)
        zones[f"{side} ureter"] = column(np.array([*course, hilum]), np.array([22, 32]))
    sizes_mm = np.array([(45, 80), (85, 90), (135, 115), (150, 125), (140, 115)])
    zones["bowel"] = column(behind + np.outer(sizes_mm[:, 1] - 15, (0, 1, 0)), sizes_mm)
    aorta = spine_mm[(spine_mm[:, 2] > heights_mm[2]) & (spine_mm[:, 2] < centres["heart"][2] + 20)]
    arch = centres["heart"] + (20, -25, 0) + np.outer((30, 100), (0, 0, 1))
    sizes_mm = np.array([(30, 25)] * len(aorta) + [(50, 60)] * 2)
    zones["blood pool"] = column(np.vstack([aorta + (-8, 22, 0), arch]), sizes_mm)
    zones["mouth and tonsils"] = column(parotids + np.outer((-70, 25), (0, 0, 1)) + (0, 50, 0), np.array([45, 70]))
    zones["genitals"] = column(bladder + np.outer((-150, -40), (0, 0, 1)) + (0, 70, 0), np.array([45, 70]))
    return zones


def mask_zone(mask: Patch, spacing_mm: np.ndarray) -> Zone:
    steps = np.maximum(np.rint(_MASK_VOXEL_MM / spacing_mm), 1).astype(int)
    inside = np.pad(mask.values[:: steps[0], :: steps[1], :: steps[2]], 1)
    step_mm = steps * spacing_mm
    start_mm = box_start(mask.box) * spacing_mm - step_mm
    shares = Volume(inside.astype(np.float32), step_mm, start_mm)
    surface = KDTree(np.argwhere(inside & ~ndimage.binary_erosion(inside)) * step_mm + start_mm)

    def distance_mm(points_mm: np.ndarray) -> np.ndarray:
        nearest_mm = surface.query(points_mm, distance_upper_bound=_FAR_MM)[0].clip(max=_FAR_MM)
        return np.where(shares.at(points_mm) > 0.5, -nearest_mm, nearest_mm) - step_mm.mean() / 2

    return distance_mm
