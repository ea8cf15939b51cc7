"""Solving a transfer matrix. A region mixes only with its neighbours, so the matrix is sparse."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from petjoint.correction.classic.partition import name_regions, sparse_rows
from petjoint.model.errors import PetjointError
from petjoint.model.region import Region

# Where the other regions magnify a mean's errors by more than this, rounding alone would show in it.
_MOST_INFLATION = 1e4
_NEAREST_REGIONS = 64


class Unmixing:
    """From the regions' sums to their means. Regions that make the matrix singular are refused by name.

    Attributes
    ----------
    weights
        The inverse, each row worked out among that region's nearest only, since all of it would take the
        cube of their number. It tells how errors grow; the means themselves are exact.
    """

    def __init__(self, matrix: sparse.csr_array, regions: Sequence[Region]) -> None:
        # Scaling keeps a region of one voxel as exact as a background of millions.
        self._scale = sparse.diags_array(matrix.diagonal() ** -0.5)
        scaled = (self._scale @ matrix @ self._scale + 1e-12 * sparse.eye_array(len(regions))).tocsr()
        inverse = _near_inverse(scaled)
        inflation = np.abs(inverse.diagonal())
        if inflation.max() > _MOST_INFLATION:
            alike = list(compress(regions, inflation > _MOST_INFLATION / 10))
            raise PetjointError(
                f"Cannot tell apart {name_regions(alike)}: at this resolution, they fill the same places. "
                "Merge them into one region with --merge."
            )
        self.weights = self._scale @ inverse @ self._scale
        self._factors = splu(
            scaled.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        return self._scale @ self._factors.solve(self._scale @ sums)


def _near_inverse(matrix: sparse.csr_array) -> sparse.csr_array:
    count = matrix.shape[0]
    if matrix.nnz == count:
        return sparse.diags_array(1 / matrix.diagonal(), format="csr")
    rows = []
    for region in range(count):
        own = slice(*matrix.indptr[region : region + 2])
        near = matrix.indices[own][np.argsort(-matrix.data[own], kind="stable")[:_NEAREST_REGIONS]]
        rows.append((near, np.linalg.solve(matrix[near][:, near].toarray(), near == region)))
    return sparse_rows(rows)
