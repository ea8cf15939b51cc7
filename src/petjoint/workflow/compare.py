"""Runs of one subject over time."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.results.comparisons import keep_given_matches, read_matches, write_comparison
from petjoint.io.results.folders import check_folder, output_folder
from petjoint.io.results.stored import is_result_folder, read_run, run_of
from petjoint.kernels.threads import parallel_map, thread_pool
from petjoint.model.comparison import Course, Match, Point, TimePoint
from petjoint.model.errors import PetjointError
from petjoint.model.result import Result
from petjoint.model.tables import Row, summary_html, summary_text
from petjoint.response import tables
from petjoint.response.alignment import align
from petjoint.response.common_unit import in_common_unit
from petjoint.response.course import course_of
from petjoint.response.reference import ReferenceChoice
from petjoint.response.run_names import order_warnings, run_ids
from petjoint.response.summary import summary_lines
from petjoint.response.timeline import Timeline
from petjoint.workflow.provenance import provenance

log = logging.getLogger(__name__)

Position = Sequence[float] | np.ndarray
Run = Result | str | Path

MOST_RUNS = 50
_NOTEBOOK_COLUMNS = (
    *("lesion", "name", "status", "peak_baseline", "peak_followup", "peak_change_percent"),
    *("volume_ml_baseline", "volume_ml_followup", "volume_ml_change_percent"),
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Comparison(Course):
    """A `Course` with its tables, which can save itself."""

    matches_file: Path | None = None
    provenance: Mapping[str, Any]

    @property
    def table(self) -> tuple[Row, ...]:
        """changes.csv: a row for each lesion and follow-up, against the baseline."""
        return tables.change_rows(self)

    @property
    def course(self) -> tuple[Row, ...]:
        """course.csv: a row for each lesion and run."""
        return tables.course_rows(self)

    @property
    def total_course(self) -> tuple[Row, ...]:
        """totals.csv: a row for each run."""
        return tables.total_rows(self)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.warnings

    def __repr__(self) -> str:
        return summary_text("\n".join([f"Comparison: {self._ids}", *summary_lines(self)]), self.notes)

    def _repr_html_(self) -> str:
        columns = ("run",) * (len(self.runs) > 2) + _NOTEBOOK_COLUMNS
        return summary_html(
            " ".join([f"{self._ids}.", *summary_lines(self)]), self.table, self.notes, columns
        )

    @property
    def _ids(self) -> str:
        return " → ".join(run.id for run in self.runs)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write compare.html, comparison.json and the tables."""
        from petjoint.report.compare_page import compare_page

        folder, matches = Path(folder).expanduser(), self.matches_file
        check_output(folder, overwrite=overwrite, matches=matches)
        keep = None if matches or self.given_matches else keep_given_matches
        with (
            output_folder(
                folder, "comparison", overwrite=overwrite, beside=matches, check_earlier=keep
            ) as staging,
            thread_pool(),
        ):
            write_comparison(self, staging, self.provenance)
            (staging / "compare.html").write_text(compare_page(self), encoding="utf-8")


def check_output(folder: Path, *, overwrite: bool, matches: Path | None) -> None:
    if is_result_folder(folder):
        raise PetjointError(
            f"{folder} holds a run, which the comparison would replace. Choose another folder."
        )
    check_folder(folder, "comparison", overwrite=overwrite, beside=matches)


def compare(
    baseline: Run,
    followup: Run,
    *later: Run,
    liver_mm: Position | None = None,
    aorta_mm: Position | None = None,
    followup_reference_mm: Position | Sequence[Position] | None = None,
    matches: Sequence[Match] | str | Path = (),
    threads: int | None = None,
) -> Comparison:
    """Align runs of one subject, follow each lesion through them, and give the changes and PERCIST classes.

    Parameters
    ----------
    baseline, followup, *later
        Results of `run`, or their folders, in time order. Excluded lesions are left out.
    liver_mm, aorta_mm
        The centre of PERCIST's reference in the baseline, in RAS mm: in the right lobe of the liver or, if
        that is diseased, in the descending thoracic aorta. By default each run's own liver reference.
    followup_reference_mm
        Its centre in each follow-up. By default the alignment carries a given point over.
    matches
        Rows of a lesion's label in each run that overrule the matching, or a CSV file of them. None says
        that the lesion is not in that scan.
    threads
        By default, one for each CPU.

    Examples
    --------
    >>> result = petjoint.run("pet.nii.gz", 7)
    >>> comparison = petjoint.compare(result, result)
    >>> [(row.status, round(row.peak_change_percent)) for row in comparison.table]
    [('matched', 0), ('matched', 0)]
    >>> comparison.save("response")
    """
    arguments = dict(locals())
    sources = [
        Path(each).expanduser() if isinstance(each, str | Path) else each
        for each in (baseline, followup, *later)
    ]
    if len(sources) > MOST_RUNS:
        raise PetjointError(f"Cannot compare {len(sources)} runs. Give at most {MOST_RUNS}, of one subject.")
    reference = _reference(liver_mm, aorta_mm, followup_reference_mm, len(sources) - 1)
    given = _matches(matches, len(sources))
    folders = [each.resolve() if isinstance(each, Path) else Path() for each in sources]
    ids = run_ids(folders)
    with thread_pool(threads):
        log.info("Reading the runs")
        loaded = parallel_map(_load, sources)
        how = provenance(compare, arguments, None, runs=loaded)
        runs = in_common_unit([replace(run, id=id_) for run, id_ in zip(loaded, ids, strict=True)])
        log.info("Aligning")
        timeline = Timeline(runs, [align(runs[0].scan, run.scan) for run in runs[1:]])
        course = course_of(timeline, given, reference)
    return Comparison(
        **vars(replace(course, warnings=order_warnings(folders) + course.warnings)),
        provenance=how,
        matches_file=Path(matches).expanduser() if isinstance(matches, str | Path) else None,
    )


def _load(source: Run) -> TimePoint:
    if not isinstance(source, Result | str | Path):
        raise PetjointError(
            f"Cannot compare a {type(source).__name__}. Give results of run, or their folders, one by one."
        )
    return run_of(source) if isinstance(source, Result) else read_run(Path(source))


def _reference(
    liver_mm: Position | None,
    aorta_mm: Position | None,
    followups_mm: Position | Sequence[Position] | None,
    count: int,
) -> ReferenceChoice:
    if liver_mm is not None and aorta_mm is not None:
        raise PetjointError("PERCIST takes one reference. Give the liver or the aorta, not both.")
    first = _points(aorta_mm if liver_mm is None else liver_mm, 1)
    return ReferenceChoice("liver" if aorta_mm is None else "aorta", [*first, *_points(followups_mm, count)])


def _points(given_mm: Position | Sequence[Position] | None, count: int) -> Sequence[Point | None]:
    if given_mm is None:
        return [None] * count
    try:
        return [(x, y, z) for x, y, z in np.asarray_chkfinite(given_mm, float).reshape(count, 3).tolist()]
    except (TypeError, ValueError):
        each = f", for each of the {count} follow-ups" if count > 1 else ""
        raise PetjointError(
            f"The reference {given_mm!r} is no position{each}. Give x, y and z in RAS mm."
        ) from None


def _matches(matches: Sequence[Match] | str | Path, count: int) -> list[Match]:
    if isinstance(matches, str | Path):
        return read_matches(Path(matches).expanduser(), count)
    with suppress(TypeError):
        if all(len(match) == count for match in matches):
            return [tuple(None if label is None else index(label) for label in match) for match in matches]
    example = [(3,) * (count - 1) + (5,), (4,) * (count - 1) + (None,)]
    raise PetjointError(f"Give the matches as rows with a label for each run, such as {example}.")
