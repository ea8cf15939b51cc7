"""The geometric transfer matrix (Rousset 1998) and region-based voxel-wise correction (Thomas 2011)."""

from typing import Protocol

import numpy as np

from petjoint.kernels.blur import blur, reach_vox
from petjoint.kernels.threads import parallel_map, voxelwise
from petjoint.model.patch import Patch, grow_box

# Below this share of the synthetic image's maximum, its ratio to its own blur is 0 / 0.
_RATIO_FLOOR = 1e-6


class Regions(Protocol):
    """Regions that may share voxels, on an image in the working layout."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's shape."""

    def __len__(self) -> int: ...

    def fractions(self, index: int) -> Patch:
        """The share of each voxel that belongs to one region."""

    def sums(self, patch: Patch) -> np.ndarray:
        """For every region, the sum of the patch's values times the region's fractions."""

    def paint(self, means: np.ndarray) -> np.ndarray:
        """The image in which each region has its given mean."""


def blur_patch(patch: Patch, sigma_vox: np.ndarray, shape: tuple[int, ...]) -> Patch:
    """The same as blurring the whole image of that shape, at the cost of the patch's extent."""
    box = grow_box(patch.box, reach_vox(sigma_vox), shape)
    return Patch(box, blur(patch.values if box == patch.box else patch.within(box), sigma_vox))


def transfer_matrix(regions: Regions, sigma_vox: np.ndarray) -> np.ndarray:
    """Element (i, j) is what region i sums when region j alone has unit activity.

    The true means solve `transfer_matrix @ means = regions.sums(image)`.
    """

    def column(index: int) -> np.ndarray:
        return regions.sums(blur_patch(regions.fractions(index), sigma_vox, regions.shape))

    return np.stack(parallel_map(column, range(len(regions))), axis=1)


def rbv_ratio(synthetic: np.ndarray, sigma_vox: np.ndarray) -> np.ndarray:
    """s / (s ∗ h), the factor that corrects each voxel, for a non-negative synthetic image s."""
    floor = np.float32(max(_RATIO_FLOOR * float(synthetic.max()), 1e-37))
    blurred = blur(synthetic, sigma_vox)
    return voxelwise(lambda sharp, soft: (sharp + floor) / (soft + floor), synthetic, blurred, out=blurred)
