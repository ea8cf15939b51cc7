"""One region with the space that it spills into."""

import numpy as np

from petjoint.kernels.blur import blur, reach_vox
from petjoint.model.patch import Patch, grow_box

# Keeps 0 / 0 away from voxels beyond the region's reach.
_LEAST_RECOVERY = np.float32(1e-12)


class Compartment:
    """Fractions p and their recovery p ∗ h, over a box wide enough that blurring it is exact.

    They are those of the region numbered `region`, or of a part of it that the rest does not spill into.
    """

    def __init__(self, region: int, fractions: Patch, sigma_vox: np.ndarray, shape: tuple[int, ...]) -> None:
        self.region = region
        self.box = grow_box(fractions.box, reach_vox(sigma_vox), shape)
        self.fractions = fractions.values if self.box == fractions.box else fractions.within(self.box)
        self.recovery = blur(self.fractions, sigma_vox)
        self.recovery += _LEAST_RECOVERY
        self._sigma_vox = sigma_vox

    def spill(self, uptake: np.ndarray) -> np.ndarray:
        """What the scanner sees of the region, if it has that uptake in each voxel of the box."""
        return blur(self.fractions * uptake, self._sigma_vox)

    def blur_inside(self, uptake: np.ndarray) -> np.ndarray:
        """The blur that is left once spill across the region's edge has been corrected."""
        blurred = self.spill(uptake)
        blurred /= self.recovery
        return blurred
