"""Keeping file names and headers out of what is stored of a scan that has an id of its own."""

import re
from contextlib import suppress
from pathlib import Path

from petjoint.cohort.job import Job
from petjoint.cohort.options import changed, named_paths
from petjoint.io.images.scan_files import files_of
from petjoint.io.regions.names import stem_of
from petjoint.model.batch_options import BatchOptions
from petjoint.workflow.regions import PrivatePath

_HIDDEN = "…"
# What messages quote from headers, and the dates and UIDs that they give.
_FROM_HEADERS = re.compile(
    r"""(?<!\w)'.*?'(?!\w)|".*?"|\b\d{4}-\d\d-\d\d|\b(19|20)\d{6}\b|\b\d+(\.\d+){3,}|(?<=Choose among ).*"""
)
# A file's stem may be a word that the message needs.
_HARMLESS = re.compile(r"(?i).{,2}|pet|scan|image|mask|edits|phantom|regions?|lesions?|organs?|outlines?")

# Masks with such names, as GTV_2 or kidney_left, are named after nobody.
_PLAIN_MASK = (
    "([gcpim]tv[pn]?|roi|voi|mask|region|lesion|tumou?r|primary|node|met(astasis)?|left|right|brain|cerebellum"
    r"|lung|heart|aorta|blood|liver|spleen|kidney|bladder|muscle|reference|background|[\W_]|\d\d?(?!\d))+"
)


def private_options(job: Job) -> BatchOptions:
    """Under a given id, a folder of masks keeps only the names that are plain or that an option mentions."""
    options = job.options
    if job.shown_path:
        return options
    typed = re.split("[,;=]", ",".join([str(options.reference), options.pvc.grey or "", *options.merge]))
    shown = re.compile("|".join([_PLAIN_MASK, *(re.escape(name.strip()) for name in typed)]), re.IGNORECASE)

    def private(text: str) -> PrivatePath:
        path = PrivatePath(text)
        path.shown = shown
        return path

    single = {name: private(text) for name in ("outlines", "regions") if (text := getattr(options, name))}
    return changed(options, {**single, "within": tuple(map(private, options.within))})


def without_paths(text: str, job: Job, output: Path) -> str:
    """The inputs' paths give way to their roles, and the names of their files are hidden."""
    inputs = [("scan", job.path), *named_paths(job.options)]
    roles = {str(output / job.id): job.id, str(output): "[output]"}
    for role, path in inputs:
        roles.setdefault(str(path), f"[{role}]")
    for role, path in inputs:
        files: list[Path] = [path]
        with suppress(OSError):
            files += files_of(path)
        for file in files:
            inner = [file.relative_to(path).as_posix()] if path in file.parents else []
            for name in (str(file), *inner, file.name, stem_of(file)):
                if name != job.id and not _HARMLESS.fullmatch(name):
                    roles.setdefault(name, f"[{role}]" if file == path else _HIDDEN)
        for folder in path.parents[:-1]:
            roles.setdefault(str(folder), _HIDDEN)
    found = sorted((name for name in roles if name in text), key=len, reverse=True)
    if not found:
        return text
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, found))})(?!\w)([/\\]\S*\w)?"
    return re.sub(pattern, lambda match: roles[match[1]], text)


def without_details(error: str, job: Job, output: Path) -> str:
    return _FROM_HEADERS.sub(_HIDDEN, without_paths(error, job, output))
