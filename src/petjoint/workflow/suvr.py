"""Uptake as a ratio to that of a reference region."""

from collections.abc import Sequence

from petjoint.model.errors import PetjointError
from petjoint.model.region import Region
from petjoint.model.tables import Row
from petjoint.model.wording import listed
from petjoint.workflow.region_choice import LISTED_REGIONS, Choice, picked


def reference_regions(regions: Sequence[Region], reference: Choice | None) -> list[Region]:
    return [] if reference is None else picked(regions, reference, "For the reference, the region file")


def add_suvr(table: Sequence[Row], reference: Sequence[Region], column: str) -> None:
    """Divide by the reference's mean in the same frame. A frame in which that is not above 0 has no ratio."""
    if not reference:
        return
    # A structure may be numbered 0, as the background of `pvc` is.
    wanted = {(region.label, region.name) for region in reference}
    sums: dict[int | None, tuple[float, float]] = {}
    for row in table:
        if (row.label, row.name) in wanted and row[column] is not None:
            total, volume_ml = sums.get(row.get("frame"), (0.0, 0.0))
            sums[row.get("frame")] = total + row[column] * row.volume_ml, volume_ml + row.volume_ml
    means = {frame: total / volume_ml for frame, (total, volume_ml) in sums.items() if total > 0}
    if not means:
        titles = listed([region.title for region in reference], LISTED_REGIONS)
        fault = "no uptake above 0" if sums else "no voxel in the scan"
        raise PetjointError(f"The reference, {titles}, has {fault}. Choose another, or check the alignment.")
    for row in table:
        mean = means.get(row.get("frame"))
        row["suvr"] = None if mean is None or row[column] is None else row[column] / mean
