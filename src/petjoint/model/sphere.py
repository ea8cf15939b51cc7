"""A volume as the size of a sphere, and back."""

from typing import TypeVar

import numpy as np

Size = TypeVar("Size", float, np.ndarray)


def sphere_radius_mm(volume_ml: Size) -> Size:
    return (750 / np.pi * volume_ml) ** (1 / 3)


def sphere_volume_ml(diameter_mm: float) -> float:
    return np.pi * diameter_mm**3 / 6000
