"""What RTSTRUCT and SEG share: regions held as parallel planes, each of which stands for a slice."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from petjoint.io.regions.placement import SAME_PLACE_VOX
from petjoint.model.errors import PetjointError

SAME_PLANE_MM = 0.03
MAX_STACK_VOXELS = 1_000_000_000
_THICKEST_MM = 10.5


def distinct_planes(depths_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The depths in order and once each, and where among them each of the given ones is."""
    ordered = np.sort(depths_mm)
    planes_mm = ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE_MM]
    return planes_mm, np.searchsorted(planes_mm, depths_mm, "right") - 1


def slice_edges_mm(
    planes_mm: np.ndarray, regions_mm: Sequence[np.ndarray], usual_mm: float, *, is_sure: bool
) -> np.ndarray:
    """Where the slice of each plane starts and ends: halfway to its neighbours.

    Files leave out the slices between a region's parts, so a gap that could hold such slices ends a part.
    `regions_mm` has the planes of every region. `usual_mm` is the spacing that is stated or to be expected;
    unless it `is_sure`, the closest planes overrule it.
    """
    all_gaps_mm = np.concatenate([np.diff(each) for each in regions_mm])
    if not is_sure and (all_gaps_mm < _THICKEST_MM).any():
        usual_mm = float(np.median(all_gaps_mm[all_gaps_mm < (1 + SAME_PLACE_VOX) * all_gaps_mm.min()]))
    # A larger region on the same image, such as the body's outline, shows more of its slices.
    holding = (each for each in sorted(regions_mm, key=len, reverse=True) if _holds(each, planes_mm))
    slices_mm = next(holding, planes_mm)
    gaps_mm = np.diff(slices_mm)

    # Equal gaps in a row are a spacing of their own. It takes two, or three against the odds.
    same = np.pad(np.isclose(gaps_mm[1:], gaps_mm[:-1], rtol=SAME_PLACE_VOX), 1)[: gaps_mm.size + 1]
    runs = np.cumsum(~same[:-1])
    is_spacing = np.bincount(runs)[runs] >= np.where(is_sure | (gaps_mm > _THICKEST_MM), 3, 2)
    shown_mm = np.pad(gaps_mm * is_spacing, 1)
    steps = gaps_mm / np.maximum(np.maximum(shown_mm[:-2], shown_mm[2:]), usual_mm)
    is_whole = np.abs(steps - np.round(steps)) < SAME_PLACE_VOX
    is_break = (steps > 1.5) & (is_whole | (gaps_mm > _THICKEST_MM))

    sides_mm = np.pad(np.where(is_break, 0, gaps_mm), 1)
    below_mm, above_mm = sides_mm[:-1], sides_mm[1:]
    outer_mm = np.where(below_mm + above_mm > 0, below_mm + above_mm, usual_mm)
    reach_mm = np.stack([-np.where(below_mm, below_mm, outer_mm), np.where(above_mm, above_mm, outer_mm)], 1)
    return (slices_mm[:, None] + reach_mm / 2)[np.searchsorted(slices_mm, planes_mm - SAME_PLANE_MM)]


def _holds(slices_mm: np.ndarray, planes_mm: np.ndarray) -> bool:
    nearest = np.minimum(np.searchsorted(slices_mm, planes_mm - SAME_PLANE_MM), slices_mm.size - 1)
    return bool((np.abs(slices_mm[nearest] - planes_mm) <= SAME_PLANE_MM).all())


def evenly_stacked(planes: np.ndarray, edges_mm: np.ndarray, label: int) -> tuple[np.ndarray, float, float]:
    """The planes, which are the last axis, as layers of one thickness; the first one's depth; and that."""
    start_mm, span_mm, thicknesses_mm = edges_mm.min(), np.ptp(edges_mm), np.diff(edges_mm).ravel()
    count = round(span_mm / thicknesses_mm.mean())
    edges = (edges_mm - start_mm) * count / span_mm
    layers = np.round(edges).astype(int)
    if np.abs(edges - layers).max() < SAME_PLACE_VOX and (np.diff(layers) == 1).all():
        values = empty_stack((*planes.shape[:2], count), planes.dtype, label)
        values[..., layers[:, 0]] = planes
    else:
        count = math.ceil(2 * span_mm / np.percentile(thicknesses_mm, 25))
        values = empty_stack((*planes.shape[:2], count), np.float32, label)
        low, high = ((edges_mm - start_mm) * count / span_mm).T[..., None]
        shares = np.clip(np.minimum(high, np.arange(count) + 1) - np.maximum(low, np.arange(count)), 0, 1)
        np.matmul(planes, shares.astype(np.float32), out=values)
    return values, float(start_mm + span_mm / count / 2), float(span_mm / count)


def empty_stack(shape: Iterable[float], dtype: type | np.dtype, label: int) -> np.ndarray:
    sides = np.array(list(shape), float)
    if not sides.prod() <= MAX_STACK_VOXELS:
        raise PetjointError(
            f"Region {label} spans more than {MAX_STACK_VOXELS:,} voxels. Check the positions in its file."
        )
    return np.zeros(sides.astype(int), dtype)
