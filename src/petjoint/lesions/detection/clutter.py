"""How much normal uptake varies around each place: hardly in a phantom, and everywhere in a patient."""

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.restoration.scene import Scene

# In FWHM: how far around a voxel the clutter is averaged, and how far apart the slopes are sampled.
_REACH, _STEP = 3.0, 1.3
_FLAT_SLOPE = np.float32(0.01)


def clutter_map(scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray) -> np.ndarray:
    """The relative change of uptake over one FWHM, in the flattest tissue near each voxel.

    It is a harmonic mean, which the steep sides of lesions and organs hardly raise, however many there are.
    """
    steps = np.maximum(np.round(_STEP * fwhm_vox).astype(int), 1)
    grid = [slice(None, None, step) for step in steps]
    here = image[tuple(grid)].copy()
    squares, counted = np.zeros_like(here), here > scene.air
    for axis, size in enumerate(image.shape):
        for side in (-1, 1):
            beside = np.clip(np.arange(size)[grid[axis]] + side, 0, size - 1)
            index = (*grid[:axis], beside, *grid[axis + 1 :])
            squares += np.square((image[index] - here) * np.float32(fwhm_vox[axis])) / 2
            # What was masked or cut off is flat for no reason of its own.
            counted &= scene.measured[index] != scene.filling
    slopes = np.sqrt(squares) / np.maximum(here, np.float32(scene.soft_tissue))
    flatness, weight = blur(
        np.stack([counted / np.square(slopes + _FLAT_SLOPE), counted]), _REACH * fwhm_vox / steps
    )
    clutter = np.sqrt((weight + 1e-6) / (flatness + 1e-6)) - _FLAT_SLOPE
    for axis in (2, 1, 0):
        clutter = clutter.take(np.arange(image.shape[axis]) // steps[axis], axis)
    return clutter
