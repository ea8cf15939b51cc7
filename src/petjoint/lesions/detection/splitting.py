"""Telling lesions that touch from the peaks of one uneven tumour."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import distance_from, highest_near
from petjoint.model.patch import Patch

# Two parts are two lesions if uptake between them falls below this share of the lower peak, and if
# they touch over less than this share of the thinner one's cross-section.
_DEEP_SADDLE, _NARROW_NECK = 0.75, 0.8
# A slanted surface shows this many times its area as voxel faces.
_FACES_PER_AREA = 1.5


def split_at_necks(
    excess: np.ndarray, territory: np.ndarray, outline: np.ndarray, seed: np.ndarray, spacing_mm: np.ndarray
) -> list[Patch]:
    """Divide the territory around an outline among the lesions in it, each of which peaks in `seed`."""
    is_summit = _summits(excess, territory, seed)
    if np.count_nonzero(is_summit) < 2:
        return [Patch.whole(territory)]
    summits, count = ndimage.label(is_summit, np.ones((3,) * 3))
    basins = watershed(-excess, summits, mask=territory).astype(np.intp)
    peaks = np.zeros(count + 1)
    peaks[summits[summits > 0]] = excess[summits > 0]

    @cache
    def radii_mm() -> np.ndarray:
        """That of the largest ball in each basin. It is worked out only if there is a deep saddle."""
        radii = np.zeros(count + 1)
        depths_mm = distance_from(~outline, np.array(outline.shape), spacing_mm)
        np.maximum.at(radii, basins[outline], depths_mm[outline])
        # The distances are to the centres of the voxels outside.
        return np.maximum(radii - spacing_mm.min() / 2, 0)

    groups = _join(*_borders(basins, excess, outline, spacing_mm), peaks, radii_mm)
    parts = groups[basins]
    return [
        Patch(box, parts[box] == group) for group, box in enumerate(ndimage.find_objects(parts), 1) if box
    ]


@kernel
def _summits(excess: np.ndarray, territory: np.ndarray, seed: np.ndarray) -> np.ndarray:
    heights, is_summit = excess.copy(), np.empty_like(seed)
    for i in range(heights.size):
        heights.flat[i] = heights.flat[i] if territory.flat[i] else -np.inf
    for i, highest in enumerate(highest_near(heights, np.ones(3, np.int64)).ravel()):
        is_summit.flat[i] = territory.flat[i] & seed.flat[i] & (heights.flat[i] == highest)
    return is_summit


def _borders(
    basins: np.ndarray, excess: np.ndarray, outline: np.ndarray, spacing_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each voxel face between two basins: the two, the pass's height, and the area within the outline."""
    pairs, passes, areas_mm2 = [], [], []
    for axis in range(3):
        labels, heights, inside = (np.moveaxis(array, axis, 0) for array in (basins, excess, outline))
        border = (labels[1:] != labels[:-1]) & (labels[1:] > 0) & (labels[:-1] > 0)
        pairs.append([labels[1:][border], labels[:-1][border]])
        passes.append(np.minimum(heights[1:][border], heights[:-1][border]))
        face_mm2 = spacing_mm.prod() / spacing_mm[axis] / _FACES_PER_AREA
        areas_mm2.append(face_mm2 * (inside[1:][border] & inside[:-1][border]))
    return np.concatenate(pairs, axis=1), np.concatenate(passes), np.concatenate(areas_mm2)


def _join(
    pairs: np.ndarray,
    saddles: np.ndarray,
    necks_mm2: np.ndarray,
    peaks: np.ndarray,
    radii_mm: Callable[[], np.ndarray],
) -> np.ndarray:
    """Each basin's group. In each round a group joins its best neighbour, if that has the higher peak."""
    count = peaks.size
    groups, ranks = np.arange(count), np.argsort(np.argsort(peaks, kind="stable"))
    while (apart := pairs[0] != pairs[1]).any():
        first, second = pairs[:, apart]
        lower, higher = np.where(ranks[first] < ranks[second], (first, second), (second, first))
        keys, border = np.unique(lower * count + higher, return_inverse=True)
        lower, higher = pairs = np.array(np.divmod(keys, count))
        passes, saddles = saddles[apart], np.full(keys.size, -np.inf)
        np.maximum.at(saddles, border, passes)
        necks_mm2 = np.bincount(border, necks_mm2[apart])

        shallow = saddles > _DEEP_SADDLE * np.maximum(peaks[lower], 1e-6)
        joined = np.flatnonzero(shallow)
        # Necks are judged only once the shallow saddles are gone, and so between whole lumps.
        if not joined.size:
            widest_mm = np.zeros(count)
            np.maximum.at(widest_mm, groups, radii_mm())
            joined = np.flatnonzero(necks_mm2 > _NARROW_NECK * np.pi * widest_mm[pairs].min(axis=0) ** 2)
        if not joined.size:
            break
        joined = joined[np.argsort(saddles[joined], kind="stable")]
        leaders = np.arange(count)
        leaders[lower[joined]] = higher[joined]
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
        groups, pairs = leaders[groups], leaders[pairs]
    return groups
