"""The voxels around a point, for reference tissue."""

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import ArrayLike

from petjoint.model.image import Image

LIVER_RADIUS_MM = 15.0


def voxels_near(scan: Image, centre_mm: ArrayLike, reach_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of a box of voxels, which may lie beyond the scan, and their offsets from a RAS point."""
    centre_vox = apply_affine(np.linalg.inv(scan.affine), centre_mm)
    reach_vox = (np.ceil(reach_mm / scan.spacing_mm) + 1).astype(int)
    start = np.clip(np.rint(centre_vox), -1e6, 1e6).astype(int) - reach_vox
    voxels = np.moveaxis(np.indices(tuple(2 * reach_vox + 1)), 0, -1) + start
    return voxels, apply_affine(scan.affine, voxels) - centre_mm
