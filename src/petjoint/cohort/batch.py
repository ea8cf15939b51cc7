"""The joint solution for many scans."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np

from petjoint.cohort.inputs import gather_jobs
from petjoint.cohort.job import Job
from petjoint.cohort.options import changed, located, option_types, option_values
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.cohort.overview import check_batch_folder, claimed, write_overview
from petjoint.cohort.resources import Resources, available_bytes
from petjoint.cohort.reviews import with_saved_edits
from petjoint.cohort.task import Task, failure, waiting
from petjoint.io.bids import write_description
from petjoint.io.fwhm import read_fwhm
from petjoint.kernels.threads import available_threads, thread_count
from petjoint.model.errors import PetjointError
from petjoint.model.run_options import RunOptions

log = logging.getLogger(__name__)

# The tables are brought up to date as scans finish, but in no more than this share of the time.
_OVERVIEW_SHARE = 0.02
_OF_ONE_PATIENT = ("edits", "anatomy", "weight_kg", "height_cm", "sex", "dose_mbq", "injection_time")


def batch(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    options: RunOptions | None = None,
    *,
    processes: int | None = None,
    scheduler: str | None = None,
    on_finish: Callable[[ScanOutcome], None] | None = None,
    **changes: Any,
) -> BatchResult:
    """Run on many scans, and write a folder for each, lesions.csv, scans.csv and index.html.

    A scan that fails raises nothing and stops no other: see `BatchResult.failed`. Scans that an earlier
    batch did in this folder, from the same input and settings, are not done again.

    Parameters
    ----------
    inputs
        Image files, DICOM folders or folders of them, a BIDS data set, or manifests.
    output
        The folder to write.
    options
        The options of each run. A manifest's cells take their place.
    processes
        The most scans to run at once on this machine. By default, what its CPUs and memory allow.
    scheduler
        The address of a Dask scheduler to run on instead.
    on_finish
        Called with each scan as it finishes or fails.
    changes
        Options by name, such as `fwhm_mm`, `units` or `threads`.
    """
    options = _checked(options or RunOptions(), changes)
    if processes is not None and (scheduler or processes < 1):
        raise PetjointError("Give 1 or more processes, or a scheduler, whose workers set their number.")
    output = Path(output).expanduser().resolve()
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    check_batch_folder(output, paths, options.overwrite)
    jobs, notes = gather_jobs(paths, options)
    notes += _sharing_notes(jobs, options)

    with claimed(output):
        for root in {job.bids_root for job in jobs if job.bids_root}:
            write_description(output, root)
        scans, tasks = _plan(jobs, output)

        def write() -> BatchResult:
            listed = tuple(scans.values())
            result = BatchResult(output, listed, (*notes, *_unit_notes(listed)))
            write_overview(result)
            return result

        # Rows that are out of date go before any work starts, so that not even a kill leaves them.
        write()
        on_finish = on_finish or (lambda scan: None)
        for scan in scans.values():
            if scan.status == "failed":
                on_finish(scan)
        log.info("Running %d of %d scans", len(tasks), len(jobs))
        due_s = 0.0
        try:
            with closing(_run(tasks, processes, scheduler, options.threads)) as finishing:
                for count, scan in enumerate(finishing, 1):
                    scans[scan.id] = scan
                    log.info("Finished %d of %d scans", count, len(tasks))
                    on_finish(scan)
                    if (start_s := time.monotonic()) >= due_s:
                        write()
                        due_s = start_s + (time.monotonic() - start_s) / _OVERVIEW_SHARE
        finally:
            result = write()
    return result


def _checked(options: RunOptions, changes: dict[str, Any]) -> RunOptions:
    """What is wrong for every scan is refused once, before any is read."""
    values, types = option_values(options), option_types()
    for name, value in changes.items():
        name = "fwhm" if name == "fwhm_mm" else name
        if name not in types:
            raise PetjointError(f"There is no option {name}. Choose among {', '.join(types)}.")
        if name == "fwhm" and value is not None:
            value = ",".join(map(str, np.ravel(value)))
        elif get_origin(types[name]) is tuple:
            value = tuple(map(str, [value] if isinstance(value, str | Path) else value))
        elif Path in get_args(types[name]) and value is not None:
            value = Path(value)
        elif float in (types[name], *get_args(types[name])) and value is not None:
            value = float(value)
        values[name] = value
    if values["fwhm"] is not None:
        read_fwhm(values["fwhm"])
    thread_count(values["threads"])
    return changed(options, located(values, Path.cwd()))


def _plan(jobs: list[Job], output: Path) -> tuple[dict[str, ScanOutcome], list[Task]]:
    """Where each scan stands, and the tasks that are left."""
    scans, tasks = {}, []
    for job in jobs:
        try:
            job = with_saved_edits(job, output / job.id)
            task = Task(job, output, job.fingerprint())
        except OSError as error:
            scans[job.id] = failure(job, error)
            continue
        scans[job.id] = task.earlier_outcome() or waiting(job)
        if scans[job.id].status == "waiting":
            tasks.append(task)
    return scans, tasks


def _run(
    tasks: list[Task], processes: int | None, scheduler: str | None, threads: int | None
) -> Generator[ScanOutcome, None, None]:
    if scheduler and tasks:
        from petjoint.cohort.cluster import run_on_cluster

        # Dask gives each of a worker's threads a scan.
        return run_on_cluster(tasks, scheduler, threads or 1)
    from petjoint.cohort.local import run_locally

    return run_locally(tasks, Resources(available_bytes(), available_threads(), processes, threads))


def _sharing_notes(jobs: Sequence[Job], options: RunOptions) -> list[str]:
    notes, given = [], option_values(options)
    for name in filter(given.get, _OF_ONE_PATIENT):
        if (count := sum(option_values(job.options)[name] == given[name] for job in jobs)) > 1:
            notes.append(f"{count} scans were given the same {name}. A manifest gives each its own.")
    return notes


def _unit_notes(scans: Sequence[ScanOutcome]) -> list[str]:
    units = sorted({scan.summary["unit"] for scan in scans if scan.summary})
    if len(units) < 2:
        return []
    return [f"The scans are in different units ({', '.join(units)}), so do not pool their uptake."]
