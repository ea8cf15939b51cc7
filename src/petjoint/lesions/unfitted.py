"""Figures for a mild organ, which is the background of the lesions in it and is not fitted."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.patch import Patch, box_start
from petjoint.restoration.scene import Scene

NOT_FITTED = "outlined, but not fitted"
# Its edge is only a level of uptake.
_VOLUME_SD, _MEAN_SD = 0.2, 0.1


def organ_estimates(organs: Sequence[Patch], lesions: Lesions, scene: Scene) -> list[Estimate]:
    """Each without the voxels of lesions and of smaller organs, unless those are most of it."""
    taken, estimates = lesions.mask(), []
    for organ in sorted(organs, key=lambda organ: organ.count):
        own = organ.values & ~taken[organ.box]
        if 2 * np.count_nonzero(own) < organ.count:
            continue
        taken[organ.box] |= own
        mask = scene.place(Patch(organ.box, own))
        volume_ml = np.count_nonzero(own) * scene.voxel_ml
        # Its inner voxels need little correction.
        depths = blur(np.pad(own, 1), lesions.sigma_vox)[1:-1, 1:-1, 1:-1][own]
        mean = float(np.average(scene.measured[organ.box][own], weights=depths**4)) * scene.body.level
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
