"""A family of shapes and uptake patterns that a lesion is fitted from.

A lesion's surface is a template, pushed in or out by a smooth function of direction.
"""

from dataclasses import dataclass

import numpy as np

from petjoint.model.psf import with_voxel_width

# The groups of parameters whose spread each lesion's own data decide.
FREE, BUMPS, UNEVENNESS, CORE = range(4)
# The prior standard deviation of the uptake's level, as a share of its first guess: next to no prior.
LEVEL_SD = 10.0


@dataclass(frozen=True, eq=False)
class Sketch:
    """What a lesion's shape is drawn from, as arrays over its box.

    Attributes
    ----------
    mask
        The first outline.
    voxels
        Flat indices of all that the lesion may grow into.
    excess
        The denoised image less the background, kept positive.
    """

    mask: np.ndarray
    voxels: np.ndarray
    excess: np.ndarray
    background: np.ndarray
    spacing_mm: np.ndarray
    sigma_vox: np.ndarray

    @property
    def spread_mm(self) -> float:
        """The standard deviation of a sharp edge's blur, averaged over the axes."""
        return float(np.cbrt(np.prod(with_voxel_width(self.sigma_vox) * self.spacing_mm)))


@dataclass(frozen=True, eq=False)
class Shape:
    """A template, and the ways it may vary. Arrays have a column for each of `voxels`.

    Attributes
    ----------
    voxels
        Flat indices, in the lesion's box, of all that it could fill.
    depth_mm
        How far inside the template's surface each voxel lies.
    ramp_mm
        Half the distance that a surface travels while it crosses the voxel.
    swellings, patterns
        The functions whose weighted sums are the log of the radius's growth, and the uptake.
    start, spreads, groups
        For the swellings and then the patterns: first guesses, prior standard deviations and groups.
    """

    voxels: np.ndarray
    depth_mm: np.ndarray
    ramp_mm: np.ndarray
    radius_mm: float
    swellings: np.ndarray
    patterns: np.ndarray
    start: np.ndarray
    spreads: np.ndarray
    groups: np.ndarray

    @property
    def is_traced(self) -> bool:
        return len(self.swellings) == 1

    def fractions(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of each voxel inside the surface, and its derivative by the log of the radius."""
        weights = parameters[: len(self.swellings)].astype(np.float32)
        radius_mm = self.radius_mm * np.exp(np.clip(weights @ self.swellings, -3, 3))
        across = np.clip((self.depth_mm + (radius_mm - self.radius_mm)) / self.ramp_mm, -1, 1)
        squared = across * across
        return 0.5 + across * (0.75 - 0.25 * squared), (1 - squared) * (0.75 * radius_mm / self.ramp_mm)

    def uptake(self, parameters: np.ndarray) -> np.ndarray:
        first = len(self.swellings)
        return parameters[first : first + len(self.patterns)].astype(np.float32) @ self.patterns


def ramp_across_voxel_mm(normals: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The half-width at which a cubic step is as wide as a voxel seen along each normal."""
    width_mm = np.sqrt(np.square(spacing_mm, dtype=np.float32) @ np.square(normals))
    return np.float32(np.sqrt(5 / 12)) * np.maximum(width_mm, np.float32(spacing_mm.min()))
