"""Mean, maximum and peak of an image in a region."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft

from petjoint.measures.peak_sphere import peak_ml_of
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_between, box_shape, box_start, grow_box

_CHORDS_PER_RADIUS = 100
_TILE_VOX, _TILE_SPHERES = 32, 3
# Beyond this many, a Fourier transform is faster.
_MOST_PRODUCTS = 50_000


@dataclass(frozen=True)
class Uptake:
    """`peak` is the highest mean of a sphere, of 1 mL for people, centred on a voxel of the region."""

    mean: float
    max: float
    peak: float


def uptake_in(scan: Image, mask: Patch) -> Uptake:
    values = scan.data[mask.box][mask.values]
    return Uptake(float(values.mean(dtype=float)), float(values.max()), _peak(scan, mask))


def _peak(scan: Image, mask: Patch) -> float:
    """Tile by tile from the hottest down, since no sphere's mean exceeds the hottest voxel near it."""
    radius_mm = (3000 * peak_ml_of(scan) / (4 * np.pi)) ** (1 / 3)
    radii_vox = tuple((radius_mm / scan.spacing_mm).tolist())
    sphere_shape = np.array(_sphere_weights(radii_vox).shape)
    reach, side = sphere_shape // 2, np.maximum(_TILE_SPHERES * sphere_shape, _TILE_VOX)
    tiles = []
    for start in product(*map(range, (0, 0, 0), mask.values.shape, side)):
        inside = mask.values[box_between(start, start + side)]
        if inside.any():
            first = box_start(mask.box) + start
            box = grow_box(box_between(first, first + inside.shape), reach, scan.data.shape)
            tiles.append((float(scan.data[box].max()), box, box_start(box) - first + reach, inside))
    peak = -np.inf
    for hottest, box, missing, inside in sorted(tiles, key=lambda tile: -tile[0]):
        if hottest <= peak:
            break
        around, wanted = scan.data[box].astype(float), inside.shape + 2 * reach
        if (around.shape != wanted).any():
            around = np.pad(around, np.column_stack([missing, wanted - missing - box_shape(box)]), "edge")
        peak = max(peak, min(float(_sphere_means(around, inside, radii_vox).max()), hottest))
    return peak


def _sphere_means(around: np.ndarray, inside: np.ndarray, radii_vox: tuple[float, ...]) -> np.ndarray:
    """At the voxels of a mask, from an image that reaches the sphere's radius beyond its box."""
    weights = _sphere_weights(radii_vox)
    if np.count_nonzero(inside) * weights.size < _MOST_PRODUCTS:
        windows = as_strided(around, inside.shape + weights.shape, around.strides * 2)[inside]
        return windows.reshape(-1, weights.size) @ weights.ravel()
    padded = tuple(fft.next_fast_len(length, real=True) for length in around.shape)
    means = fft.irfftn(fft.rfftn(around, padded) * _sphere_spectrum(radii_vox, padded), padded)
    return means[box_between(np.subtract(weights.shape, 1), around.shape)][inside]


@lru_cache(maxsize=16)
def _sphere_spectrum(radii_vox: tuple[float, ...], shape: tuple[int, ...]) -> np.ndarray:
    return fft.rfftn(_sphere_weights(radii_vox), shape)


@lru_cache(maxsize=8)
def _sphere_weights(radii_vox: tuple[float, ...]) -> np.ndarray:
    """The share of the sphere that lies in each voxel, from chords along the last axis."""
    reach = np.ceil(np.subtract(radii_vox, 0.5)).astype(int)
    chords = np.ceil(np.divide(_CHORDS_PER_RADIUS, radii_vox)).astype(int)
    x, y = (
        ((np.arange((2 * reach[axis] + 1) * chords[axis]) + 0.5) / chords[axis] - 0.5 - reach[axis])
        / radii_vox[axis]
        for axis in (0, 1)
    )
    half_vox = radii_vox[2] * np.sqrt(np.maximum(1 - x[:, None] ** 2 - y**2, 0))
    half_vox = half_vox.reshape(2 * reach[0] + 1, chords[0], 2 * reach[1] + 1, chords[1])
    below = [np.clip(z - 0.5, -half_vox, half_vox).sum(axis=(1, 3)) for z in range(-reach[2], reach[2] + 2)]
    weights = np.diff(np.stack(below, axis=2), axis=2)
    return weights / weights.sum()
