"""Dividing and resizing one outline. Points are in voxels of the image that it is on."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import watershed

from petjoint.lesions.detection.outlines import tight
from petjoint.model.patch import Patch, box_start, grow_box, union_in

# Where uptake has no valley between two points, a split falls midway. In shares of the peak, per FWHM.
_COMPACTNESS = 0.05
_STROKE_SAMPLES = 400


def split(
    outline: Patch, points: np.ndarray, denoised: np.ndarray, spacing_mm: np.ndarray, fwhm_mm: float
) -> list[Patch]:
    """The outline, divided among the points along its valleys."""
    image, voxels, start = denoised[outline.box], np.argwhere(outline.values), box_start(outline.box)
    markers = np.zeros(image.shape, np.int32)
    for number, point in enumerate(points - start, 1):
        markers[tuple(voxels[np.linalg.norm((voxels - point) * spacing_mm, axis=1).argmin()])] = number
    heights = np.where(outline.values, image / image[outline.values].max(), 0)
    basins = watershed(-heights, markers, compactness=_COMPACTNESS * spacing_mm.mean() / fwhm_mm)
    return [tight(outline.values & (basins == number), start) for number in np.unique(markers[markers > 0])]


def cut(outline: Patch, stroke: np.ndarray, along: np.ndarray, spacing_mm: np.ndarray) -> list[Patch]:
    """The parts on either side of a stroke that is carried straight through the lesion, and past its ends."""
    normal = along * spacing_mm / np.linalg.norm(along * spacing_mm)

    def flattened(points: np.ndarray) -> np.ndarray:
        return points * spacing_mm - np.outer(points * spacing_mm @ normal, normal)

    corners = flattened(stroke)
    way_mm = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    even_mm = np.linspace(0, way_mm[-1], _STROKE_SAMPLES)
    line = np.column_stack([np.interp(even_mm, way_mm, values) for values in corners.T])
    # A hand's tremor must not turn the stroke's direction, least of all at its ends.
    steady = min(spacing_mm.min() / max(even_mm[1], 1e-9), _STROKE_SAMPLES)
    sideways = np.cross(ndimage.gaussian_filter1d(line, steady, axis=0, order=1, mode="nearest"), normal)
    voxels = flattened(np.argwhere(outline.values) + box_start(outline.box))
    nearest = KDTree(line).query(voxels)[1]
    left = np.zeros_like(outline.values)
    left[outline.values] = ((voxels - line[nearest]) * sideways[nearest]).sum(axis=1) > 0
    return [tight(part, box_start(outline.box)) for part in (left, outline.values & ~left) if part.any()]


def resized(
    outline: Patch, voxels: int, others: list[Patch], denoised: np.ndarray, fwhm_vox: np.ndarray
) -> Patch:
    """The outline with that many voxels, as when a threshold is moved: the hottest at its edge stay or join.

    Uptake counts for less with depth, so that the edge moves all round and does not run off into an organ.
    """
    growth = np.cbrt(max(voxels / np.count_nonzero(outline.values), 1)) - 1
    margin_vox = np.ceil(growth * max(outline.values.shape) + 2 * fwhm_vox).astype(int)
    box = grow_box(outline.box, margin_vox, denoised.shape)
    inside, free = outline.within(box), ~union_in(box, others)
    beyond, depth = (ndimage.distance_transform_edt(side, 1 / fwhm_vox) for side in (~inside, inside))
    scores = np.log(np.maximum(denoised[box], 1e-3)) + depth - beyond
    shrinks = voxels < np.count_nonzero(inside)
    candidates = np.flatnonzero(inside if shrinks else free & ~inside)
    mask = np.zeros_like(inside) if shrinks else inside.copy()
    best = np.argsort(-scores.ravel()[candidates], kind="stable")
    mask.ravel()[candidates[best[: max(voxels, 1) - np.count_nonzero(mask)]]] = True
    return tight(mask, box_start(box))
