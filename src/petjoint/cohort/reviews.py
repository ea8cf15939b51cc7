"""Reviews in a batch's folders, which cost a person's time and cannot be computed again."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from petjoint.cohort.job import Job, digest
from petjoint.cohort.record import read_record
from petjoint.io.checksums import file_checksum
from petjoint.io.results.earlier import review_in
from petjoint.io.results.edits import edit_of, read_edits, reviews_in, saved_review
from petjoint.model.errors import PetjointError
from petjoint.model.wording import applicable, counted


def with_saved_edits(job: Job, folder: Path) -> Job:
    """The newest review that is saved beside the scan's report applies, unless another is given."""
    if job.options.edits or job.options.command != "run" or not (name := review_choice(folder)["review"]):
        return job
    return replace(job, options=replace(job.options, edits=folder / name))


def review_choice(folder: Path) -> dict[str, str]:
    """For the scan's record. A choice stands while the reviews do, since copying changes their times."""
    if not (newest := saved_review(folder)):
        return {"reviews": "", "review": ""}
    reviews = digest([(path.name, file_checksum(path)) for path in reviews_in(folder)])
    record = read_record(folder)
    return {
        "reviews": reviews,
        "review": record.review if record and record.reviews == reviews else newest.name,
    }


def check_review_stays(folder: Path, edits: Path | None) -> None:
    """Refuse to replace a reviewed result, unless `edits` has all that was done to it."""
    if (review := review_in(folder)) is None:
        return
    try:
        done = {edit_of(each, "run.json") for each in review}
    except (PetjointError, TypeError):
        # Running again is how a damaged result is mended.
        return
    if not (edits and done <= set(read_edits(edits).edits)):
        raise PetjointError(
            f"{folder} holds a review that the batch would lose. To keep it, save it from the report there "
            f"as {edits or folder / 'edits.json'}. To drop it, delete the folder."
        )


def unused_review_notes(output: Path, ids: Collection[str]) -> tuple[str, ...]:
    orphans = sum(bool(reviews_in(folder)) for folder in output.glob("*/") if folder.name not in ids)
    loose = len(reviews_in(output))
    notes = {
        f"{counted(loose, 'review')} beside index.html. Move each into its scan's folder.": loose,
        f"the reviews in {counted(orphans, 'folder')} whose name is no id of this batch.": orphans,
    }
    return tuple(f"Not applied: {note}" for note in applicable(notes))
