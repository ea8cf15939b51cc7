from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petjoint.cli.options import OutputFolder, Overwrite, Threads
from petjoint.cli.terminal import print_notes, progress
from petjoint.io.triples import read_triple

Position = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


def compare(
    baseline: Annotated[Path, Parameter(name="BASELINE_DIR", help="The earlier run's folder.")],
    followup: Annotated[Path, Parameter(name="FOLLOWUP_DIR", help="The later run's folder.")],
    /,
    *,
    output: OutputFolder,
    liver: Position = None,
    aorta: Position = None,
    followup_reference: Position = None,
    matches: Path | None = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """
    Parameters
    ----------
    liver
        For PERCIST, a point in the liver's right lobe: X,Y,Z in the baseline's RAS mm. The page offers it.
    aorta
        If the liver is diseased, a point in the descending thoracic aorta.
    followup_reference
        The same point in the follow-up. By default the alignment carries it over.
    matches
        A CSV file with the columns baseline and followup, such as a corrected matches.csv.
    """
    from collections import Counter

    from petjoint.workflow import compare as workflow

    liver_mm, aorta_mm, followup_mm = (
        None if text is None else read_triple(text, "position", "62,5,-45")
        for text in (liver, aorta, followup_reference)
    )
    workflow.check_output(output, overwrite=overwrite)
    with progress():
        comparison = workflow.compare(
            baseline,
            followup,
            liver_mm=liver_mm,
            aorta_mm=aorta_mm,
            followup_reference_mm=followup_mm,
            matches=matches or (),
            threads=threads,
        )
        comparison.save(output, overwrite=overwrite)
    print_notes(comparison.warnings)
    counts, percist = Counter(lesion.status for lesion in comparison.lesions), comparison.percist
    print(f"Lesions: {', '.join(f'{count} {status}' for status, count in counts.most_common()) or 'none'}.")
    if percist.response:
        print(
            f"PERCIST: {percist.response}{' (provisional)' if percist.provisional else ''}. {percist.reason}"
        )
        for check in percist.checks:
            if check.passed is False:
                print(f'  The check "{check.name}" failed: {check.detail}.')
    else:
        print(f"No response class. {percist.reason}")
    print(f"Open {output / 'compare.html'} to check the matches.")
