"""The joint solution for many scans."""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, get_args, get_origin

import numpy as np

from petjoint.cohort.commands import check_options
from petjoint.cohort.inputs import gather_jobs
from petjoint.cohort.job import Job
from petjoint.cohort.ledger import claimed
from petjoint.cohort.options import PATHS_IN_TEXT, changed, check_fwhm, located, option_types, option_values
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.cohort.overview import check_batch_folder, clear_leftovers, write_overview
from petjoint.cohort.resources import Resources, available_bytes
from petjoint.cohort.reviews import unused_review_notes, with_saved_edits
from petjoint.cohort.sharing import check_sharing
from petjoint.cohort.task import Task, outcome
from petjoint.io.bids import write_description
from petjoint.kernels.threads import available_threads, thread_count
from petjoint.model.batch_options import BatchOptions, BatchPvcSettings, Command
from petjoint.model.earl import Standard
from petjoint.model.errors import PetjointError
from petjoint.model.psf import Psf
from petjoint.model.reading import ReadOptions
from petjoint.model.run_options import RunOptions
from petjoint.model.settings import Settings
from petjoint.model.units import Unit
from petjoint.model.wording import applicable, counted
from petjoint.workflow.keywords import PvcKeywords, RunKeywords, spells_out
from petjoint.workflow.read import FwhmSource

log = logging.getLogger(__name__)

# The tables are brought up to date as scans finish, but in no more than this share of the time.
_OVERVIEW_SHARE = 0.02


class BatchKeywords(RunKeywords, PvcKeywords, total=False):
    command: Command
    regions: str | Path | None
    reference: str | int | None
    merge: str | Sequence[str]
    method: str
    fwhm: str | None
    edits: str | Path | None
    outlines: str | Path | None
    within: str | Path | Sequence[str | Path]
    exclude: str | Path | Sequence[str | Path]
    organs: str | Path | None
    anatomy: str | Path | None
    frames: str | Sequence[int] | None
    force_calibration: bool
    harmonise: Standard | None
    dicom: bool
    overwrite: bool
    threads: int | None


@spells_out(RunOptions, BatchOptions, Settings, BatchPvcSettings, ReadOptions)
def batch(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    options: RunOptions | None = None,
    *,
    fwhm_mm: FwhmSource | None = None,
    processes: int | None = None,
    scheduler: str | None = None,
    on_finish: Callable[[ScanOutcome], None] | None = None,
    **changes: Unpack[BatchKeywords],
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
        All the other parameters in one object. A manifest's cells take their place.
    fwhm_mm
        The scanner's resolution: one width, three along its x, y and z, a `Psf` or a phantom.json.
    processes
        The most scans to run at once on this machine. By default, what its CPUs and memory allow.
    scheduler
        The address of a Dask scheduler to run on instead.
    on_finish
        Called with each scan as it finishes or fails.

    Examples
    --------
    >>> result = petjoint.batch(["pet.nii.gz"], "cohort", fwhm_mm=7)
    >>> [(row.scan, row.count, round(row.max)) for row in result.table]
    [('pet', 2, 6)]
    """
    psf = fwhm_mm if isinstance(fwhm_mm, Psf) else None
    fwhm = {} if fwhm_mm is None else {"fwhm": None if psf else fwhm_mm}
    options = _checked(BatchOptions(**vars(options or RunOptions())), {**changes, **fwhm})
    if processes is not None and (scheduler or processes < 1):
        raise PetjointError("Give 1 or more processes, or a scheduler, whose workers set their number.")
    output = Path(output).expanduser().resolve()
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    check_batch_folder(output, paths, options)
    jobs, notes = gather_jobs(paths, output, options)
    jobs = [job if job.options.fwhm else replace(job, psf=psf) for job in jobs]
    for job in jobs:
        check_options(job)
    notes += [*check_sharing(jobs, options), *unused_review_notes(output, {job.id for job in jobs})]

    with claimed(output):
        clear_leftovers(output)
        for root in {job.bids_root for job in jobs if job.bids_root and options.command == "run"}:
            write_description(output, root)
        scans, tasks = _plan(jobs, output)

        def write() -> BatchResult:
            listed = tuple(scans.values())
            result = BatchResult(output, listed, (*notes, *_pooling_notes(listed)))
            write_overview(result, options.command)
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


def _checked(options: BatchOptions, changes: dict[str, Any]) -> BatchOptions:
    """In the types that the command line gives. What is wrong for every scan is refused once."""
    values = option_values(options)
    for name, value in changes.items():
        kind = option_types()[name]
        if value is None:
            value = () if get_origin(kind) is tuple else None
        elif get_origin(kind) is tuple:
            value = tuple(
                _text(name, each) for each in (value if isinstance(value, list | tuple) else [value])
            )
        elif name in ("fwhm", "frames") and not isinstance(value, str | Path):
            value = ",".join(map(str, np.ravel(value)))
        elif Path in get_args(kind):
            value = Path(_text(name, value))
        elif name in PATHS_IN_TEXT:
            value = _text(name, value)
        elif float in (kind, *get_args(kind)):
            value = float(value)
        values[name] = value
    check_fwhm(values["fwhm"])
    thread_count(values["threads"])
    return changed(options, located(values, Path.cwd()))


def _text(name: str, path: object) -> str:
    if not isinstance(path, str | Path):
        raise PetjointError(
            f"A batch takes {name} as a path, and not as {type(path).__name__}. Save it to a file."
        )
    return str(path)


def _plan(jobs: list[Job], output: Path) -> tuple[dict[str, ScanOutcome], list[Task]]:
    """Where each scan stands, and the tasks that are left."""
    scans, tasks = {}, []
    for job in jobs:
        try:
            job = with_saved_edits(job, output / job.id)
            task = Task(job, output, job.fingerprint(output))
        except OSError as error:
            scans[job.id] = Task(job, output, "").failure(error)
            continue
        scans[job.id] = task.earlier_outcome() or outcome(job, status="waiting")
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


def _pooling_notes(scans: Sequence[ScanOutcome]) -> tuple[str, ...]:
    units = sorted(
        {scan.summary["unit"].replace(Unit.UNKNOWN, "none stated") for scan in scans if scan.summary}
    )
    images = [checksum for scan in scans if (checksum := scan.summary.get("scan_checksum"))]
    repeats = len(images) - len(set(images))
    mixed = f"The scans are in different units ({', '.join(units)}), so do not pool their uptake."
    return applicable(
        {
            mixed: len(units) > 1,
            f"scans.csv repeats an image in {counted(repeats, 'row')}: see same_image_as.": repeats,
        }
    )
