"""Step 4: GTM, then RBV, with the lesions and the tissue classes as regions.

The GTM is solved in blocks. Each lesion's fit has already solved for the lesion and the tissue around
it; the classes' means are solved here, on the image without its lesions.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from petjoint.correction.gtm import rbv_ratio, transfer_matrix
from petjoint.kernels.piecewise import interpolate, soft_sums
from petjoint.kernels.threads import parallel_map, slabs, summed, voxelwise
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.patch import Patch
from petjoint.restoration.classes import Classes

# Thin classes are nearly inseparable, so each leans this much towards its uncorrected mean.
_RIDGE = 0.03
# Spill of this share of the tissue already exceeds what denoising keeps of a faint tail.
_DROWNING_SPILL = 0.05
_MOST_RESCALING = 0.05

Corrector = Callable[[np.ndarray, np.ndarray, Classes, Lesions], np.ndarray]
"""From the denoised image, the partly corrected one, the classes and the lesions, the fully corrected one."""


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


def no_correction(
    denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions
) -> np.ndarray:
    return denoised


def gtm_rbv(denoised: np.ndarray, current: np.ndarray, classes: Classes, lesions: Lesions) -> np.ndarray:
    spill = lesions.spill()
    synthetic = _synthetic_tissue(denoised, current, spill, classes, lesions)
    distortion = np.zeros(denoised.shape, np.float32)
    for lesion in lesions.members:
        box, outside = lesion.site.box, 1 - lesion.fractions.values
        distortion[box] += lesion.distortion
        spill[box] *= outside
        synthetic[box] = synthetic[box] * outside + lesion.activity.values

    def correct(
        seen: np.ndarray, distorted: np.ndarray, ratio: np.ndarray, model: np.ndarray, spilt: np.ndarray
    ) -> np.ndarray:
        corrected = np.maximum(seen - distorted, np.minimum(seen, 0)) * ratio
        # Where a lesion's spill drowns the tissue beside it, what is left over is the PSF's error: a ring.
        drowned = np.abs(spilt)
        drowned /= drowned + np.float32(_DROWNING_SPILL) * model + np.float32(1e-6)
        return corrected + drowned * (model - corrected)

    ratio = rbv_ratio(synthetic, lesions.sigma_vox)
    corrected = voxelwise(correct, denoised, distortion, ratio, synthetic, spill, out=ratio)
    # RBV alone keeps the total only to a percent or two. The tissue, which has no fit, makes that up.
    tissue_total = summed(lambda part, hidden: part * ~hidden, corrected, lesions.hidden)
    lacking = summed(np.subtract, denoised, corrected)
    share = np.float32(np.clip(lacking / max(tissue_total, 1e-6), -_MOST_RESCALING, _MOST_RESCALING))
    return voxelwise(
        lambda part, hidden: part * (1 + share * ~hidden), corrected, lesions.hidden, out=corrected
    )


def _synthetic_tissue(
    denoised: np.ndarray, current: np.ndarray, spill: np.ndarray, classes: Classes, lesions: Lesions
) -> np.ndarray:
    """The image without its lesions, with each class at its GTM mean."""
    tissue, guide = voxelwise(np.subtract, denoised, spill), voxelwise(np.subtract, current, spill)
    for lesion in lesions.members:
        box = lesion.site.box
        under = lesion.site.outline | (lesion.site.own & (spill[box] > _DROWNING_SPILL * lesion.background))
        tissue[box][under] = guide[box][under] = lesion.background[under]
    regions = SoftClasses(guide, classes.means)
    del guide
    return regions.paint(_ordered_means(regions, tissue, lesions.sigma_vox))


def _ordered_means(regions: SoftClasses, tissue: np.ndarray, sigma_vox: np.ndarray) -> np.ndarray:
    """The GTM's solution, kept non-negative and in the classes' order so that it cannot ring."""
    transfer = transfer_matrix(regions, sigma_vox)
    sizes = np.maximum(transfer.sum(axis=1), 1)
    seen = regions.sums(Patch.whole(tissue)) / sizes
    rises_to_means = np.tril(np.ones((len(regions),) * 2))
    system = np.vstack([transfer / sizes[:, None], _RIDGE * np.eye(len(regions))])
    weights = np.tile(np.sqrt(sizes) / (regions.levels + 0.25), 2)
    wanted = np.concatenate([seen, _RIDGE * regions.levels])
    return rises_to_means @ optimize.nnls(weights[:, None] * system @ rises_to_means, weights * wanted)[0]
