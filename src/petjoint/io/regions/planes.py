"""What RTSTRUCT and SEG share: regions held as parallel planes, in LPS millimetres."""

from collections.abc import Iterable

import numpy as np

from petjoint.model.errors import PetjointError

SAME_PLANE_MM = 0.03
MAX_STACK_VOXELS = 1_000_000_000
_UNEVEN_STEPS = 0.3


def usual_gap_mm(depths_mm: Iterable[np.ndarray], *, at_least: int = 1) -> float | None:
    """The distance between adjacent planes, given each region's, if that many gaps show it."""
    gaps = np.concatenate([[], *(np.diff(np.sort(depths)) for depths in depths_mm)])
    gaps = gaps[gaps > SAME_PLANE_MM]
    adjacent = gaps[gaps < 1.5 * gaps.min()] if gaps.size else gaps
    return float(np.median(adjacent)) if adjacent.size >= at_least else None


def stack_planes(depths_mm: np.ndarray, gap_mm: float, name: str) -> tuple[np.ndarray, float]:
    """Each plane's index in an even stack that starts at the lowest, and the stack's exact spacing."""
    order = np.argsort(depths_mm)
    indices = np.zeros(depths_mm.size, int)
    indices[order[1:]] = np.cumsum(np.round(np.diff(depths_mm[order]) / gap_mm))
    step_mm = float(np.ptp(depths_mm) / indices.max()) if indices.max() else gap_mm
    if np.abs((depths_mm - depths_mm.min()) / step_mm - indices).max() > _UNEVEN_STEPS:
        raise PetjointError(
            f"The slices of region {name!r} are unevenly spaced, so its thickness is unclear. "
            "Export it on the PET scan, or as a label map."
        )
    return indices, step_mm


def empty_stack(shape: Iterable[float], dtype: type, name: str) -> np.ndarray:
    sides = np.array(list(shape), float)
    if not sides.prod() <= MAX_STACK_VOXELS:
        raise PetjointError(
            f"Region {name!r} spans more than {MAX_STACK_VOXELS:,} voxels. Check the positions in its file."
        )
    return np.zeros(sides.astype(int), dtype)
