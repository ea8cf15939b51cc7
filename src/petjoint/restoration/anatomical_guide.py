"""A CT or MR image as a guide for denoising."""

from functools import partial

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.restoration.body import sample

# Only a CT goes so far below zero. Its air and bone would leave no contrast between fat and muscle.
_AIR_HU, _SOFT_TISSUE_HU = -500, (-200, 300)


def anatomy_guide(anatomy: Image, scan: Image) -> np.ndarray:
    """The anatomy on the scan's grid, from 0 to 1, and about as blurred as the uptake."""
    if anatomy.is_dynamic:
        raise PetjointError("The anatomical image has several volumes. Give one CT or MR volume.")
    to_anatomy = np.linalg.inv(anatomy.affine) @ scan.affine
    smooth = blur(anatomy.data, scan.spacing_mm.mean() / anatomy.spacing_mm)
    on_scan = partial(ndimage.affine_transform, matrix=to_anatomy, output_shape=scan.data.shape[:3])
    values = on_scan(smooth, order=1, mode="nearest")
    # The anatomy reaches to its outer voxels' faces. Their centres often miss the end slices by a rounding.
    covered = on_scan(np.broadcast_to(True, smooth.shape), order=0, mode="grid-constant")
    if not covered.any():
        raise PetjointError("The anatomical image does not overlap the scan. Align the two first.")
    low, high = np.quantile(sample(values[covered]), [0.01, 0.99])
    if low < _AIR_HU:
        low, high = _SOFT_TISSUE_HU
    values[~covered] = low
    return np.clip((values - low) / max(high - low, 1e-30), 0, 1).astype(np.float32)
