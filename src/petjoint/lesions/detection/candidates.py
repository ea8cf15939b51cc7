"""The regions that stand out from their surroundings.

Every connected region above every level is scored by the contrast across its edge, against the noise and the
clutter around it. Contrast is relative, so it peaks where an uneven tumour's rim meets the background,
however hot its hottest part.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from petjoint.kernels.component_tree import best_of_their_size, build_tree, innermost, sum_below, sum_edges
from petjoint.lesions.detection.clutter import clutter_map
from petjoint.model.patch import Patch, added_up
from petjoint.restoration.scene import Scene

_LEVEL_RATIO = 1.04
# In multiples of typical tissue, which the body as a whole does not reach.
_LEAST_MEAN = 1.3
# A large tumour's edge is soft in itself, and chance makes few large regions. So contrast is weighted by this
# power of the volume.
_SIZE_POWER = 0.1
# The contrast that a region needs: this many times the clutter, but within these limits. Crowded disease
# would otherwise be its own clutter.
_CONTRAST_PER_CLUTTER, _LEAST_CONTRAST, _MOST_CONTRAST = 3.0, 0.11, 0.34
# Among the million places where noise could pose as a lesion, it reaches about 5 standard deviations.
_LEAST_SIGNIFICANCE = 5.5
# Regions inside each other are the same thing at two levels unless their volumes differ by this factor.
_DISTINCT_VOLUMES = 4.0
# The edge's level is a mean over those, weighted by this power of their scores, since the very best can jump.
_CHOOSINESS = 15.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A region, its edge's level, and the distinct regions in it. `mean` is in multiples of soft tissue."""

    mask: Patch
    level: float
    contrast: float
    mean: float
    inner: list["Candidate"]


class _Regions:
    """The tree of an image's connected regions, with the uptake and the contrast at each one's edge."""

    def __init__(self, scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray) -> None:
        # Lung and air count as tissue would, or the body's own outline would be the best edge of all. Levels
        # count from soft tissue, so that in SUV they are the same whatever else the scan holds.
        tissue = scene.soft_tissue
        coldest = tissue / _LEVEL_RATIO ** max(round(math.log(tissue, _LEVEL_RATIO)), 0)
        padded = np.pad(np.maximum(image, 0, order="C"), 1, constant_values=-1)
        flat, strides = padded.ravel(), np.array(padded.strides) // padded.itemsize
        warm = np.flatnonzero(flat > coldest).astype(np.int32)
        steps = np.minimum(np.log(flat[warm] / np.float32(coldest)) / math.log(_LEVEL_RATIO) + 1, 255)
        levels = np.zeros(flat.size, np.uint8)
        levels[warm] = steps = steps.astype(np.uint8)
        nodes, self.parents = build_tree(levels, warm[np.argsort(~steps, kind="stable")], strides)
        count = self.parents.size
        edges = sum_edges(flat, nodes, count, strides, 1 / scene.spacing_mm, fwhm_vox, coldest, tissue)
        area, *sums = (sum_below(self.parents, column.copy()) for column in edges.T)
        self.outside, self.contrast = sums / np.maximum(area, 1e-6)
        self.nodes = nodes.reshape(padded.shape)[1:-1, 1:-1, 1:-1]
        self.log_levels = np.zeros(count)
        self.log_levels[nodes[warm]] = math.log(coldest) + (steps - 1.0) * math.log(_LEVEL_RATIO)
        self._warm, self._own = self.nodes >= 0, nodes[warm]
        self.sizes = sum_below(self.parents, np.bincount(self._own, minlength=count).astype(float))

    def means(self, image: np.ndarray) -> np.ndarray:
        sums = np.bincount(self._own, image[self._warm], self.parents.size).astype(float)
        return sum_below(self.parents, sums) / self.sizes


def find_candidates(scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray) -> list[Candidate]:
    """The outermost candidates in a denoised image."""
    regions = _Regions(scene, image, fwhm_vox)
    parents, sizes, mean = regions.parents, regions.sizes, regions.means(scene.measured)
    weight = (sizes / fwhm_vox.prod()) ** _SIZE_POWER
    clutter = _CONTRAST_PER_CLUTTER * regions.means(clutter_map(scene, image, fwhm_vox))
    needed = np.maximum(np.minimum(clutter, _MOST_CONTRAST) / weight, _LEAST_CONTRAST)
    doubt = (needed / np.maximum(regions.contrast, 1e-6)) ** 2
    if noise := scene.noise:
        variance = noise.transform.variance((mean + regions.outside) / 2) * regions.means(noise.local_sd) ** 2
        variance /= 1 + sizes / noise.length_vox.prod() / 2
        doubt += _LEAST_SIGNIFICANCE**2 * variance / np.maximum(mean - regions.outside, 1e-6) ** 2
    scores = regions.contrast * weight * ((doubt < 1) & (mean > _LEAST_MEAN))
    chosen, log_levels = best_of_their_size(
        parents, scores, sizes, _DISTINCT_VOLUMES, regions.log_levels, _CHOOSINESS
    )

    numbers = np.append(np.cumsum(chosen), 0).astype(np.int32)[innermost(parents, chosen)]
    owners = numbers[regions.nodes]
    # Inner nodes come first, so each is complete before the one around it. Number 0 is around them all.
    inner: defaultdict[int, list[Candidate]] = defaultdict(list)
    for node, box in zip(np.flatnonzero(chosen), ndimage.find_objects(owners), strict=True):
        held = inner[numbers[node]]
        mask = added_up([Patch(box, owners[box] == numbers[node]), *(each.mask for each in held)])
        inner[numbers[parents[node]]].append(
            Candidate(mask, math.exp(log_levels[node]), scores[node], mean[node] / scene.soft_tissue, held)
        )
    return inner[0]
