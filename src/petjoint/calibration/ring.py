"""Finding the ring of six spheres in a scan of the NEMA phantom, however it lies.

Positions here are in mm along the axes of the working layout, from the first voxel.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.phantoms import nema

_SEARCH_STEP_MM = 3.0
_SPOT_SIGMA_MM = 4.0
# Under this blur, the value at a sphere's centre still rises steeply with its size.
_SIZING_SIGMA_MM = 8.0
_CANDIDATES = 20
_TOLERANCE_MM = 7.0
_COLD_BELOW = 0.7
_SIXTHS = np.arange(6) * np.pi / 3


def not_the_phantom(reason: str) -> PetjointError:
    return PetjointError(
        f"This does not look like a NEMA image quality phantom: {reason}. Give a scan of the NU 2 body "
        "phantom with its six spheres of 10 to 37 mm, of which the four smallest at least are hot."
    )


@dataclass(frozen=True, eq=False)
class Ring:
    """A regular hexagon of the phantom's size. `across` are two unit vectors in its plane."""

    centre_mm: np.ndarray
    across: np.ndarray

    @classmethod
    def through(cls, points_mm: np.ndarray) -> "Ring":
        """The one whose circle best fits three points or more, turned so that its corners are near them."""
        middle = points_mm.mean(axis=0)
        plane = np.linalg.svd(points_mm - middle)[2][:2]
        flat = (points_mm - middle) @ plane.T
        design = np.column_stack([2 * flat, np.ones(len(flat))])
        centre = np.linalg.lstsq(design, (flat**2).sum(axis=1))[0][:2]
        turn = np.angle(np.sum(np.exp(6j * np.angle((flat - centre) @ [1, 1j])))) / 6
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        return cls(middle + centre @ plane, rotation @ plane)

    @property
    def axis(self) -> np.ndarray:
        return np.cross(*self.across)

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(min(abs(self.axis[2]), 1))))

    def points(self, radius_mm: float = nema.RING_RADIUS_MM, turn: float = 0.0) -> np.ndarray:
        angles = _SIXTHS + turn
        return self.centre_mm + radius_mm * np.column_stack([np.cos(angles), np.sin(angles)]) @ self.across

    def background_points(self) -> np.ndarray:
        """Six places outside the ring that are 25 mm or more from the spheres and the wall."""
        return self.points(1.45 * nema.RING_RADIUS_MM, np.pi / 6)

    def holds(self, points_mm: np.ndarray) -> bool:
        """Whether each point is near a corner of its own."""
        distances = np.linalg.norm(points_mm[:, None] - self.points(), axis=2)
        return len(set(distances.argmin(axis=1))) == len(points_mm) and distances.min(1).max() < _TOLERANCE_MM

    def distance_from_axis_mm(self, points_mm: np.ndarray) -> np.ndarray:
        return np.linalg.norm((points_mm - self.centre_mm) @ self.across.T, axis=-1)


def find_spheres(scan: Image) -> np.ndarray:
    """Rough centres of the six spheres, from the largest down. Whether they are real is not yet checked."""
    stride = np.maximum(_SEARCH_STEP_MM // scan.spacing_mm, 1).astype(int)
    step_mm = stride * scan.spacing_mm
    fine = blur(scan.data, _SPOT_SIGMA_MM / scan.spacing_mm)[:: stride[0], :: stride[1], :: stride[2]]
    wide = blur(fine, np.sqrt(_SIZING_SIGMA_MM**2 - _SPOT_SIGMA_MM**2) / step_mm)
    spots = fine - blur(wide, _SIZING_SIGMA_MM / step_mm)

    def at(image: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(image, (points_mm / step_mm).T, order=1)

    peaks = _highest_peaks(spots, step_mm)
    rings = [
        ring
        for three in map(np.array, combinations(peaks, 3))
        if np.ptp(three, axis=0).max() < 2 * (nema.RING_RADIUS_MM + _TOLERANCE_MM)
        and (ring := Ring.through(three)).holds(three)
    ]
    if not rings:
        raise not_the_phantom(f"no hot spots lie on a ring {2 * nema.RING_RADIUS_MM:g} mm across")
    # The root lets six faint spheres outweigh three bright spots.
    ring = max(rings, key=lambda ring: np.sqrt(np.abs(at(spots, ring.points()))).sum())
    corners = ring.points()
    distances = np.linalg.norm(corners[:, None] - peaks, axis=2)
    near = distances.min(axis=1) < _TOLERANCE_MM
    corners[near] = peaks[distances.argmin(axis=1)[near]]

    background = np.median(at(wide, ring.background_points()))
    levels = at(wide, corners)
    # Earlier editions of the standard leave the two largest spheres cold.
    is_cold = levels < _COLD_BELOW * background
    return corners[np.lexsort((np.where(is_cold, levels, -levels), ~is_cold))]


def _highest_peaks(image: np.ndarray, step_mm: np.ndarray) -> np.ndarray:
    """Their positions. Those on the image's faces are left out: end slices can be very noisy."""
    window = 2 * np.ceil(12 / step_mm).astype(int) + 1
    inner = (slice(1, -1),) * 3
    indices = np.argwhere(((image == ndimage.maximum_filter(image, window)) & (image > 0))[inner]) + 1
    return indices[np.argsort(-image[tuple(indices.T)], kind="stable")[:_CANDIDATES]] * step_mm
