from pathlib import Path

from petjoint.cli.options import FwhmText, OutputFile, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress
from petjoint.model.segment_methods import SegmentMethod


def segment(
    scan: Scan,
    /,
    *,
    output: OutputFile,
    method: SegmentMethod = "joint",
    regions: Path | None = None,
    fwhm: FwhmText = None,
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    method
        joint gives the lesions of run. Thresholds outline each lesion at SUV 2.5 or 4 (suv2.5, suv4), 41% of
        its maximum (41max), half its peak above the background (a50p), or where two or three of those agree
        (mv2, mv3). ap (affinity propagation) and kmeans give the uptake classes.
    regions
        Your own lesions, or loose boxes around them, for a threshold to stay within.
    """
    import petjoint
    from petjoint.workflow.write import check_output

    check_output(output, inputs=[scan, regions])
    with progress():
        labels = petjoint.segment(
            read_scan(scan, reading), method, fwhm_mm=fwhm, regions=regions, threads=threads
        )
        petjoint.write(labels, output)
    print_notes(labels.notes)
    print(f"Wrote {output}.")
