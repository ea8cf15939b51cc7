"""What the atlas lacks and the scan shows: the spine, and the plane that halves the head."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from petjoint.anatomy.overview import Overview, Volume, along, lattice
from petjoint.kernels.morphology import dilated

_STEP_MM, _LEVEL_MM = 4, 16
# How far the spine strays from the guess, and from one level to the next, for a unit of cost.
_STRAY_MM, _BEND_MM = (42, 62), 8
_RIDGE_WEIGHT = 6
_VERTEBRA_MM = 28


def pair(centres: dict[str, np.ndarray], name: str) -> np.ndarray:
    return (centres[f"left {name}"] + centres[f"right {name}"]) / 2


def trace_spine(overview: Overview, centres: dict[str, np.ndarray]) -> np.ndarray:
    """From the sacrum to the skull: the smooth line that best follows a ridge as wide as a vertebra."""
    lungs, kidneys, parotids = (pair(centres, name) for name in ("lung", "kidney", "parotid gland"))
    guess = np.array([centres["bladder"], centres["bladder"], kidneys, lungs, lungs, parotids])
    guess += [(0, -70, 20), (0, -25, 100), (0, 5, 0), (0, -35, 0), (0, -20, 105), (0, -15, -15)]
    line = along(guess, np.arange(guess[:, 2].min(), guess[:, 2].max(), _LEVEL_MM))
    shifts = _STEP_MM * lattice((10, 14, 0))
    uptakes = overview.uptake.at(line[:, None] + shifts).reshape(len(line), 21, 29)
    seen = np.log(np.clip(uptakes / overview.tissue, 1, 2.2))
    # The aorta runs in front of the spine, but nothing warm beside or behind it.
    sides = [ndimage.shift(seen, (0, *shift), order=0, mode="nearest") for shift in ((7, 0), (-7, 0), (0, 7))]
    ridge = ndimage.uniform_filter(seen - np.mean(sides, axis=0), 3).reshape(len(line), -1)
    scores = _RIDGE_WEIGHT * ridge * overview.holds(line)[:, None] - ((shifts[:, :2] / _STRAY_MM) ** 2).sum(1)
    scores, grid = scores.astype("f4"), (*seen.shape[1:], 1)
    for level in range(1, len(line)):
        scores[level] += dilated(
            scores[level - 1].reshape(grid), np.array(grid), np.full(3, _STEP_MM / _BEND_MM)
        ).ravel()
    path = [scores[-1].argmax()]
    for before in scores[-2::-1]:
        path.append((before - np.square((shifts - shifts[path[-1]]) / _BEND_MM).sum(axis=1)).argmax())
    return line + shifts[path[::-1]]


def vertebral_peaks(uptake: Volume, spine_mm: np.ndarray) -> np.ndarray:
    """The hottest point in each stretch of the spine that is as long as a vertebra."""
    middles = along(spine_mm, np.arange(spine_mm[0, 2], spine_mm[-1, 2], _VERTEBRA_MM))
    points = middles[:, None] + _STEP_MM * lattice((3, 3, 3))
    return points[np.arange(len(points)), uptake.at(points).argmax(axis=1)]


def head_mirror(overview: Overview, middle_mm: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Reflection in the plane, near a point between the ears, about which the face is most alike."""
    face = middle_mm + (0, 30, -20) + lattice((4, 4, 3)) * (18, 16, 14)
    face = face[face[:, 0] > middle_mm[0]]
    planes = lattice((6, 2, 2)) * (4, 0.1, 0.08)
    normals = np.c_[np.ones(len(planes)), planes[:, 1:]]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    distances = normals @ middle_mm + planes[:, 0]

    def logs(points_mm: np.ndarray) -> np.ndarray:
        return np.log(np.clip(overview.uptake.at(points_mm) / overview.tissue, 0.3, 4))

    across = face - 2 * (normals @ face.T - distances[:, None])[..., None] * normals[:, None]
    best = np.abs(logs(across) - logs(face)).mean(axis=1).argmin()
    return lambda point_mm: point_mm - 2 * (point_mm @ normals[best] - distances[best]) * normals[best]
