"""How much normal uptake varies around each place: hardly in a phantom, and everywhere in a patient."""

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.restoration.scene import Scene

_REACH_FWHMS, _STEP_FWHMS = 3.0, 0.85
_FLAT_SLOPE, _MOST_UNKNOWN = 0.01, 0.05


def clutter_at(
    voxels: tuple[np.ndarray, ...], scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray
) -> np.ndarray:
    """The relative change of uptake over one FWHM, in the flattest tissue near each voxel.

    It is a harmonic mean, which the steep sides of lesions and organs hardly raise, however many there are.
    """
    steps = np.maximum((_STEP_FWHMS * fwhm_vox).astype(int), 1)
    thinned, fwhm_steps = tuple(slice(None, None, step) for step in steps), fwhm_vox / steps
    coarse, tissue = image[thinned], np.float32(scene.soft_tissue)
    changes = (
        np.diff(coarse, axis=axis, append=coarse.take([0], axis)) * np.float32(fwhm_steps[axis])
        for axis in range(3)
    )
    slopes = np.sqrt(sum(change * change for change in changes)) / np.maximum(coarse, tissue)
    counted = coarse > scene.air
    # What was masked or cut off is flat for no reason of its own.
    counted &= blur(scene.measured[thinned] == scene.filling, 0.5 * fwhm_steps) < _MOST_UNKNOWN
    flatness, weight = blur(
        np.stack([counted / np.square(slopes + np.float32(_FLAT_SLOPE)), counted]), _REACH_FWHMS * fwhm_steps
    )
    at = tuple(index // step for index, step in zip(voxels, steps, strict=True))
    return np.sqrt((weight[at] + 1e-6) / (flatness[at] + 1e-6)) - _FLAT_SLOPE
