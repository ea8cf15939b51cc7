"""The regions' true means: by the GTM (Rousset 1998), or by Labbé's least squares (1998)."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from petjoint.correction.classic.partition import Partition, name_regions
from petjoint.correction.gtm import transfer_matrix
from petjoint.kernels.blur import blur
from petjoint.model.errors import PetjointError
from petjoint.model.region import Region

# Where the other regions magnify a mean's errors by more than this, rounding alone would show in it.
_MOST_INFLATION = 1e4
# A region that keeps less than this share of what sets it apart is mostly noise.
_LEAST_RECOVERY = 0.01


def invert(matrix: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """The inverse of a transfer matrix. Regions that make it singular are refused by name."""
    # Scaling keeps a region of one voxel as exact as a background of millions.
    scale = np.outer(*[np.diag(matrix) ** -0.5] * 2)
    inverse = np.linalg.inv(matrix * scale + 1e-12 * np.eye(len(matrix)))
    inflation = np.abs(np.diag(inverse))
    if inflation.max() > _MOST_INFLATION:
        alike = list(compress(regions, inflation > _MOST_INFLATION / 10))
        raise PetjointError(
            f"Cannot tell apart {name_regions(alike)}: at this resolution, they fill the same places. "
            "Merge them into one region."
        )
    return inverse * scale


class TrueMeans:
    """Solves any frame for the uptake that each region had before the blur."""

    def __init__(self, partition: Partition, sigma_vox: np.ndarray, *, labbe: bool) -> None:
        self._partition, self._sigma_vox, self._labbe = partition, sigma_vox, labbe
        transfer = transfer_matrix(partition, sigma_vox, pieces=partition.pieces, blurs=2 if labbe else 1)
        self._inverse = invert(transfer, partition.regions)
        recovery = 1 / (np.diag(self._inverse) * partition.sizes_vox)
        # Labbé's matrix holds the blur twice, which leaves a small region a third as much.
        faint = list(compress(partition.regions, recovery < _LEAST_RECOVERY / (3 if labbe else 1)))
        self.notes = []
        if faint:
            self.notes.append(
                "Too small or too entwined for this resolution, so mostly noise after correction: "
                f"{name_regions(faint)}. Merging with a neighbour helps."
            )

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._inverse @ self._partition.image_sums(
            blur(image, self._sigma_vox) if self._labbe else image
        )


class SharpMeans:
    """The means of some regions in a corrected image that holds no others.

    For labels these are plain means. Where regions share voxels, each gets the uptake of its own part.
    """

    def __init__(self, partition: Partition, indices: np.ndarray) -> None:
        self._partition, self._indices = partition, indices
        regions = [partition.regions[index] for index in indices]
        self._inverse = invert(partition.overlaps[np.ix_(indices, indices)], regions)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._inverse @ self._partition.image_sums(image)[self._indices]
