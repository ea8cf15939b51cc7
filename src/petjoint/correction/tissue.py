"""Step 4: partial volume correction of the whole image.

Each lesion's fit is the GTM of that lesion and the tissue around it. The tissue, with the lesions taken out,
is corrected by RBV.
"""

from collections.abc import Callable

import numpy as np

from petjoint.correction.sharpening import sharpen
from petjoint.kernels.piecewise import interpolate, soft_sums
from petjoint.kernels.threads import parallel_map, slabs, summed, voxelwise
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.patch import Patch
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


def gtm_rbv(denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions) -> np.ndarray:
    spill = lesions.spill()
    tissue = voxelwise(np.subtract, denoised, spill)
    for lesion in lesions.members:
        box, background = lesion.box, lesion.background
        drowned = np.abs(spill[box]) * lesion.site.own
        drowned /= drowned + _DROWNING_SPILL * np.abs(background) + np.float32(1e-6)
        tissue[box] += drowned * (background - tissue[box])
    corrected = sharpen(tissue, lesions.sigma_vox, classes.noise_sd)
    del spill, tissue
    for lesion in lesions.members:
        corrected[lesion.box] += lesion.activity.values - lesion.fractions.values * corrected[lesion.box]
    # The fits and the ratios keep the total only to a percent or two. The tissue makes that up.
    tissue_total = summed(lambda part, hidden: part * ~hidden, corrected, lesions.hidden)
    lacking = summed(np.subtract, denoised, corrected)
    share = np.float32(np.clip(lacking / max(tissue_total, 1e-6), -_MOST_RESCALING, _MOST_RESCALING))
    return voxelwise(
        lambda part, hidden: part * (1 + share * ~hidden), corrected, lesions.hidden, out=corrected
    )


class SoftClasses:
    """Classes as regions. A voxel between two class means belongs partly to each.

    Hard classes would draw a false edge wherever a smooth slope of uptake crosses a threshold.
    """

    def __init__(self, image: np.ndarray, class_means: np.ndarray) -> None:
        self.shape = image.shape
        highest = max(float(image.max()), 1e-3)
        # A class too near either end could not be told apart from it.
        between = class_means[(class_means > 0.05) & (class_means < 0.95 * highest)]
        self.levels = np.array([0, *between, highest])
        self._positions = _mapped(image, self.levels, np.arange(len(self)))

    def __len__(self) -> int:
        return self.levels.size

    def fractions(self, index: int) -> Patch:
        shares = _mapped(self._positions, index + np.array([-1, 0, 1]), np.array([0, 1, 0]))
        return Patch.whole(shares)

    def sums(self, patch: Patch) -> np.ndarray:
        positions, values = self._positions[patch.box], patch.values
        parts = parallel_map(
            lambda slab: soft_sums(positions[slab].ravel(), values[slab].ravel(), len(self)),
            slabs(values.shape),
        )
        return np.sum(parts, axis=0)

    def paint(self, means: np.ndarray) -> np.ndarray:
        return _mapped(self._positions, np.arange(len(self)), means)


def _mapped(image: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    knots, heights = knots.astype(float), heights.astype(float)
    return voxelwise(lambda part: interpolate(np.ascontiguousarray(part, np.float32), knots, heights), image)
