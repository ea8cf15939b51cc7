"""Two runs of one patient."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from petjoint.io.results.comparisons import read_matches, write_comparison
from petjoint.io.results.folders import check_folder, output_folder
from petjoint.io.results.stored import is_result_folder, read_run, run_of
from petjoint.kernels.threads import parallel_map, thread_pool
from petjoint.model.comparison import Alignment, Findings, Pair, Point, ReferenceOrgan, TimePoint
from petjoint.model.errors import PetjointError
from petjoint.model.result import Result
from petjoint.model.units import Unit
from petjoint.model.wording import applicable
from petjoint.response.alignment import align
from petjoint.response.changes import lesion_changes, total_changes
from petjoint.response.percist import TITLES, assess

log = logging.getLogger(__name__)

Position = Sequence[float] | np.ndarray


class Comparison(Findings):
    """`Findings` that can save themselves."""

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write compare.html, changes.csv, matches.csv and comparison.json."""
        from petjoint.report.compare_page import compare_page

        check_output(Path(folder), overwrite=overwrite)
        with output_folder(Path(folder), "comparison", overwrite=overwrite) as staging, thread_pool():
            write_comparison(self, staging)
            (staging / "compare.html").write_text(compare_page(self), encoding="utf-8")


def check_output(folder: Path, *, overwrite: bool = False) -> None:
    if is_result_folder(folder):
        raise PetjointError(
            f"{folder} holds a run, which the comparison would replace. Choose another folder."
        )
    check_folder(folder, "comparison", overwrite=overwrite)


def compare(
    baseline: Result | str | Path,
    followup: Result | str | Path,
    *,
    liver_mm: Position | None = None,
    aorta_mm: Position | None = None,
    followup_reference_mm: Position | None = None,
    matches: Sequence[Pair] | str | Path = (),
    threads: int | None = None,
) -> Comparison:
    """Align two runs, match their lesions, and give each change and the PERCIST class.

    Parameters
    ----------
    baseline, followup
        Results of `run`, or their folders. Excluded lesions are left out.
    liver_mm, aorta_mm
        The centre of PERCIST's reference in the baseline, in RAS mm: in the right lobe of the liver or, if
        that is diseased, in the descending thoracic aorta. Without either there is no class.
    followup_reference_mm
        Its centre in the follow-up. By default the alignment carries it over.
    matches
        Pairs of a baseline and a follow-up label that overrule the matching, or a CSV file of them.
        A label paired with None is vanished or new.
    threads
        By default, one for each CPU.
    """
    if liver_mm is not None and aorta_mm is not None:
        raise PetjointError("PERCIST takes one reference. Give the liver or the aorta, not both.")
    given_mm = aorta_mm if liver_mm is None else liver_mm
    if given_mm is None and followup_reference_mm is not None:
        raise PetjointError(
            "The follow-up's reference needs the baseline's too. Give the liver or the aorta."
        )
    organ: ReferenceOrgan | None = None if given_mm is None else "aorta" if liver_mm is None else "liver"
    centres_mm = [_point(each) for each in (given_mm, followup_reference_mm) if each is not None]
    pairs = read_matches(Path(matches)) if isinstance(matches, str | Path) else _pairs(matches)

    with thread_pool(threads):
        log.info("Reading the runs")
        before, after = parallel_map(_load, (baseline, followup))
        if before.scan.unit != after.scan.unit:
            raise PetjointError(
                f"The baseline is in {before.scan.unit} and the follow-up in {after.scan.unit}. "
                "Run both with the same --units."
            )
        log.info("Aligning")
        runs, alignment = (before, after), align(before.scan, after.scan)
        lesions = lesion_changes(runs, alignment.matrix, pairs)
    if len(centres_mm) == 1:
        centres_mm.append(_point(apply_affine(alignment.matrix, centres_mm[0])))
    return Comparison(
        baseline=before,
        followup=after,
        alignment=alignment,
        lesions=lesions,
        totals=total_changes(runs),
        percist=assess(runs, lesions, alignment, organ, centres_mm),
        warnings=_warnings(runs, alignment),
    )


def _load(source: Result | str | Path) -> TimePoint:
    if not isinstance(source, Result | str | Path):
        raise PetjointError(
            f"Cannot compare a {type(source).__name__}. Give results of run, or their folders."
        )
    return run_of(source) if isinstance(source, Result) else read_run(Path(source))


def _point(position_mm: Position) -> Point:
    try:
        x, y, z = np.asarray_chkfinite(position_mm, float).reshape(3).tolist()
    except (TypeError, ValueError):
        raise PetjointError(
            f"The reference {position_mm!r} is no position. Give x, y and z in RAS mm."
        ) from None
    return x, y, z


def _pairs(matches: Sequence[Pair]) -> list[Pair]:
    try:
        return [(before, after) for before, after in matches]
    except (TypeError, ValueError):
        raise PetjointError("Give the matches as pairs of labels, such as [(3, 5), (4, None)].") from None


def _warnings(runs: tuple[TimePoint, TimePoint], alignment: Alignment) -> tuple[str, ...]:
    unreviewed = [title for title, run in zip(TITLES, runs, strict=True) if not run.reviewed]
    subject = "Both runs are" if len(unreviewed) == 2 else f"The {''.join(unreviewed)} run is"
    unit = runs[0].scan.unit
    warnings = {
        f"{subject} unreviewed, so normal uptake such as the brain or the bladder counts as lesions, which "
        "spoils the totals and PERCIST. Exclude it in report.html, and run again with --edits.": unreviewed,
        f"The scans align poorly (correlation {alignment.correlation:.2f}), so the matches and their changes "
        "may be wrong. Check each one.": not alignment.holds,
        f"The scans are in {unit}, not SUV, so changes in uptake include any change in dose or timing.": unit
        not in (Unit.SUV, Unit.SUL, Unit.UNKNOWN),
        "The scans state no unit, so changes in uptake may include a change in dose or timing. If they are "
        "in SUV, run both again with --stored-units suv.": unit == Unit.UNKNOWN,
    }
    return applicable(warnings)
