"""From what the user lists to one job for each scan."""

import glob
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from petjoint.cohort.ids import TAKEN_NAMES, with_ids
from petjoint.cohort.job import Job, absolute
from petjoint.cohort.manifest import is_manifest, read_manifest
from petjoint.cohort.options import changed
from petjoint.cohort.repeats import each_once
from petjoint.io.bids import find_pet_scans, inherited_units, is_bids
from petjoint.io.dicom.files import files_under, is_dicom, without_dicomdir
from petjoint.io.dicom.survey import Group, is_copy, survey
from petjoint.io.images.formats import has_image_ending
from petjoint.io.regions.names import stem_of
from petjoint.model.batch_options import BatchOptions
from petjoint.model.errors import PetjointError
from petjoint.model.wording import applicable

log = logging.getLogger(__name__)

_NAMED_AS_PET, _NAMED_AS_MASK = re.compile("(?i)pet|suv"), re.compile("(?i)mask|seg|label")


def gather_jobs(inputs: Iterable[Path], output: Path, options: BatchOptions) -> tuple[list[Job], list[str]]:
    """The jobs in the order given, each scan once, and notes on the search."""
    finder = _Finder(options)
    found = [each for given in inputs for path in _matching(given) for each in finder.jobs_of(path)]
    for job, where in found:
        if TAKEN_NAMES.fullmatch(job.id):
            raise PetjointError(f"{where} has the id {job.id}, which is a file's name. Give another.")
    if not found:
        raise PetjointError("No scan was given. Give files, DICOM folders, a BIDS data set or a manifest.")
    if len({job.bids_root for job, _ in found} - {None}) > 1:
        raise PetjointError("Several BIDS data sets were given. Run a batch for each.")
    left_out, copies = len(finder.uncorrected), len(set(finder.copies))
    uncorrected = "series without attenuation correction were left out: each study has one with it."
    notes = {
        f"{left_out} {uncorrected}": left_out,
        f"{copies} series were left out as copies of others.": copies,
    }
    jobs = [job.filled_in() for job in with_ids(each_once(found), output)]
    return jobs, [*applicable(notes), *finder.notes]


def _matching(given: Path) -> list[Path]:
    """Python and the shells of Windows leave a pattern as it is."""
    if given.exists():
        return [given]
    return sorted(map(Path, glob.glob(str(given.expanduser()), recursive=True))) or [given]  # noqa: PTH207


def _image_pattern(folder: Path) -> Path | None:
    """A shell's pattern for the image files in a folder, or those that are named as PET."""
    images = [file.relative_to(folder) for file in files_under(folder) if has_image_ending(file)]
    scans = [
        image
        for image in images
        if _NAMED_AS_PET.search(image.name) and not _NAMED_AS_MASK.search(image.name)
    ] or images
    if not scans:
        return None
    first = scans[0]
    is_shared = all(scan.name == first.name for scan in scans)
    return Path(
        *["*"] * (len(first.parts) - 1),
        first.name if is_shared else "*" + first.name.removeprefix(stem_of(first)),
    )


class _Finder:
    def __init__(self, options: BatchOptions) -> None:
        self.options = options
        self.uncorrected: set[Path] = set()
        self.copies: list[Path] = []
        self.originals: dict[tuple[object, str], list[Group]] = {}
        self.notes: list[str] = []
        # A shell's wildcard gives each slice of a series, and their folder is read only once.
        self.series_of: dict[Path, Job] = {}

    def jobs_of(self, given: Path) -> Iterator[tuple[Job, str]]:
        if is_manifest(given):
            yield from read_manifest(given.expanduser(), self.options)
            return
        given = without_dicomdir(given)
        path = absolute(given)
        if is_bids(path):
            jobs = self._bids_jobs(given, path)
        elif path.is_dir():
            copies = len(self.copies)
            jobs = self._dicom_jobs(given, path)
            if not jobs and len(self.copies) > copies:
                return
            if not jobs and (pattern := _image_pattern(path)):
                self.notes.append(
                    f"A folder is searched for DICOM only. Give image files by a pattern, such as "
                    f"{given / pattern}, or list them in a manifest: a CSV file with the column path."
                )
        else:
            jobs = self._slice_jobs(given, path)
        # Whatever is wrong with an input, reading it will name the cause.
        yield from ((job, str(given)) for job in jobs or [self._job(given, path)])

    def _job(self, given: Path, path: Path) -> Job:
        return Job(path=path, shown_path=str(given), options=self.options)

    def _bids_jobs(self, given: Path, root: Path) -> list[Job]:
        jobs = []
        for path in find_pet_scans(root):
            job = replace(self._job(given / path.relative_to(root), path), id=stem_of(path), bids_root=root)
            try:
                units = self.options.reading.stored_units or inherited_units(path, root)
            except PetjointError:
                # A damaged sidecar of its own fails only this scan, when it is read.
                if not path.with_name(f"{job.id}.json").is_file():
                    raise
                units = None
            jobs.append(replace(job, options=changed(self.options, {"stored_units": units})))
        return jobs

    def _dicom_jobs(self, given: Path, root: Path) -> list[Job]:
        log.info("Looking for PET series in %s", given)
        # With a series named, the reader chooses it among those of each study.
        by_study = self.options.reading.series is not None
        groups, damaged = survey(root, by_study=by_study)
        corrected = {group.study for group in groups if group.attenuation_corrected}
        in_folder = Counter(group.folder for group in groups)
        jobs = []
        # The fullest of a series' copies is the one to keep.
        copies = [
            group for group in sorted(groups, key=lambda group: -len(group.files)) if self._is_copy(group)
        ]
        for group in groups:
            shown = given / group.folder.relative_to(root)
            if group in copies:
                continue
            if by_study:
                jobs.append(self._job(shown, group.folder))
            elif group.attenuation_corrected or group.study not in corrected:
                if in_folder[group.folder] > 1:
                    shown = given / group.files[0].relative_to(root)
                jobs.append(self._series_job(shown, group))
            else:
                self.uncorrected.add(group.files[0])
        # Reading a folder above a series would find that series again.
        above = {folder for group in groups for folder in group.folder.parents}
        return jobs + [
            self._job(given / each.relative_to(root), each) for each in damaged if each not in above
        ]

    def _is_copy(self, group: Group) -> bool:
        alike = self.originals.setdefault((group.study, group.uid), [])
        if any(other.files == group.files for other in alike):
            return False
        if any(is_copy(group, other) for other in alike):
            self.copies.append(group.files[0])
            return True
        alike.append(group)
        return False

    def _slice_jobs(self, given: Path, path: Path) -> list[Job]:
        try:
            if path not in self.series_of and path.is_file() and is_dicom(path):
                for group in survey(path)[0]:
                    self.series_of |= dict.fromkeys(group.files, self._series_job(given, group))
        except OSError:
            return []
        return [replace(self.series_of[path], shown_path=str(given))] if path in self.series_of else []

    def _series_job(self, shown: Path, group: Group) -> Job:
        first = group.files[0]
        # One slice stands for the series beside it.
        is_flat = all(file.parent == first.parent for file in group.files)
        return Job(
            path=first if is_flat else group.folder,
            shown_path=str(shown),
            options=self.options if is_flat else changed(self.options, {"series": group.uid}),
            files=(*group.files, *group.damaged),
            voxels=group.voxels,
        )
