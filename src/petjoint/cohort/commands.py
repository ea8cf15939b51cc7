"""What each command writes into a scan's folder, and its part of the tables and of the index."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from petjoint.cohort.job import Job
from petjoint.cohort.options import changed, given_values, option_types
from petjoint.cohort.summary import summarise
from petjoint.io.fwhm import read_fwhm
from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import check_folder, output_folder
from petjoint.io.results.run_folder import run_record
from petjoint.kernels.threads import thread_pool
from petjoint.model.batch_options import BatchOptions, BatchPvcSettings
from petjoint.model.errors import PetjointError
from petjoint.model.reading import ReadOptions
from petjoint.model.result import Result
from petjoint.model.run_options import RunOptions
from petjoint.report.cohort_page import thumbnail
from petjoint.workflow.keywords import chosen
from petjoint.workflow.measure import measure
from petjoint.workflow.pvc import pvc
from petjoint.workflow.read import read_pet
from petjoint.workflow.run_file import run_file

_SHARED = ("command", "overwrite", "threads", *option_types(ReadOptions))
_OF_REGIONS = ("regions", "reference", "merge")
_TAKEN = {
    "run": (*_SHARED, *option_types(RunOptions)),
    "measure": (*_SHARED, *_OF_REGIONS, "fwhm", "harmonise"),
    "pvc": (*_SHARED, *_OF_REGIONS, "fwhm", *option_types(BatchPvcSettings)),
}


def check_options(job: Job) -> None:
    """Refuse an option that the command would pass over, and the lack of one that it needs."""
    options, command = job.options, job.options.command
    for name in given_values(options).keys() - _TAKEN[command]:
        takers = " or ".join(other for other, taken in _TAKEN.items() if name in taken)
        raise PetjointError(f"{name} is no option of {command}. Leave it out, or give --command {takers}.")
    if command == "pvc" and not (options.fwhm or job.psf):
        raise PetjointError("pvc needs the scanner's resolution. Give --fwhm, or that column in a manifest.")
    if not options.regions and (command == "measure" or (command == "pvc" and options.pvc.regional)):
        raise PetjointError(
            f"{command} needs regions for each scan. Give them as --regions '{{folder}}/mask.nii.gz', or in "
            "that column of a manifest."
        )


def run_scan(job: Job, folder: Path, threads: int, *, is_own: bool) -> Result:
    options = changed(chosen(RunOptions, vars(job.options)), {"threads": threads})
    return run_file(job.path, folder, options, among=job.files, psf=job.psf, is_own=is_own, in_cohort=True)


def content_of(result: Result) -> dict[str, Any]:
    lesions = [_flat(asdict(row)) for row in result.table]
    # A dynamic scan is shown as the sum of its frames.
    picture = thumbnail(result.of_sum or result)
    return {"summary": summarise(run_record(result), lesions), "lesions": lesions, "thumbnail": picture}


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: "; ".join(value) if isinstance(value, tuple) else value for name, value in row.items()}


def measure_regions(job: Job, folder: Path, threads: int, *, is_own: bool) -> dict[str, Any]:
    """`measure` or `pvc`."""
    options: BatchOptions = job.options
    check_folder(folder, "run", overwrite=options.overwrite, shared=is_own)
    record: dict[str, Any]
    choice: dict[str, Any] = {"reference": options.reference, "merge": options.merge}
    with thread_pool(threads), output_folder(folder, overwrite=options.overwrite, shared=is_own) as staging:
        scan = read_pet(job.path, options.reading, job.files)
        Rerun(scan, has_edits=False).save(staging)
        if options.command == "measure":
            measured = measure(
                scan,
                options.regions or "",
                fwhm_mm=options.fwhm or job.psf,
                harmonise=options.harmonise,
                **choice,
            )
            measured.save(staging / "regions.csv")
            table, record = (
                measured.table,
                {"totals": measured.totals, "warnings": measured.notes, "provenance": measured.provenance},
            )
        else:
            psf = job.psf or read_fwhm(options.fwhm or "")
            corrected = pvc(
                scan, options.regions, fwhm_mm=options.fwhm or psf, **choice, **asdict(options.pvc)
            )
            corrected.save(staging / "corrected.nii.gz")
            table = corrected.table  # type: ignore[assignment]
            record = {
                "fwhm_mm": psf.fwhm_mm,
                "fwhm_origin": psf.origin,
                "warnings": corrected.notes,
                "provenance": corrected.provenance,
            }
    rows = [_flat(row) for row in table]
    return {
        "summary": summarise(record | {"unit": scan.unit, "acquisition": scan.acquisition}, rows),
        "lesions": rows,
    }
