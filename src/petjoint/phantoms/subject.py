"""What lies in a simulated scanner, and the grid on which it is seen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from petjoint.model.errors import PetjointError
from petjoint.model.units import Unit
from petjoint.phantoms.solids import Solid

Pattern = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Gives the uptake at x, y and z, in mm from the centre of a solid."""

MOST_VOXELS = 300_000_000


@dataclass(frozen=True)
class Part:
    """An organ or a lesion. Organs of one name share a label."""

    solid: Solid
    uptake: float | Pattern
    name: str = ""


@dataclass(frozen=True)
class Subject:
    """Later parts replace earlier ones, and lesions come last; lesions should not overlap each other.

    The first organ is the background: it is uniform, and the noise level is stated for it.
    """

    organs: Sequence[Part]
    lesions: Sequence[Part] = ()
    unit: str = Unit.UNKNOWN
    acquisition: Mapping[str, Any] = field(default_factory=dict)

    @property
    def background(self) -> float:
        uptake = self.organs[0].uptake if self.organs else 0
        if callable(uptake) or not uptake > 0:
            raise PetjointError("The first organ is the background. Give it one positive uptake.")
        return float(uptake)

    @property
    def organ_labels(self) -> dict[str, int]:
        names = dict.fromkeys(organ.name for organ in self.organs)
        return {name: label for label, name in enumerate(names, 1)}


@dataclass(frozen=True)
class Grid:
    """Voxels along RAS axes, centred on the origin. One number stands for all three axes."""

    shape: int | Sequence[float]
    voxel_mm: float | Sequence[float]

    def __post_init__(self) -> None:
        counts = three(self.shape, "shape", 1, 10_000)
        if (counts % 1).any() or counts.prod() > MOST_VOXELS:
            raise PetjointError(
                f"Cannot simulate {' × '.join(f'{count:g}' for count in counts)} voxels. Give whole numbers, "
                f"and at most {MOST_VOXELS:,} voxels in all."
            )
        three(self.voxel_mm, "voxel size in mm", 0.05, 100)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(int(count) for count in np.broadcast_to(self.shape, 3))

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.broadcast_to(self.voxel_mm, 3).astype(float)

    @property
    def affine(self) -> np.ndarray:
        return from_matvec(np.diag(self.spacing_mm), -self.spacing_mm * (np.array(self.counts) - 1) / 2)


def three(values: float | Sequence[float], what: str, least: float, most: float) -> np.ndarray:
    """A checked value for each of x, y and z."""
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), 3)
    except (TypeError, ValueError):
        numbers = np.full(3, np.nan)
    if not ((least <= numbers) & (numbers <= most)).all():
        raise PetjointError(
            f"The {what} is {values!r}. Give one number, or three for x, y and z, from {least:g} to {most:g}."
        )
    return numbers
