"""Figures for a mild organ, which is the background of the lesions in it and is not fitted."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.model.patch import Patch, box_start
from petjoint.restoration.scene import Scene

NOT_FITTED = "outlined, but not fitted"
# Its edge is only a level of uptake.
_VOLUME_SD, _MEAN_SD = 0.2, 0.1


def organ_estimates(
    organs: Sequence[Patch], lesions: np.ndarray, scene: Scene, corrected: np.ndarray
) -> list[Estimate]:
    """Each without the voxels of lesions and of smaller organs, unless those are most of it."""
    taken, estimates = lesions.copy(), []
    for organ in sorted(organs, key=lambda organ: np.count_nonzero(organ.values)):
        own = organ.values & ~taken[organ.box]
        if 2 * np.count_nonzero(own) < np.count_nonzero(organ.values):
            continue
        taken[organ.box] |= own
        mask = scene.place(Patch(organ.box, own))
        volume_ml = np.count_nonzero(own) * scene.voxel_ml
        mean = float(corrected[organ.box][own].mean()) * scene.body.level
        estimate = Estimate(
            mask,
            Patch(mask.box, own.astype(np.float32)),
            box_start(mask.box) + ndimage.center_of_mass(own),
            Quantity(volume_ml, _VOLUME_SD),
            Quantity(mean, _MEAN_SD),
            Quantity(mean * volume_ml, _VOLUME_SD),
            (NOT_FITTED,),
        )
        estimates.append(estimate)
    return estimates
