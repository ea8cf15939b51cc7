"""Partial volume correction by a classic method, with a user's own regions."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from petjoint.correction.classic.method import ClassicMethod, RegionFigures, deconvolve
from petjoint.correction.classic.partition import Partition, name_regions
from petjoint.io.regions.names import stem_of
from petjoint.io.results.folders import output_file
from petjoint.io.tables import write_table
from petjoint.kernels.blur import blur
from petjoint.kernels.threads import thread_pool
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.pvc_settings import PvcSettings
from petjoint.model.reading import ReadOptions
from petjoint.model.tables import Row, summary_html
from petjoint.workflow.keywords import PvcKeywords, chosen, spells_out
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import provenance, write_provenance
from petjoint.workflow.read import FwhmSource, given_psf, given_scan
from petjoint.workflow.region_choice import Choice, Merges, merged
from petjoint.workflow.regions import RegionSource, without_missing_voxels, working_regions
from petjoint.workflow.suvr import add_suvr, reference_regions
from petjoint.workflow.write import check_output, write

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class CorrectedImage(Image):
    """A corrected scan. `table` has a row for each region in each frame."""

    table: tuple[Row, ...] = ()

    def _repr_html_(self) -> str:
        return summary_html(f"Corrected image: {self.grid_text}", self.table, self.notes)

    def save(self, path: str | Path) -> list[Path]:
        """Write the image with NAME_means.csv beside it, or to a .csv name the table alone."""
        path = Path(path).expanduser()
        check_pvc_output(path, has_regions=bool(self.table))
        if not self.table:
            write(self, path)
            return [path]
        table_path = path if _is_table(path) else path.with_name(f"{stem_of(path)}_means.csv")
        with output_file(table_path) as staging:
            write_table(staging, list(self.table[0]), self.table)
            if table_path != path:
                write(self, path)
            write_provenance(table_path, self.provenance)
        return list(dict.fromkeys([path, table_path]))


def check_pvc_output(path: Path, *, has_regions: bool, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse a name that `CorrectedImage.save` would refuse, before any time is spent."""
    if not _is_table(path):
        try:
            check_output(path, inputs=inputs)
        except PetjointError as error:
            raise PetjointError(f"{error} A name that ends with .csv gets the means alone.") from None
    elif not has_regions:
        raise PetjointError(f"With no regions there are no means for {path.name}. Give --regions.")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


@spells_out(PvcSettings, ReadOptions)
def pvc(
    scan: ImageSource,
    regions: RegionSource | None = None,
    *,
    method: str,
    fwhm_mm: FwhmSource,
    reference: Choice | None = None,
    merge: Merges = (),
    threads: int | None = None,
    **options: Unpack[PvcKeywords],
) -> CorrectedImage:
    """Correct partial volume, frame by frame. Nothing is written until `CorrectedImage.save`.

    Parameters
    ----------
    scan
        A PET scan: a path, or an image of petjoint, nibabel or SimpleITK.
    regions
        A region file, an Image of labels or of fractions, or the list from `read_regions`. What they leave
        uncovered is one more region, with label 0. Only "rl" and "vc" do without.
    method
        "gtm", "labbe", "rbv", "iy", "mtc", "mg", "stc", "rl" or "vc", or a chain such as "labbe+rbv+vc".
    fwhm_mm
        The scanner's resolution: one width, three along its x, y and z, or a phantom.json.
    reference
        The region to divide by for the column `suvr`: a name or a label, or several that are pooled.
    merge
        Regions to join first: "cerebellum=8,47", a list of such, or {"cortex": "1000-2035"}.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> corrected = petjoint.pvc("pet.nii.gz", "regions.nii.gz", method="gtm", fwhm_mm=7)
    >>> [(row.name, round(row.mean), round(row.mean_corrected)) for row in corrected.table[:2]]
    [('large', 5, 6), ('small', 3, 5)]
    """
    arguments = dict(locals())
    settings, psf = chosen(PvcSettings, {**options, "method": method}), given_psf(fwhm_mm)
    if regions is None and settings.regional:
        raise PetjointError(f"The method {method} needs regions. Give them with --regions, or use rl or vc.")
    if regions is None and (merge or reference is not None):
        raise PetjointError("A reference or a merge needs regions. Give them with --regions.")
    scan = given_scan(scan, options)
    working = working_copy(scan)
    shape, sigma_vox = working.data.shape[:3], psf.sigma_vox(working.spacing_mm)
    notes = [*working.notes, *settings.unused(), *psf.for_scan(working, force=True)[1]]
    table: list[Row] = []
    if settings.clips_negatives and (negatives := np.count_nonzero(working.data < 0)):
        notes.append(f"The scan has {negatives} voxels below 0, and the deconvolution's result has none.")
    with thread_pool(threads):
        corrector, divisors = None, []
        if regions is not None:
            log.info("Preparing the regions")
            placed, region_notes = working_regions(regions, scan, working)
            placed = merged(placed, merge)
            divisors = reference_regions(placed, reference)
            placed, cut = without_missing_voxels(placed, scan.canonical(copy=False))
            corrector = ClassicMethod(placed, shape, sigma_vox, settings)
            notes += region_notes + cut
            if corrector.partition.empty and not region_notes:
                notes.append(f"Left out, for want of voxels: {name_regions(corrector.partition.empty)}.")

        def correct(index: int, frame: np.ndarray) -> np.ndarray:
            if corrector is None:
                return deconvolve(frame, lambda estimate: blur(estimate, sigma_vox), settings)
            corrected, figures = corrector(frame)
            table.extend(_rows(corrector.partition, working, index, figures))
            return corrected

        if working.is_dynamic:
            frames = np.moveaxis(working.data, 3, 0).copy()
            for index, frame in enumerate(frames):
                log.info("Correcting frame %d of %d", index + 1, len(frames))
                frame[...] = correct(index, frame)
            data = np.moveaxis(frames, 0, 3)
        else:
            log.info("Correcting")
            data = correct(0, working.data)
    add_suvr(table, divisors, "mean_corrected")
    notes += corrector.notes if corrector else ()
    return replace(
        CorrectedImage(**vars(scan)),
        data=scan.from_canonical(data),
        notes=tuple(notes),
        table=tuple(table),
        provenance=provenance(pvc, arguments, scan),
    )


def _rows(partition: Partition, scan: Image, frame: int, figures: RegionFigures) -> Iterator[Row]:
    when = scan.frame_columns(frame) if scan.is_dynamic else {}
    numbers = {
        "volume_ml": partition.sizes_vox * scan.voxel_ml,
        "mean_corrected": figures.corrected,
        "mean": figures.measured,
    }
    indices = {region: index for index, region in enumerate(partition.regions)}
    for region in sorted([*partition.regions, *partition.empty], key=lambda region: region.label or np.inf):
        row = Row(label=region.label, name=region.name, **when, volume_ml=0.0, mean_corrected=None, mean=None)
        row.update(unit=scan.unit, mean_corrected_se=None, flags=())
        if (index := indices.get(region)) is not None:
            row.update({column: float(values[index]) for column, values in numbers.items()})
            row["flags"] = tuple(flag for flag, holds in figures.flags.items() if holds[index])
            if figures.standard_errors is not None:
                row["mean_corrected_se"] = float(figures.standard_errors[index])
        yield row
