"""The batch's own folder: its lock, the tables over all scans and the index."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from petjoint.cohort.job import absolute
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.cohort.task import FORMAT_VERSION, MARKER
from petjoint.io.bids import check_derivatives_folder
from petjoint.io.results.folders import check_folder, output_file, write_text
from petjoint.io.results.records import write_record
from petjoint.io.results.run_folder import COLUMNS
from petjoint.io.results.staging import PARTIAL
from petjoint.io.results.stored import is_result_folder
from petjoint.io.tables import write_table
from petjoint.model.errors import PetjointError
from petjoint.report.cohort_page import cohort_pages

SCAN_COLUMNS = (
    *("scan", "input", "status", "count", "volume_ml", "tlg", "total_corrected", "dmax_mm", "unit"),
    *("fwhm_x_mm", "fwhm_y_mm", "fwhm_z_mm", "fwhm_origin", "reviewed", "warnings", "error"),
)
_WITHHELD = "The reason may name the input, so it is not stored. Run the batch again to see it."


def check_batch_folder(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    for path in inputs:
        if path.name.lower() in ("lesions.csv", "scans.csv") and absolute(path).parent == output:
            raise PetjointError(f"{path} would be replaced by the batch's own table. Rename the manifest.")
    if is_result_folder(output):
        raise PetjointError(f"{output} holds the result of one scan. Choose another folder for the batch.")
    check_derivatives_folder(output)
    check_folder(output, overwrite=overwrite or (output / MARKER).exists())


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Keep other batches out. The system frees the lock if this one is killed."""
    output.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output / f"{MARKER}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise PetjointError(
            f"Another batch is writing to {output}. Wait, or choose another folder."
        ) from None
    try:
        write_record(output / MARKER, FORMAT_VERSION, {})
        for depth in ("", "*/", "sub-*/pet/", "sub-*/ses-*/pet/"):
            for leftover in output.glob(f"{depth}{PARTIAL}-*"):
                if leftover.is_dir():
                    shutil.rmtree(leftover, ignore_errors=True)
                else:
                    leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def write_overview(batch: BatchResult) -> None:
    """Always from this batch's outcomes alone, never from whatever else lies in the folder."""
    with output_file(batch.folder / "lesions.csv") as staging:
        lesions = (
            {"scan": scan.id, "input": scan.input, **row} for scan in batch.scans for row in scan.lesions
        )
        write_table(staging, ("scan", "input", *COLUMNS), lesions)
    rows = [_row(scan) for scan in batch.scans]
    with output_file(batch.folder / "scans.csv") as staging:
        cells = ({**row, "warnings": " ".join(row["warnings"])} for row in rows)
        write_table(staging, SCAN_COLUMNS, cells)
    stale = {page for page in batch.folder.glob("index-*.html") if page.stem[len("index-") :].isdigit()}
    for name, page in cohort_pages(rows, batch.notes):
        stale.discard(batch.folder / name)
        write_text(batch.folder / name, page)
    for path in stale:
        path.unlink()


def _row(scan: ScanOutcome) -> dict[str, Any]:
    return {
        **scan.summary,
        "scan": scan.id,
        "input": scan.input,
        "status": scan.status,
        "warnings": scan.summary.get("warnings", "").splitlines(),
        "error": _WITHHELD if scan.error and not scan.input else scan.error,
        "flags": Counter(
            flag for row in scan.lesions for flag in row["flags"].split("; ") if flag
        ).most_common(),
        "thumbnail": scan.thumbnail,
    }
