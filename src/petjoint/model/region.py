"""A user's own region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.model.patch import Patch


@dataclass(frozen=True, eq=False)
class Region:
    """`fractions` is the share of each voxel of some image that lies in the region.

    They are float32, or bool for a mask on that image's own grid, which then takes a quarter of the memory.
    A region with no voxel on that image has a patch of one zero. `name` is empty where the file gives none.
    """

    label: int
    name: str
    fractions: Patch

    @property
    def is_empty(self) -> bool:
        return not self.fractions.values.any()

    @property
    def mask(self) -> Patch:
        """The voxels that are at least half inside or, if there is none, at least half as much as any."""
        values = self.fractions.values
        most = values.max()
        return Patch(self.fractions.box, (values >= (0.5 if most >= 0.5 else most / 2)) & (values > 0))

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name or f"label {self.label}"


def no_voxels() -> Patch:
    return Patch((slice(0, 1),) * 3, np.zeros((1, 1, 1), np.float32))


def told_apart(regions: Sequence[Region]) -> dict[str, Region]:
    """Several regions by name, or else label; by their place in the list if two would share one."""
    titles = [region.name or str(region.label) for region in regions]
    if len(set(titles)) < len(titles):
        titles = [str(place) for place in range(1, len(regions) + 1)]
    return dict(zip(titles, regions, strict=True)) if len(regions) > 1 else {}
