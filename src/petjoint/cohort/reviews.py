"""Reviews in a batch's folders, which cost a person's time and cannot be computed again."""

from dataclasses import replace
from pathlib import Path

from petjoint.cohort.job import Job
from petjoint.io.results.earlier import review_in
from petjoint.io.results.edits import read_edits
from petjoint.model.edits import Edit
from petjoint.model.errors import PetjointError

_EDITS = "edits.json"


def with_saved_edits(job: Job, folder: Path) -> Job:
    """A review that is saved beside the scan's report as edits.json applies, unless another is given."""
    if job.options.edits or not (folder / _EDITS).is_file():
        return job
    return replace(job, options=replace(job.options, edits=folder / _EDITS))


def check_review_stays(folder: Path, edits: Path | None) -> None:
    """Refuse to replace a reviewed result, unless `edits` has all that was done to it."""
    if (review := review_in(folder)) is None:
        return
    try:
        done = {Edit(each["action"], each["points_mm"], each["name"]) for each in review}
    except (KeyError, TypeError):
        # Running again is how a damaged result is mended.
        return
    if not (edits and done <= set(read_edits(edits).edits)):
        raise PetjointError(
            f"{folder} holds a review that the batch would lose. To keep it, save it from the report there "
            f"as {edits or folder / _EDITS}. To drop it, delete the folder."
        )
