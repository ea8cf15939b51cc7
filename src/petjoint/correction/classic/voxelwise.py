"""The region-based methods that correct each voxel.

f is the scan, h the PSF, p a region's fractions, and s the image painted with the regions' means.
"""

from collections.abc import Sequence

import numpy as np

from petjoint.correction.classic.compartment import Compartment
from petjoint.correction.classic.means import SharpMeans
from petjoint.correction.classic.partition import Partition
from petjoint.kernels.blur import blur
from petjoint.kernels.threads import voxelwise

_MOST_ITERATIONS = 100
# Means have settled when an iteration moves none by this share of itself, or of a hundredth of the largest.
_SETTLED = 2e-4
# Below this share of its maximum, the ratio of s to its own blur is 0 / 0.
_RATIO_FLOOR = 1e-6


def rbv_ratio(synthetic: np.ndarray, sigma_vox: np.ndarray) -> np.ndarray:
    """s / (s ∗ h), the factor that corrects each voxel, for an s with no value below 0."""
    floor = np.float32(max(_RATIO_FLOOR * float(synthetic.max()), 1e-37))
    blurred = blur(synthetic, sigma_vox)
    return voxelwise(lambda sharp, soft: (sharp + floor) / (soft + floor), synthetic, blurred, out=blurred)


def region_based_voxelwise(
    image: np.ndarray, means: np.ndarray, partition: Partition, sigma_vox: np.ndarray
) -> np.ndarray:
    """f · s / (s ∗ h) (Thomas 2011). With no mean below 0, the ratio is at most 1 / h(0)."""
    corrected = rbv_ratio(partition.paint(np.maximum(means, 0)), sigma_vox)
    corrected *= image
    return corrected


def iterative_yang(
    image: np.ndarray,
    means: np.ndarray,
    partition: Partition,
    sigma_vox: np.ndarray,
    sharp_means: SharpMeans,
    iterations: int | None,
) -> np.ndarray:
    """RBV again and again, each time with the means of its last result (Erlandsson 2012).

    A given number of iterations starts from the scan. Otherwise the limit is wanted, and the true `means`
    are much nearer to it.
    """
    measured = sharp_means(image)
    # A region at 0 would stay there.
    means = measured if iterations else np.maximum(means, 0.01 * measured)
    for _ in range(iterations or _MOST_ITERATIONS):
        corrected = region_based_voxelwise(image, means, partition, sigma_vox)
        means, before = sharp_means(corrected), means
        if not iterations and _settled(means, before):
            break
    return corrected


def edge_gain(compartments: Sequence[Compartment], shape: tuple[int, ...]) -> np.ndarray:
    """Σ p / (p ∗ h): what makes up for each voxel's spill out of its own region."""
    gain = np.zeros(shape, np.float32)
    for compartment in compartments:
        gain[compartment.box] += compartment.fractions / compartment.recovery
    return gain


def multi_target(
    image: np.ndarray, means: np.ndarray, partition: Partition, sigma_vox: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Σ p · (f − the other regions' spill) / (p ∗ h) (Erlandsson 2006), which is s + gain · (f − s ∗ h)."""
    corrected = partition.paint(means)
    corrected += _unexplained(image, corrected, sigma_vox, gain)
    return corrected


def muller_gartner(
    image: np.ndarray, other_means: np.ndarray, partition: Partition, sigma_vox: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """p · (f − the other tissues' spill) / (p ∗ h) for grey matter alone (Müller-Gärtner 1992).

    `other_means` is 0 for grey matter, and `gain` is that of all grey matter as one region.
    """
    return _unexplained(image, partition.paint(other_means), sigma_vox, gain)


def single_target(
    image: np.ndarray,
    means: np.ndarray,
    compartments: Sequence[Compartment],
    iterations: int | None,
) -> np.ndarray:
    """MTC with the spill taken from the corrected voxels, not from means (Sari 2017).

    It starts as `iterative_yang` does. Regions are updated in turn, which always converges; updating
    them all at once diverges where thin ones meet.
    """
    means = means[[compartment.region for compartment in compartments]]
    uptakes = [
        image[compartment.box] if iterations else mean
        for compartment, mean in zip(compartments, means.astype(np.float32), strict=True)
    ]
    spills = [compartment.spill(uptake) for compartment, uptake in zip(compartments, uptakes, strict=True)]
    residual = image.copy()
    for compartment, spill in zip(compartments, spills, strict=True):
        residual[compartment.box] -= spill
    sizes = np.array([compartment.fractions.sum() for compartment in compartments])
    for _ in range(iterations or _MOST_ITERATIONS):
        for index, compartment in enumerate(compartments):
            own = residual[compartment.box]
            own += spills[index]
            uptakes[index] = own / compartment.recovery
            spills[index] = compartment.spill(uptakes[index])
            own -= spills[index]
        means, before = np.array([spill.sum() for spill in spills]) / sizes, means
        if not iterations and _settled(means, before):
            break
    corrected = np.zeros_like(image)
    for compartment, uptake in zip(compartments, uptakes, strict=True):
        corrected[compartment.box] += compartment.fractions * uptake
    return corrected


def _unexplained(image: np.ndarray, model: np.ndarray, sigma_vox: np.ndarray, gain: np.ndarray) -> np.ndarray:
    residual = blur(model, sigma_vox)
    np.subtract(image, residual, out=residual)
    residual *= gain
    return residual


def _settled(means: np.ndarray, before: np.ndarray) -> bool:
    scale = np.maximum(np.abs(means), 0.01 * np.abs(means).max())
    return bool((np.abs(means - before) <= _SETTLED * scale).all())
