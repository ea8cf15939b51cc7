"""Telling the body from the air around it, whatever the image's scale."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import parallel_map, slabs
from petjoint.model.errors import PetjointError
from petjoint.model.image import Box
from petjoint.model.patch import box_between, grow_box

_SAMPLE_SIZE = 50_000
# Tissue is what exceeds this share of the median of tissue; lungs are about a quarter of it.
_TISSUE_SHARE = 0.25
# In multiples of typical tissue: above the first is body and not air, and above the second not lung either.
BODY_SHARE, SOFT_TISSUE = 0.12, 0.5
# No lesion peaks at less than this many times typical tissue.
_LEAST_PEAK = 1.4
_MARGIN_VOX = 5
# A plane with less tissue than this share of the fullest one holds only streaks.
_STRAY_SHARE = 0.005
_LEAST_BODY_SHARE, _SOURCE_CONTRAST = 0.01, 30
_BRIGHTEST = 1e7
# Tissue changes by less than this share from a voxel to its three next, and lies within a factor of the mode.
_EVEN_SLOPE, _ALIKE = 0.25, 2.0
# No bladder is this many times hotter than tissue.
_WIDEST_CONTRAST = 2000


@dataclass(frozen=True, eq=False)
class Body:
    """Where the work is.

    Attributes
    ----------
    level
        The median uptake of tissue. The steps see the image in multiples of it.
    box
        The part of the image that holds the body.
    smooth
        The whole image, lightly blurred.
    """

    level: float
    box: Box
    smooth: np.ndarray


def sample(values: np.ndarray, size: int = _SAMPLE_SIZE) -> np.ndarray:
    """A seeded sample of an array, for statistics that do not need every voxel."""
    flat = values.ravel()
    return flat if flat.size <= size else flat[_drawn(flat.size, size)]


@lru_cache(maxsize=2)
def _drawn(voxels: int, size: int) -> np.ndarray:
    """In order, which is faster to read."""
    return np.sort(np.random.default_rng(0).integers(voxels, size=size))


def find_body(image: np.ndarray) -> Body:
    smooth = blur(image, (1.0, 1.0, 1.0))
    level = _typical_tissue(smooth)
    if max(image.max(), -image.min()) > _BRIGHTEST * level:
        raise PetjointError(
            f"Some voxels are over {_BRIGHTEST:,.0f} times the typical uptake of {level:.3g}, which no scan "
            "holds. Set them to 0, or export the scan again."
        )
    box = grow_box(_extent(smooth, level), _MARGIN_VOX, image.shape)
    return Body(float(level), box, smooth)


def _typical_tissue(smooth: np.ndarray) -> float:
    """The median uptake around the commonest one. Volume counts, so nothing small matters, however hot.

    Air fills more of the image than tissue does, but is speckled or steep for its level, and hardly counts.
    """
    flat = smooth.ravel()
    voxels = _drawn(flat.size, _SAMPLE_SIZE)
    voxels = voxels[flat[voxels] > 0] if (flat[voxels] > 0).any() else np.flatnonzero(flat > 0)
    if not voxels.size:
        raise PetjointError("The image has no positive uptake. Check that it is a reconstructed PET scan.")
    voxels = voxels[np.argsort(flat[voxels])]
    values = flat[voxels].astype(float)
    steps = np.array(smooth.strides) // smooth.itemsize
    slopes = sum(abs(flat.take(voxels + step, mode="wrap") - values) for step in steps) / values
    evenness = 1 / (1 + np.minimum(slopes / _EVEN_SLOPE, 100) ** 4) * (values > values[-1] / _WIDEST_CONTRAST)
    below = np.append(0, np.cumsum(evenness))
    alike = below[np.searchsorted(values, values * _ALIKE)] - below[np.searchsorted(values, values / _ALIKE)]
    level = values[alike.argmax()]
    for _ in range(10):
        level = values[np.searchsorted(values, [_TISSUE_SHARE * level, level / _TISSUE_SHARE]).sum() // 2]
    # So little tissue is no body but a few sources in air, each of which is a lesion.
    if np.count_nonzero(values > _TISSUE_SHARE * level) < _LEAST_BODY_SHARE * _SAMPLE_SIZE:
        return values[-1] / _SOURCE_CONTRAST
    return float(level)


def _extent(smooth: np.ndarray, level: float) -> Box:
    """The planes that hold tissue. A few streaks in the air do not count, but any hot spot does."""

    def profiles(slab: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = (smooth[slab] > _TISSUE_SHARE * level).astype(np.float32)
        scores[smooth[slab] > _LEAST_PEAK * level] = np.inf
        return scores.sum(axis=2), scores.sum(axis=(0, 1))

    columns, slices = zip(*parallel_map(profiles, slabs(smooth.shape)), strict=True)
    plan = np.concatenate(columns)
    lines = plan.sum(axis=1), plan.sum(axis=0), np.sum(slices, axis=0)
    least = [_STRAY_SHARE * line.max(where=np.isfinite(line), initial=0) for line in lines]
    used = [np.flatnonzero(line > stray) for line, stray in zip(lines, least, strict=True)]
    return box_between([line[0] for line in used], [line[-1] + 1 for line in used])
