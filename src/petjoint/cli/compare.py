from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petjoint.cli.options import OutputFolder, Overwrite, Threads
from petjoint.cli.terminal import print_notes, progress
from petjoint.io.triples import read_triple

Position = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def compare(
    baseline: Annotated[Path, Parameter(name="BASELINE_DIR", help="The first run's folder.")],
    followups: Annotated[
        list[Path], Parameter(name="FOLLOWUP_DIR", help="The folder of each later run, in time order.")
    ],
    /,
    *,
    output: OutputFolder,
    liver: Position = None,
    aorta: Position = None,
    followup_reference: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    matches: Path | None = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """
    Parameters
    ----------
    liver
        For PERCIST, X,Y,Z in the liver's right lobe, in the baseline's RAS mm. By default each run's own.
    aorta
        If the liver is diseased, a point in the descending thoracic aorta.
    followup_reference
        The same point in the follow-up, once for each. By default the alignment carries a given point over.
    matches
        A CSV file with each lesion's label in each run, such as a corrected matches.csv.
    """
    from petjoint.response.summary import summary_lines
    from petjoint.workflow import compare as workflow

    liver_mm, aorta_mm = (text if text is None else _position(text) for text in (liver, aorta))
    followup_mm = [_position(text) for text in followup_reference] if followup_reference else None
    workflow.check_output(output, overwrite=overwrite, matches=matches)
    with progress():
        comparison = workflow.compare(
            baseline,
            *followups,
            liver_mm=liver_mm,
            aorta_mm=aorta_mm,
            followup_reference_mm=followup_mm,
            matches=matches or (),
            threads=threads,
        )
        comparison.save(output, overwrite=overwrite)
    print_notes(comparison.warnings)
    print(*summary_lines(comparison, with_checks=True), sep="\n")
    print(f"Open {output / 'compare.html'} to check the matches.")


def _position(text: str) -> list[float]:
    return read_triple(text, "position", "62,5,-45")
