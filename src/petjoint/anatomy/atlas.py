"""What is known of organs before a scan is seen. tools/derive_atlas.py derives it, and credits its source.

An organ's pose is nine numbers: its centre, and the symmetric matrix that stretches its frame to millimetres.
In its own frame an organ has unit variance along every axis. The poses of all organs are jointly Gaussian.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

ATLAS_FILE = Path(__file__).with_name("atlas.npz")
FRAME_REACH = 4.5
STRETCH_INDEX = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])


@dataclass(frozen=True)
class Look:
    """An organ's usual FDG uptake, and the window that shows it best, in multiples of typical tissue.

    The window's top keeps a hot tumour from drawing the organ to itself. `weight` is about the number of
    independent places at which the scan can confirm the organ.
    """

    uptake: float
    window: tuple[float, float]
    weight: float


_LUNG, _KIDNEY, _GLAND = Look(0.7, (0.5, 2), 30), Look(4.5, (1.3, 5), 80), Look(2, (1, 2), 8)
ORGANS = {
    "brain": Look(9, (3, 8), 200),
    "left parotid gland": _GLAND,
    "right parotid gland": _GLAND,
    "left submandibular gland": _GLAND,
    "right submandibular gland": _GLAND,
    "left lung": _LUNG,
    "right lung": _LUNG,
    "heart": Look(2.4, (1, 2.5), 80),
    "liver": Look(3.2, (1.2, 3.2), 150),
    "spleen": Look(2.7, (1.2, 3), 60),
    "stomach": Look(2, (1.2, 3), 20),
    "left kidney": _KIDNEY,
    "right kidney": _KIDNEY,
    "bladder": Look(20, (2.5, 12), 50),
    "prostate": Look(2, (1.2, 3), 5),
}


@dataclass(frozen=True, eq=False)
class Atlas:
    """Arrays with the organs along their first axis.

    Attributes
    ----------
    mean, covariance
        Of the poses, about the middle of the chest.
    distance_mm
        From the mean shape's surface, negative inside, on a grid that spans the frame.
    probes, probe_percents
        Points of the frame in and around the organ, and how often each lies in no organ or in each organ.
    """

    mean: np.ndarray
    covariance: np.ndarray
    distance_mm: np.ndarray
    probes: np.ndarray
    probe_percents: np.ndarray


@cache
def atlas() -> Atlas:
    with np.load(ATLAS_FILE) as arrays:
        return Atlas(**{name: array.astype(float) for name, array in arrays.items()})
