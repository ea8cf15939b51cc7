"""The circular regions of NEMA NU 2 section 7, on axial slices of a scan in the working layout."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from petjoint.calibration.ring import Ring
from petjoint.calibration.sphere_fit import SphereFit
from petjoint.kernels.blur import blur
from petjoint.model.image import Image
from petjoint.phantoms import nema

ROI_COUNT = 12
ROI_DIAMETER_MM = 37.0
LUNG_ROI_DIAMETER_MM = 30.0
MOST_TILT_DEG = 10.0
_CLEARANCE_MM = 15.0
_SLICE_OFFSETS_MM = np.array([-20, -10, 0, 10, 20])
_END_CLEARANCE_MM = 30.0
_FINENESS = 8


def disc_means(scan: Image, centre_mm: np.ndarray, diameter_mm: float) -> np.ndarray:
    """The mean within a circle on every slice, with partial pixels counted by their share."""
    spacing, radius = scan.spacing_mm[:2], diameter_mm / 2
    first = np.maximum(np.round((centre_mm[:2] - radius) / spacing), 0).astype(int)
    last = np.minimum(np.round((centre_mm[:2] + radius) / spacing).astype(int) + 1, scan.data.shape[:2])
    pieces = (np.arange(_FINENESS) + 0.5) / _FINENESS - 0.5
    x, y = ((np.arange(first[i], last[i])[:, None] + pieces) * spacing[i] - centre_mm[i] for i in (0, 1))
    weights = (np.add.outer(x**2, y**2) <= radius**2).sum(axis=(1, 3))
    return np.tensordot(weights / weights.sum(), scan.data[first[0] : last[0], first[1] : last[1]], 2)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the 60 background regions lie: twelve centres, in mm from the first voxel, on five slices."""

    centres_mm: np.ndarray
    slices: np.ndarray

    @classmethod
    def find(cls, scan: Image, ring: Ring, fits: list[SphereFit], background: float) -> "Layout | None":
        """Spread as widely as the clearances from wall, spheres and insert allow. None if they do not fit."""
        spacing = scan.spacing_mm
        slices = np.round((ring.centre_mm[2] + _SLICE_OFFSETS_MM) / spacing[2]).astype(int)
        if ring.tilt_deg > MOST_TILT_DEG or slices[0] < 0 or slices[-1] >= scan.data.shape[2]:
            return None
        slab = blur(scan.data[:, :, slices].mean(axis=2, keepdims=True), (*(2 / spacing[:2]), 0))[..., 0]
        body = np.pad(ndimage.binary_fill_holes(slab > background / 2), 1)
        # The wall lies half a pixel short of the nearest pixel outside.
        room = ndimage.distance_transform_edt(body, spacing[:2])[1:-1, 1:-1].ravel() - spacing[:2].mean() / 2
        points = np.indices(slab.shape).reshape(2, -1).T * spacing[:2]
        from_axis = np.linalg.norm(points - ring.centre_mm[:2], axis=1)
        rooms = [room, from_axis - nema.LUNG_RADIUS_MM]
        rooms += [np.linalg.norm(points - fit.centre_mm[:2], axis=1) - fit.diameter_mm / 2 for fit in fits]
        allowed = (np.min(rooms, axis=0) >= ROI_DIAMETER_MM / 2 + _CLEARANCE_MM) & (from_axis < 150)
        if allowed.sum() < ROI_COUNT:
            return None
        points = points[allowed]
        chosen = [points[np.argmax(from_axis[allowed])]]
        while len(chosen) < ROI_COUNT:
            chosen.append(points[np.linalg.norm(points[:, None] - chosen, axis=2).min(axis=1).argmax()])
        return cls(np.column_stack([chosen, np.full(ROI_COUNT, slices[2] * spacing[2])]), slices)

    def means(self, scan: Image, diameter_mm: float) -> np.ndarray:
        """A row for each of the twelve regions, and a column for every slice of the scan."""
        return np.array([disc_means(scan, centre, diameter_mm) for centre in self.centres_mm])

    def background(self, scan: Image) -> float:
        return float(self.means(scan, ROI_DIAMETER_MM)[:, self.slices].mean())

    def contrast_and_variability(self, scan: Image, fit: SphereFit) -> tuple[float, float]:
        """The sphere's mean over the background's, less 1, and the background's relative SD."""
        means = self.means(scan, fit.diameter_mm)[:, self.slices]
        own_slice = int(np.clip(round(fit.centre_mm[2] / scan.spacing_mm[2]), 0, scan.data.shape[2] - 1))
        inside = disc_means(scan, fit.centre_mm, fit.diameter_mm)[own_slice]
        return float(inside / means.mean() - 1), float(means.std(ddof=1) / means.mean())

    def lung_residuals(self, scan: Image, ring: Ring) -> tuple[np.ndarray, np.ndarray]:
        """The insert's centre in each slice clear of the ends, and its share of the background."""
        background, step_mm = self.background(scan), scan.spacing_mm[2]
        filled = self.means(scan, ROI_DIAMETER_MM).mean(axis=0) > background / 2
        runs = ndimage.label(filled)[0]
        heights = np.flatnonzero(runs == runs[self.slices[2]]) * step_mm
        clear = np.minimum(heights - heights[0], heights[-1] - heights) + step_mm / 2 >= _END_CLEARANCE_MM
        points = ring.centre_mm + np.outer(heights[clear] - ring.centre_mm[2], ring.axis / ring.axis[2])
        means = [disc_means(scan, point, LUNG_ROI_DIAMETER_MM)[round(point[2] / step_mm)] for point in points]
        return points, np.array(means) / background
