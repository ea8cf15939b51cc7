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
from petjoint.lesions.detection.clutter import clutter_at
from petjoint.model.patch import Patch, added_up
from petjoint.restoration.scene import Scene

_LEVEL_RATIO = 1.04
# In multiples of typical tissue, which the body as a whole does not reach.
_LEAST_MEAN = 1.3
# Contrast is taken this many FWHM to either side of the edge.
_EDGE_REACH = 1.0
# A large tumour's edge is soft in itself, and chance makes few large regions: contrast counts for this power
# of the volume more.
_SIZE_POWER = 0.1
# The contrast that a region must have: this many times the clutter, but within these limits. Crowded disease
# would otherwise be its own clutter.
_CONTRAST_PER_CLUTTER, _LEAST_CONTRAST, _MOST_CONTRAST = 3.0, 0.11, 0.37
# Among the million places where noise could pose as a lesion, it reaches about 5 standard deviations.
_LEAST_SIGNIFICANCE = 5.5
# Regions inside each other are the same thing at two levels unless their volumes differ by this factor.
_DISTINCT_VOLUMES = 4.0
# The edge's level is a mean over those, weighted by this power of contrast, since the very best can jump.
_CHOOSINESS = 15.0


@dataclass(eq=False)
class Candidate:
    """A region, with the distinct ones inside it. `mean` is in multiples of soft tissue."""

    mask: Patch
    level: float
    contrast: float
    volume_ml: float
    mean: float
    inner: list["Candidate"]


def find_candidates(scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray) -> list[Candidate]:
    """The outermost candidates in a denoised image."""
    # Lung and air count as tissue would, or the body's own outline would be the best edge of all.
    # The levels count from soft tissue, so that in SUV they are the same whatever else the scan holds.
    coldest = scene.soft_tissue / _LEVEL_RATIO ** max(round(math.log(scene.soft_tissue, _LEVEL_RATIO)), 0)
    padded = np.pad(np.maximum(image, 0, order="C"), 1, constant_values=-1)
    flat, strides = padded.ravel(), np.array(padded.strides) // padded.itemsize
    warm = np.flatnonzero(flat > coldest).astype(np.int32)
    levels = np.zeros(flat.size, np.uint8)
    levels[warm] = np.minimum(np.log(flat[warm] / coldest) / np.log(_LEVEL_RATIO) + 1, 255)
    nodes, parents = build_tree(levels, warm[np.argsort(~levels[warm], kind="stable")], strides)
    edges = sum_edges(
        flat,
        nodes,
        parents.size,
        strides,
        1 / scene.spacing_mm,
        _EDGE_REACH * fwhm_vox,
        coldest,
        scene.soft_tissue,
    )
    area, outside, contrast = (sum_below(parents, column.copy()) for column in edges.T)
    outside, contrast = (each / np.maximum(area, 1e-6) for each in (outside, contrast))

    labels = nodes.reshape(padded.shape)[1:-1, 1:-1, 1:-1]
    voxels = np.nonzero(labels >= 0)
    own = labels[voxels]
    sizes = sum_below(parents, np.bincount(own, minlength=parents.size).astype(float))

    def mean_of(values: np.ndarray) -> np.ndarray:
        return sum_below(parents, np.bincount(own, values, parents.size)) / sizes

    mean = mean_of(scene.measured[voxels])
    worth = (sizes / fwhm_vox.prod()) ** _SIZE_POWER
    contrast *= worth
    clutter = _CONTRAST_PER_CLUTTER * mean_of(clutter_at(voxels, scene, image, fwhm_vox))
    doubt = (
        np.maximum(np.minimum(clutter, _MOST_CONTRAST), _LEAST_CONTRAST * worth) / np.maximum(contrast, 1e-6)
    ) ** 2
    if noise := scene.noise:
        variance = noise.transform.variance((mean + outside) / 2) * mean_of(noise.local_sd[voxels] ** 2)
        variance /= 1 + sizes / noise.length_vox.prod() / 2
        doubt += _LEAST_SIGNIFICANCE**2 * variance / np.maximum(mean - outside, 1e-6) ** 2
    scores = contrast * ((doubt < 1) & (mean > _LEAST_MEAN))
    steps = np.zeros(parents.size)
    steps[nodes[warm]] = levels[warm] - 1
    chosen, steps = best_of_their_size(parents, scores, sizes, _DISTINCT_VOLUMES, steps, _CHOOSINESS)
    edge_levels = coldest * _LEVEL_RATIO**steps

    numbers = np.append(np.cumsum(chosen), 0).astype(np.int32)[innermost(parents, chosen)]
    owners = numbers[labels]
    # Inner nodes come first, so each is complete before the one around it. Number 0 is around them all.
    inner: defaultdict[int, list[Candidate]] = defaultdict(list)
    for node, box in zip(np.flatnonzero(chosen), ndimage.find_objects(owners), strict=True):
        held = inner[numbers[node]]
        mask = added_up([Patch(box, owners[box] == numbers[node]), *(each.mask for each in held)])
        inner[numbers[parents[node]]].append(
            Candidate(
                mask,
                edge_levels[node],
                contrast[node],
                sizes[node] * scene.voxel_ml,
                mean[node] / scene.soft_tissue,
                held,
            )
        )
    return inner[0]
