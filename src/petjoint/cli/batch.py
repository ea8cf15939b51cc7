import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from petjoint.cli.options import OutputFolder
from petjoint.cli.terminal import INTERRUPTED, print_notes, progress
from petjoint.cohort.outcome import ScanOutcome
from petjoint.model.batch_options import BatchOptions, BatchPvcSettings
from petjoint.model.errors import PetjointError
from petjoint.model.wording import listed

_MOST_NAMED = 5

Parameter(name="*", group=Group("With --command pvc", sort_key=3))(BatchPvcSettings)


def batch(
    *inputs: Annotated[
        Path,
        Parameter(
            name="INPUTS",
            help="Image files, DICOM folders or folders of them, a BIDS data set, or a CSV manifest with the "
            "column path and, if you like, id, covariate_NAME and any option, such as fwhm or outlines.",
        ),
    ],
    output: OutputFolder,
    processes: Annotated[
        int | None, Parameter(help="The most scans to run at once. By default, what CPUs and memory allow.")
    ] = None,
    scheduler: Annotated[
        str | None, Parameter(help="The address of a Dask scheduler to run on, as tcp://HOST:PORT.")
    ] = None,
    options: BatchOptions | None = None,
) -> None:
    from petjoint.cohort.batch import batch as run_batch

    try:
        with progress():
            result = run_batch(
                inputs, output, options, processes=processes, scheduler=scheduler, on_finish=_report
            )
    except KeyboardInterrupt:
        print("petjoint: Stopped. Run the same command to go on.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    print_notes(result.notes)
    scans, failed = result.scans, result.failed
    reused = sum(scan.reused for scan in scans)
    warned = sum(bool(scan.summary.get("warnings")) for scan in scans)
    remarks = [f"{reused} from before"] * bool(reused) + [f"{warned} with warnings"] * bool(warned)
    remark = f" ({', '.join(remarks)})" if remarks else ""
    print(f"Scans done: {len(scans) - len(failed)} of {len(scans)}{remark}. See {output / 'index.html'}.")
    if failed:
        names = listed([scan.input or scan.id for scan in failed], _MOST_NAMED)
        raise PetjointError(f"{len(failed)} failed: {names}. Mend the cause and run again.")


def _report(scan: ScanOutcome) -> None:
    if scan.error:
        print(f"Failed: {scan.input or scan.id}: {scan.error}", file=sys.stderr)
    elif not sys.stderr.isatty():
        # A log has no spinner to show that the batch is alive.
        print(f"Done: {scan.input or scan.id}", file=sys.stderr)
