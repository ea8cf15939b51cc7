"""Scans that reach a batch twice: by two spellings, through a link, or as a copy of a DICOM series."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from petjoint.cohort.job import Job
from petjoint.cohort.options import changed
from petjoint.io.dicom.files import is_dicom
from petjoint.io.dicom.survey import survey
from petjoint.io.images.scan_files import SIDECARS, files_of
from petjoint.model.errors import PetjointError


def each_once(found: Sequence[tuple[Job, str]]) -> list[Job]:
    """Each job comes with where it was given. A scan with ids of its own is done once for each id."""
    files = [_files(job) for job, _ in found]
    holders = defaultdict(set)
    for (job, _), own in zip(found, files, strict=True):
        for file in own:
            holders[file].add((own, job.options.reading.series))
    named: dict[str, tuple[Job, str]] = {}
    seen: dict[object, tuple[Job, str]] = {}
    kept = set()
    # A scan's own id goes before one that the batch would choose.
    for index in sorted(range(len(found)), key=lambda index: not found[index][0].id):
        job, where = found[index]
        is_shared = any(len(holders[file]) > 1 for file in files[index])
        image = _image(job, files[index], is_shared)
        first, first_where = seen.setdefault(image, found[index])
        if job.id:
            # Some file systems ignore case.
            first, first_where = named.setdefault(job.id.casefold(), found[index])
        if first is job:
            kept.add(index)
        elif _differ(first, job):
            raise PetjointError(
                f"{where} and {first_where.replace('Line', 'line', 1)} would share the folder"
                f"{f' {job.id}' * bool(job.id)}. Give each scan an id of its own, in a manifest."
            )
    return [found[index][0] for index in sorted(kept)]


def _differ(first: Job, job: Job) -> bool:
    if job.id:
        return (first.path, first.options) != (job.path, job.options)
    # A scan that has an id already gains nothing by being given again without one.
    return not first.id and changed(first.options, {"series": None}) != changed(job.options, {"series": None})


def _files(job: Job) -> frozenset[Path]:
    with suppress(OSError):
        own = job.files or files_of(job.path)
        if files := frozenset(file.resolve() for file in own if file.suffix.lower() not in SIDECARS):
            return files
    return frozenset([job.path])


def _image(job: Job, files: frozenset[Path], is_shared: bool) -> object:
    """What tells the scan from others. DICOM that a manifest names is searched only if it may be a repeat."""
    if job.files:
        return files
    with suppress(PetjointError, OSError):
        if not (job.path.is_dir() or is_dicom(job.path)):
            return files
        if is_shared and not job.options.reading.series:
            groups = survey(job.path)[0]
            groups = [group for group in groups if job.path in group.files] or groups
            if len(groups) == 1:
                return frozenset(file.resolve() for file in (*groups[0].files, *groups[0].damaged))
    return job.path.resolve(), job.options.reading.series
