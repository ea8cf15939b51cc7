"""Shapes to build simulated subjects from. Lengths are in mm, along RAS axes from the subject's centre."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

Triple = tuple[float, float, float]


class Solid(Protocol):
    @property
    def centre_mm(self) -> Triple: ...

    @property
    def reach_mm(self) -> Triple:
        """How far the solid may extend from its centre along each axis."""

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """From the surface to points given relative to the centre: negative inside, and exact only nearby."""


@dataclass(frozen=True)
class Ellipsoid:
    """One radius makes a sphere. A `squareness` above 2 fills out the corners, as a trunk does."""

    centre_mm: Triple
    radii_mm: float | Triple
    squareness: int = 2

    @property
    def reach_mm(self) -> Triple:
        x, y, z = np.broadcast_to(self.radii_mm, 3).astype(float).tolist()
        return x, y, z

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        a, b, c = self.reach_mm
        if a == b == c and self.squareness == 2:
            return np.sqrt(x * x + y * y + z * z) - a
        u, v, w = (x / a) ** 2, (y / b) ** 2, np.abs(z / c) ** self.squareness
        level = np.sqrt(u + v + w)
        along_z = (self.squareness / 2 / c) ** 2 * np.abs(z / c) ** (2 * self.squareness - 2)
        slope = np.sqrt(u / a**2 + v / b**2 + along_z)
        return (level - 1) * (level + 1e-6) / (slope + 1e-6 / min(a, b, c))


@dataclass(frozen=True)
class Cylinder:
    """Its axis is z."""

    centre_mm: Triple
    radius_mm: float
    length_mm: float

    @property
    def reach_mm(self) -> Triple:
        return self.radius_mm, self.radius_mm, self.length_mm / 2

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.maximum(np.sqrt(x * x + y * y) - self.radius_mm, np.abs(z) - self.length_mm / 2)


@dataclass(frozen=True)
class Ripples:
    """A seeded, smooth random field from -1 to 1, whose features are about half a wavelength wide."""

    wavelength_mm: float
    seed: int

    @cached_property
    def _waves(self) -> list[list[float]]:
        random = np.random.default_rng(self.seed)
        directions = random.normal(size=(8, 3))
        directions *= random.uniform(0.6, 1.4, (8, 1)) / np.linalg.norm(directions, axis=1, keepdims=True)
        phases = random.uniform(0, 2 * np.pi, 8)
        return np.column_stack([directions * 2 * np.pi / self.wavelength_mm, phases]).tolist()

    def __call__(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.tanh(sum(np.sin(a * x + b * y + (c * z + phase)) for a, b, c, phase in self._waves) / 3)


@dataclass(frozen=True)
class Lumpy:
    """A ball whose radius varies with direction by up to `roughness`, a share of it."""

    centre_mm: Triple
    radius_mm: float
    roughness: float = 0.3
    seed: int = 0

    @property
    def reach_mm(self) -> Triple:
        reach = self.radius_mm * (1 + self.roughness)
        return reach, reach, reach

    @cached_property
    def _lumps(self) -> Ripples:
        return Ripples(2.2, self.seed)

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        radius = np.sqrt(x * x + y * y + z * z) + 1e-6
        return radius - self.radius_mm * (
            1 + self.roughness * self._lumps(x / radius, y / radius, z / radius)
        )


@dataclass(frozen=True)
class Bent:
    """An ellipsoid whose ends curve towards +y, as if it lay on a cylinder of radius `bend_mm` along z."""

    centre_mm: Triple
    radii_mm: Triple
    bend_mm: float

    @property
    def reach_mm(self) -> Triple:
        x, y, z = self.radii_mm
        return x, y + x**2 / (2 * self.bend_mm), z

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        straight = Ellipsoid((0, 0, 0), self.radii_mm).distance_mm(x, y - x**2 / (2 * self.bend_mm), z)
        return straight / np.sqrt(1 + (x / self.bend_mm) ** 2)


@dataclass(frozen=True)
class Beads:
    """Balls that have grown together, each an offset from the centre and a radius."""

    centre_mm: Triple
    balls: tuple[tuple[Triple, float], ...]

    @property
    def reach_mm(self) -> Triple:
        x, y, z = np.max([np.abs(offset) + radius for offset, radius in self.balls], axis=0).tolist()
        return x, y, z

    def distance_mm(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        each = [
            np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) - radius for (a, b, c), radius in self.balls
        ]
        return np.min(each, axis=0)
