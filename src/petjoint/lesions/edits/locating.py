"""Finding lesions by position. Points are in voxels of the image that the masks are on."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from petjoint.model.image import Box
from petjoint.model.patch import Patch, box_between, box_start
from petjoint.model.psf import Psf


class Locator:
    """Finds the mask that a point is in, or has just missed because outlines move a little between runs."""

    def __init__(self, masks: Sequence[Patch], spacing_mm: np.ndarray, psf: Psf) -> None:
        self._masks, self._spacing_mm = masks, spacing_mm
        self._reach_mm = 0.5 * (psf.mean_fwhm_mm + float(np.linalg.norm(spacing_mm)))
        corners = [[(side.start, side.stop - 1) for side in mask.box] for mask in masks]
        self._first, self._last = np.reshape(corners, (-1, 3, 2)).transpose(2, 0, 1)

    def find(self, point: np.ndarray) -> int | None:
        """The index of the nearest mask within reach."""
        gaps_mm = (np.clip(point, self._first, self._last) - point) * self._spacing_mm
        nearest, least_mm = None, self._reach_mm
        for index in np.flatnonzero(np.linalg.norm(gaps_mm, axis=1) < least_mm).tolist():
            box = box_at(point, self._reach_mm / self._spacing_mm + 1)
            voxels = np.argwhere(self._masks[index].within(box)) + box_start(box)
            away_mm = np.linalg.norm((voxels - point) * self._spacing_mm, axis=1).min(initial=np.inf)
            if away_mm < least_mm:
                nearest, least_mm = index, away_mm
        return nearest


def box_at(point: np.ndarray, reach_vox: np.ndarray) -> Box:
    return box_between(np.floor(point - reach_vox), np.ceil(point + reach_vox) + 1)


def heart_of(mask: Patch, image: np.ndarray) -> np.ndarray:
    """A voxel that is hot and clear of the edge, and so stays inside when the outline moves."""
    depth = ndimage.uniform_filter(mask.values.astype(np.float32), 3, mode="constant")
    uptake = np.where(mask.values, image[mask.box] * depth**2, -np.inf)
    return box_start(mask.box) + np.unravel_index(uptake.argmax(), uptake.shape)
