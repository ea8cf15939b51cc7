"""What each command writes into a scan's folder, and its part of the tables and of the index."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from petjoint.cohort.job import Job
from petjoint.cohort.options import changed, given_values, option_types
from petjoint.cohort.privacy import private_options
from petjoint.cohort.summary import summarise
from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import check_folder, output_folder
from petjoint.io.results.run_folder import run_record
from petjoint.kernels.threads import thread_pool
from petjoint.model.batch_options import BatchPvcSettings
from petjoint.model.errors import PetjointError
from petjoint.model.reading import ReadOptions
from petjoint.model.result import Result
from petjoint.model.run_options import RunOptions
from petjoint.report.cohort_page import thumbnail
from petjoint.workflow.keywords import chosen
from petjoint.workflow.measure import Measurements, measure
from petjoint.workflow.pvc import CorrectedImage, pvc
from petjoint.workflow.read import given_psf, read_pet
from petjoint.workflow.run_file import run_file

_SHARED = ("command", "overwrite", "threads", *option_types(ReadOptions))
_OF_REGIONS = ("regions", "reference", "merge")
_TAKEN = {
    "run": (*_SHARED, *option_types(RunOptions)),
    "measure": (*_SHARED, *_OF_REGIONS, "fwhm", "harmonise", "force_calibration"),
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
    options = changed(chosen(RunOptions, vars(private_options(job))), {"threads": threads})
    return run_file(job.path, folder, options, among=job.files, psf=job.psf, is_own=is_own, cohort_id=job.id)


def content_of(result: Result) -> dict[str, Any]:
    lesions = [_flat(asdict(row)) for row in result.table]
    # A dynamic scan is shown as the sum of its frames.
    picture = thumbnail(result.of_sum or result)
    return {"summary": summarise(run_record(result), lesions), "lesions": lesions, "thumbnail": picture}


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: "; ".join(value) if isinstance(value, tuple) else value for name, value in row.items()}


def measure_regions(job: Job, folder: Path, threads: int, *, is_own: bool) -> dict[str, Any]:
    """`measure` or `pvc`."""
    options, fwhm = private_options(job), job.options.fwhm or job.psf
    check_folder(folder, "run", overwrite=options.overwrite, shared=is_own)
    shared: dict[str, Any] = {name: getattr(options, name) for name in _OF_REGIONS} | {"fwhm_mm": fwhm}
    done: Measurements | CorrectedImage
    with thread_pool(threads), output_folder(folder, overwrite=options.overwrite, shared=is_own) as staging:
        scan = read_pet(job.path, options.reading, job.files)
        Rerun(scan, has_edits=False).save(staging)
        if options.command == "measure":
            done = measure(
                scan, harmonise=options.harmonise, force_calibration=options.force_calibration, **shared
            )
            done.save(staging / "regions.csv")
            facts = {
                **scan.acquisition,
                **({"earl_standard": options.harmonise} if options.harmonise else {}),
            }
            record: dict[str, Any] = {"totals": done.totals, "acquisition": facts}
        else:
            done, psf = pvc(scan, **shared, **asdict(options.pvc)), given_psf(shared["fwhm_mm"])
            done.save(staging / "corrected.nii.gz")
            record = {"fwhm_mm": psf.fwhm_mm, "fwhm_origin": psf.origin, "acquisition": scan.acquisition}
    rows = [_flat(row) for row in done.table]
    record |= {"unit": scan.unit, "warnings": done.notes, "provenance": done.provenance}
    return {"summary": summarise(record, rows), "lesions": rows}
