"""What a run gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from petjoint.model.edits import ReplayedEdit
from petjoint.model.given import Given
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.model.region import told_apart
from petjoint.model.settings import Settings
from petjoint.model.tables import FixedRow, summary_text
from petjoint.model.totals import Totals, totals_of
from petjoint.model.wording import counted


@dataclass(frozen=True, kw_only=True)
class Lesion(FixedRow):
    """A row of the lesion table. Each `_low` and `_high` pair is a 95% interval.

    The `active_` figures leave out cold cores.
    `mean`, `max`, `peak`, `tlg` and the volumes by threshold are those of the input image; the centre is
    in RAS millimetres. `reason` says why an excluded lesion is left out, and `site` is the organ or part of
    the body that it lies in.
    """

    label: int
    name: str = ""
    volume_ml: float
    volume_ml_low: float
    volume_ml_high: float
    mean_corrected: float
    mean_corrected_low: float
    mean_corrected_high: float
    total_corrected: float
    total_corrected_low: float
    total_corrected_high: float
    active_volume_ml: float
    active_mean_corrected: float
    mean: float
    max: float
    peak: float
    tlg: float
    volume_suv2_5_ml: float | None = None
    volume_suv4_ml: float | None = None
    volume_41max_ml: float | None = None
    volume_a50p_ml: float | None = None
    volume_mv2_ml: float | None = None
    volume_mv3_ml: float | None = None
    x_mm: float
    y_mm: float
    z_mm: float
    unit: str
    flags: tuple[str, ...]
    excluded: bool = False
    reason: str = ""
    site: str = ""
    region: str = ""


@dataclass(frozen=True, kw_only=True)
class CurvePoint(FixedRow):
    """One lesion in one frame. `mean` is that of the input in the lesion's voxels; times may be unknown."""

    label: int
    name: str
    frame: int
    start_s: float | None
    duration_s: float | None
    mean: float
    mean_corrected: float
    mean_corrected_low: float
    mean_corrected_high: float
    unit: str


@dataclass(frozen=True)
class LiverReference:
    """The input's uptake in a 3 cm sphere of the liver's right lobe, and its centre in RAS millimetres."""

    centre_mm: tuple[float, ...]
    mean: float
    sd: float


@dataclass(frozen=True)
class Iteration:
    """The classes' overlap with those of the iteration before, and the share of the correction applied."""

    dice: float
    correction_weight: float
    classes: int


@dataclass(frozen=True)
class NoiseModel:
    """variance = alpha · uptake + sigma², in the image's unit.

    `relative_sd` is the noise in typical tissue, and `correlation` that of neighbours along x, y and z.
    """

    alpha: float
    sigma: float
    relative_sd: float
    correlation: tuple[float, ...]


@dataclass(frozen=True)
class Histogram:
    """The smoothed histogram that the last classes came from. Its bins are evenly spaced on a log scale."""

    uptakes: tuple[float, ...]
    density: tuple[float, ...]
    class_thresholds: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The images are on the grid of `scan`, and in its unit.

    Attributes
    ----------
    classes
        The uptake classes of the whole image, numbered from 1 by uptake.
    lesions
        For each row of `table`, its label in the voxels that are at least half inside it.
    fractions
        For each row of `table`, the share of each voxel that is inside it: `values`, for the
        voxels `scan.data[box]`.
    uptakes
        For the same voxels, the corrected uptake of that share.
    excluded, excluded_lesions
        The rows and labels of what is left out. They are not in `table` or `lesions`.
    reviewed
        Whether a review covers every row of `table`. If not, the rows may include normal uptake.
    anatomy
        A CT or MR image for the report, on its own grid.
    noise
        None if the scan has none that can be measured.
    liver
        None if the scan shows no healthy liver.
    provenance
        The options, the version, and checksums of the inputs.
    of_sum, curves
        For a dynamic scan, whose `denoised` and `corrected` are 4D: the result for the sum of its frames,
        which is `scan`, and each lesion's uptake in each frame.
    """

    scan: Image
    denoised: Image
    corrected: Image
    classes: Image
    lesions: Image
    table: tuple[Lesion, ...]
    fractions: tuple[Patch, ...]
    uptakes: tuple[Patch, ...]
    excluded: tuple[Lesion, ...]
    excluded_lesions: Image
    given: Given
    edits: tuple[ReplayedEdit, ...]
    reviewed: bool
    anatomy: Image | None
    psf: Psf
    settings: Settings
    noise: NoiseModel | None
    liver: LiverReference | None
    histogram: Histogram
    iterations: tuple[Iteration, ...]
    warnings: tuple[str, ...]
    of_sum: Result | None = None
    curves: tuple[CurvePoint, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @property
    def totals(self) -> Totals:
        """The count, volume_ml, tlg, total_corrected and dmax_mm of `table`."""
        return table_totals(self.table)

    @property
    def totals_by_region(self) -> dict[str, Totals]:
        """The same in each of several `within` regions, such as the animals on one bed."""
        titles = told_apart(self.given.regions.get("within", ()))
        return {title: table_totals([row for row in self.table if row.region == title]) for title in titles}

    @property
    def notes(self) -> tuple[str, ...]:
        """The `warnings`, under the name that every function's output has."""
        return self.warnings

    @property
    def headline(self) -> str:
        state = "reviewed" if self.reviewed else "not reviewed"
        left_out = f", and {len(self.excluded)} excluded" if self.excluded else ""
        return f"{counted(len(self.table), 'lesion')} of {self.totals.volume_ml:.4g} mL, {state}{left_out}"

    def __repr__(self) -> str:
        widths = ", ".join(f"{width:.3g}" for width in self.psf.fwhm_mm)
        scan = (
            f"Scan: {self.corrected.grid_text}, unit {self.scan.unit}, FWHM {widths} mm ({self.psf.origin})"
        )
        return summary_text(f"Result: {self.headline}\n{scan}", self.notes)

    def _repr_html_(self) -> str:
        from petjoint.report.notebook import result_html

        return result_html(self)

    def save(self, folder: str | Path, *, overwrite: bool = False, dicom: bool = False) -> tuple[str, ...]:
        """Write the images, the table, run.json and the report, and return the warnings that they show.

        An earlier result of this scan is replaced, unless it has edits and this one has none. Any other
        content is refused, unless `overwrite` is set; a user's files then stay, except any that have a
        result's names. With `dicom`, a scan that was read from DICOM also gets DICOM objects for its study.
        """
        from petjoint.workflow.save import save_result

        return save_result(self, Path(folder), overwrite=overwrite, dicom=dicom)


def table_totals(table: Sequence[Lesion]) -> Totals:
    return Totals(totals_of(table), total_corrected=float(sum(row.total_corrected for row in table)))
