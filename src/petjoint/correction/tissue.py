"""Step 4: partial volume correction of the whole image.

Each lesion's fit is the GTM of that lesion and the tissue around it. The tissue, with the lesions taken out,
is corrected by RBV.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from petjoint.correction.sharpening import sharpen
from petjoint.kernels.threads import summed, voxelwise
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.restoration.classes import Classes

# Where a lesion spills more than this share of the tissue, what is left beside it is mostly the PSF's error.
_DROWNING_SPILL = np.float32(0.05)
_MOST_RESCALING = 0.05

Corrector = Callable[[np.ndarray, np.ndarray, Classes, Lesions], np.ndarray]
"""From the denoised image, the partly corrected one, the classes and the lesions, the fully corrected one."""


def no_correction(
    denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions
) -> np.ndarray:
    return denoised


def gtm_rbv(
    denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions, steps: int = 5
) -> np.ndarray:
    spill = lesions.spill()
    tissue = voxelwise(np.subtract, denoised, spill)
    for lesion in lesions.members:
        box, background = lesion.box, lesion.background
        drowned = np.abs(spill[box]) * lesion.site.own
        drowned /= drowned + _DROWNING_SPILL * np.abs(background) + np.float32(1e-6)
        tissue[box] += drowned * (background - tissue[box])
    del spill
    corrected = sharpen(tissue, lesions.sigma_vox, classes.noise_sd, steps)
    del tissue
    for lesion in lesions.members:
        corrected[lesion.box] += lesion.activity.values - lesion.fractions.values * corrected[lesion.box]
    # The fits and the ratios keep the total only to a percent or two. The tissue makes that up.
    tissue_total = summed(lambda part, hidden: part * ~hidden, corrected, lesions.hidden)
    lacking = summed(np.subtract, denoised, corrected)
    share = np.float32(np.clip(lacking / max(tissue_total, 1e-6), -_MOST_RESCALING, _MOST_RESCALING))
    return voxelwise(
        lambda part, hidden: part * (1 + share * ~hidden), corrected, lesions.hidden, out=corrected
    )


one_step_of_rbv: Corrector = partial(gtm_rbv, steps=1)
