"""Volume and uptake in a user's own regions."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.results.folders import output_file
from petjoint.io.tables import write_table
from petjoint.kernels.threads import thread_pool
from petjoint.measures.region_table import COLUMNS, FRAME_COLUMNS, RegionRow, region_rows, region_totals
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.totals import Totals
from petjoint.workflow.prepare import checked, working_copy
from petjoint.workflow.regions import RegionSource, chosen_regions, without_missing_voxels


@dataclass(frozen=True)
class Measurements:
    """A row for each region, or for each region and frame. Only a static scan has `totals`."""

    table: tuple[RegionRow, ...]
    totals: Totals | None
    notes: tuple[str, ...]

    def rows(self) -> list[dict[str, Any]]:
        """The table as the CSV has it, ready for a data frame."""
        flat = (asdict(row) | dict(row.threshold_volumes_ml) for row in self.table)
        return [{column: row.get(column) for column in self._columns} for row in flat]

    def save(self, path: str | Path) -> None:
        check_table_name(Path(path))
        with output_file(Path(path)) as staging:
            write_table(staging, self._columns, self.rows())

    @property
    def _columns(self) -> tuple[str, ...]:
        return FRAME_COLUMNS if self.totals is None else COLUMNS


def check_table_name(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise PetjointError(f"Cannot write a table as {path.name}. End the name with .csv.")


def measure(scan: Image, regions: RegionSource, *, threads: int | None = None) -> Measurements:
    """Measure volume and uptake in your own regions, on the image as it is.

    Parameters
    ----------
    scan
        A PET image, as `read` gives it. A dynamic one gives a row for each region and frame.
    regions
        A region file on any grid, an `Image` of labels or probabilities, or the list from `read_regions`.
    threads
        By default, one for each CPU.
    """
    placed, notes = chosen_regions(regions, checked(scan))
    if not np.isfinite([scan.data.min(), scan.data.max()]).all():
        placed, cut = without_missing_voxels(placed, scan)
        finite = working_copy(scan)
        scan = replace(scan, data=scan.from_canonical(finite.data), notes=finite.notes + cut)
    with thread_pool(threads):
        table = region_rows(scan, placed)
    return Measurements(
        table, None if scan.is_dynamic else region_totals(scan, placed, table), scan.notes + notes
    )
