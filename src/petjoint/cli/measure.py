from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from petjoint.cli.options import Calibration, ForceCalibration, Harmonise, Merge, Reference, Scan, Threads
from petjoint.cli.reading import Reading, read_scan
from petjoint.cli.terminal import print_notes, progress


def measure(
    scan: Scan,
    /,
    *,
    regions: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help="The CSV file to write.")],
    reference: Reference = None,
    merge: Merge = (),
    harmonise: Harmonise = None,
    fwhm: Calibration = None,
    force_calibration: ForceCalibration = False,
    threads: Threads = None,
    reading: Reading = None,
) -> None:
    """
    Parameters
    ----------
    regions
        A label map, a probability map, an RTSTRUCT, a SEG, or a folder of them. Any grid will do.
        FILE:NAME,NAME picks some of its regions.
    """
    from petjoint.model.wording import counted
    from petjoint.workflow import measure as workflow

    workflow.check_table_name(output)
    with progress():
        image = read_scan(scan, reading)
        measured = workflow.measure(
            image,
            regions,
            reference=reference,
            merge=merge,
            fwhm_mm=fwhm,
            harmonise=harmonise,
            force_calibration=force_calibration,
            threads=threads,
        )
        measured.save(output)
    print_notes(measured.notes)
    print(f"Wrote {counted(len(measured.table), 'row')} to {output}. Unit: {image.unit}.")
    if totals := measured.totals:
        dmax = "" if totals.dmax_mm is None else f", Dmax {totals.dmax_mm:.1f} mm"
        print(f"All regions together: {totals.volume_ml:.6g} mL, TLG {totals.tlg:.6g}{dmax}.")
