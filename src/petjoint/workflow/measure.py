"""Volume and uptake in a user's own regions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from petjoint.io.results.folders import output_file
from petjoint.io.tables import write_table
from petjoint.kernels.threads import thread_pool
from petjoint.measures.peak_sphere import with_peak_sphere
from petjoint.measures.region_table import COLUMNS, RegionRow, region_rows, region_totals
from petjoint.model.earl import Standard
from petjoint.model.errors import PetjointError
from petjoint.model.image import ImageSource
from petjoint.model.reading import ReadOptions
from petjoint.model.tables import summary_html, summary_text
from petjoint.model.totals import Totals
from petjoint.model.wording import counted
from petjoint.workflow.harmonise import harmonised
from petjoint.workflow.keywords import ReadKeywords, spells_out
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import provenance, write_provenance
from petjoint.workflow.read import FwhmSource, given_scan
from petjoint.workflow.region_choice import Choice, Merges, merged
from petjoint.workflow.regions import RegionSource, chosen_regions, without_missing_voxels
from petjoint.workflow.suvr import add_suvr, reference_regions


@dataclass(frozen=True, repr=False)
class Measurements:
    """A row for each region, or for each region and frame. Only a static scan has `totals`."""

    table: tuple[RegionRow, ...]
    totals: Totals | None
    notes: tuple[str, ...]
    provenance: Mapping[str, Any]

    def __repr__(self) -> str:
        return summary_text(f"Measurements: {self._headline}", self.notes)

    def _repr_html_(self) -> str:
        return summary_html(self._headline, self.table, self.notes)

    @property
    def _headline(self) -> str:
        volume = f", {self.totals.volume_ml:.4g} mL in all" if self.totals else ""
        return f"{counted(len(self.table), 'row')}{volume}"

    def save(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        check_table_name(path)
        with output_file(path) as staging:
            write_table(staging, list(self.table[0]) if self.table else COLUMNS, self.table)
            write_provenance(path, self.provenance)


def check_table_name(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise PetjointError(f"Cannot write a table as {path.name}. End the name with .csv.")


@spells_out(ReadOptions)
def measure(
    scan: ImageSource,
    regions: RegionSource,
    *,
    reference: Choice | None = None,
    merge: Merges = (),
    fwhm_mm: FwhmSource | None = None,
    harmonise: Standard | None = None,
    force_calibration: bool = False,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> Measurements:
    """Measure volume and uptake in your own regions, on the image as it is.

    Parameters
    ----------
    scan
        A PET scan: a path, or an image of petjoint, nibabel or SimpleITK. A dynamic one gives a row for each
        region and frame.
    regions
        A region file on any grid, an image of labels or probabilities, or the list from `read_regions`.
    reference
        The region to divide by for the column `suvr`: a name or a label, or several that are pooled.
    merge
        Regions to join first: "cerebellum=8,47", a list of such, or {"cortex": "1000-2035"}.
    fwhm_mm, harmonise
        A phantom.json or its `Psf`, and "earl1" or "earl2", to filter the scan to that standard first.
    force_calibration
        As in `run`.
    threads
        By default, one for each CPU.

    Examples
    --------
    >>> measured = petjoint.measure("pet.nii.gz", "regions.nii.gz:large,small")
    >>> [(row.name, round(row.max)) for row in measured.table]
    [('large', 6), ('small', 5)]
    >>> measured.save("measures.csv")
    """
    arguments = dict(locals())
    given = with_peak_sphere(given_scan(scan, options))
    with thread_pool(threads):
        scan = harmonised(given, fwhm_mm, harmonise, force=force_calibration)
    placed, notes = chosen_regions(regions, scan)
    placed = merged(placed, merge)
    divisors = reference_regions(placed, reference)
    if not np.isfinite([scan.data.min(), scan.data.max()]).all():
        placed, cut = without_missing_voxels(placed, scan)
        finite = working_copy(scan)
        scan = replace(scan, data=scan.from_canonical(finite.data), notes=finite.notes + cut)
    with thread_pool(threads):
        table = region_rows(scan, placed)
    add_suvr(table, divisors, "mean")
    return Measurements(
        table,
        None if scan.is_dynamic else region_totals(scan, placed, table),
        scan.notes + notes,
        provenance(measure, arguments, given),
    )
