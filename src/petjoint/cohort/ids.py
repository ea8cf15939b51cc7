"""The ids of scans that were given none: that of the folder that a scan has already, or a readable one."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from petjoint.cohort.job import Job, digest
from petjoint.cohort.record import ScanRecord, read_record
from petjoint.io.images.formats import has_image_ending
from petjoint.io.regions.names import stem_of
from petjoint.io.results.earlier import fingerprint_of, is_same_scan, stored_fingerprint
from petjoint.model.errors import PetjointError
from petjoint.workflow.read import read_pet

log = logging.getLogger(__name__)

TAKEN_NAMES = re.compile(r"(?i).*\.(csv|html|json)")
_NAME_LENGTH = 50
# Names that say what a file is, but not whose.
_GENERIC = re.compile(r"(?i)(pet|pt|ct|ac|suv|bw|fdg|scan|image|img|data|dicom|dcm|dir|nifti|nii|[\W_])*")
# Release 0.1.0 named a folder by the scan's name and a digest of its absolute path.
_RELEASED_NAME_LENGTH, _RELEASED_DIGEST_LENGTH = 40, 10


def with_ids(jobs: Sequence[Job], output: Path) -> list[Job]:
    nameless = {index: job for index, job in enumerate(jobs) if not job.id}
    if not nameless:
        return list(jobs)
    given = {job.id.casefold() for job in jobs}
    records = {
        folder.name: record
        for folder in sorted(output.glob("*/"))
        if folder.name.casefold() not in given and (record := read_record(folder))
    }
    ids = _earlier_ids(nameless, output, dict(records))
    # Some file systems ignore case.
    taken = given | {name.casefold() for name in records}
    # A mistyped path has no say in the others' ids, which last.
    for exists in (True, False):
        group = {index: job for index, job in nameless.items() if job.path.exists() == exists}
        for index, name in zip(group, _readable_names(list(group.values())), strict=True):
            if index not in ids:
                ids[index] = next(each for each in _numbered(name) if each.casefold() not in taken)
                taken.add(ids[index].casefold())
    return [replace(job, id=ids.get(index, job.id)) for index, job in enumerate(jobs)]


def _earlier_ids(jobs: dict[int, Job], output: Path, unclaimed: dict[str, ScanRecord]) -> dict[int, str]:
    """By the scan's place or, if it has moved, by its voxels."""
    by_place = {record.place: name for name, record in unclaimed.items()}
    ids = {}
    for index, job in jobs.items():
        released = (f"{name}-{digest(job.path)[:_RELEASED_DIGEST_LENGTH]}" for name in _released_names(job))
        for name in (by_place.get(job.place(output), ""), *released):
            if index not in ids and name in unclaimed:
                ids[index] = name
                del unclaimed[name]
    stored: dict[str, np.ndarray | None] = {}
    for index, job in jobs.items():
        if index in ids or not unclaimed:
            continue
        # A scan that cannot be read will fail, and name the cause then.
        with suppress(PetjointError, OSError):
            size, names = job.scan_bytes, _released_names(job)
            likely = [
                name
                for name, record in unclaimed.items()
                if (record.scan_bytes == size if record.place else name.rpartition("-")[0] in names)
            ]
            if likely:
                log.info("Looking for the earlier folder of %s", job.shown_path)
                own = fingerprint_of(read_pet(job.path, job.options.reading, job.files))
                stored |= {name: stored_fingerprint(output / name) for name in likely if name not in stored}
                if name := next((name for name in likely if is_same_scan(own, stored[name])), ""):
                    ids[index] = name
                    del unclaimed[name]
    return ids


def _released_names(job: Job) -> list[str]:
    return [_plain(name, _RELEASED_NAME_LENGTH) for name in (_bare_name(job.path), job.home.name)]


def _readable_names(jobs: Sequence[Job]) -> list[str]:
    """From the parts of the paths that tell the scans apart, the outer ones first, as those name patients."""
    paths = [job.home.parts if job.files else (*job.path.parent.parts, _bare_name(job.path)) for job in jobs]
    if len(set(paths)) == 1:
        shown = Path(jobs[0].shown_path).parts
        telling = [part for part in paths[0][-len(shown) :] if not _GENERIC.fullmatch(part)]
        return [_plain((telling or paths[0])[-1], _NAME_LENGTH)] * len(jobs)
    names: list[tuple[str, ...]] = [()] * len(paths)
    for depth in range(max(map(len, paths), default=0)):
        longer = [name + path[depth : depth + 1] for name, path in zip(names, paths, strict=True)]
        if len(set(longer)) > len(set(names)):
            names = longer
    return [
        _plain("_".join(name or path[-1:]), _NAME_LENGTH) for name, path in zip(names, paths, strict=True)
    ]


def _numbered(name: str) -> Iterator[str]:
    if not TAKEN_NAMES.fullmatch(name):
        yield name
    yield from (f"{name}-{number}" for number in count(2))


def _bare_name(path: Path) -> str:
    return stem_of(path) if has_image_ending(path) else path.name


def _plain(name: str, length: int) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:length].strip("._-") or "scan"
