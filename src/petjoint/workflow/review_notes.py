"""How a replayed review differs from what the reviewer saw."""

from collections.abc import Sequence

from petjoint.measures.lesion_table import Finding
from petjoint.model.edits import RESHAPING, STRUCK_OUT, Edits, ReplayedEdit
from petjoint.model.wording import applicable

UNSEEN = "not seen in review"
_MOST_FAILURES_NAMED = 6


def review_notes(
    review: Edits, edits: Sequence[ReplayedEdit], findings: Sequence[Finding], kept_rows: Sequence[int]
) -> tuple[str, ...]:
    """`kept_rows` has the label at each of the review's kept points, and 0 where there is none."""
    # Where the kept lesions are listed, nothing can count or go unseen, so an idle tick does no harm.
    harmless = () if review.kept_mm is None else ("exclude", "count")
    failed = [each for each in edits if not each.applied and each.edit.action not in harmless]
    notes = tuple(
        f"The edit '{each.edit}' was not applied: {cause_of_failure(each)}. Make it again in this report or "
        "do without it, and save the review."
        for each in failed
    )
    if len(notes) > _MOST_FAILURES_NAMED:
        notes = (
            f"{len(notes)} of the {len(edits)} edits were not applied. Check that they are this scan's.",
        )
    # A failed edit is reported once, and not again for the lesion that it should have made.
    unmade_mm = {
        point
        for each in edits
        if not each.applied and each.edit.action in RESHAPING
        for point in each.edit.points_mm
    }
    kept = [row for row, point in zip(kept_rows, review.kept_mm or (), strict=True) if point not in unmade_mm]
    return notes + (_surprises(findings, kept) if review.confirmed else ())


def cause_of_failure(replayed: ReplayedEdit) -> str:
    if replayed.edit.action == "add":
        return "nothing stands out there on its own"
    causes = {"split": "its points are too close together", "cut": "its stroke misses the lesion"}
    return (all(replayed.labels) and causes.get(replayed.edit.action)) or "it finds no lesion"


def _surprises(findings: Sequence[Finding], kept: list[int]) -> tuple[str, ...]:
    unseen = [each.label for each in findings if UNSEEN in each.estimate.flags]
    disputed = [each.label for each in findings if each.reason == STRUCK_OUT and each.label in kept]
    return applicable(
        {
            f"The review did not cover lesion {', '.join(map(str, unseen))}. Look at this report and save "
            "the review again.": unseen,
            f"{kept.count(0)} of the lesions kept in the review were not found this time. Check that the "
            "edits are this scan's, and add what is missing.": 0 in kept,
            f"Lesion {', '.join(map(str, disputed))} is excluded, but now also holds uptake that the review "
            "kept. Split it or count it in this report, and save the review again.": disputed,
        }
    )
