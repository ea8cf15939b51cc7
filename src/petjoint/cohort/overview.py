"""The batch's own folder: the tables over all scans, and the index."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

from petjoint.cohort.job import absolute
from petjoint.cohort.ledger import Ledger, is_cohort, read_ledger
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.io.bids import check_derivatives_folder
from petjoint.io.checksums import file_checksum
from petjoint.io.results.folders import check_folder, output_file, refuse_changed, write_text
from petjoint.io.results.run_folder import COLUMNS
from petjoint.io.results.staging import clear_abandoned
from petjoint.io.results.stored import is_result_folder
from petjoint.io.tables import write_table
from petjoint.model.batch_options import BatchOptions
from petjoint.model.errors import PetjointError
from petjoint.report.cohort_page import cohort_pages

_LISTED = ("id", "input", "status", "stored_error", "covariates")


def check_batch_folder(output: Path, inputs: Sequence[Path], options: BatchOptions) -> None:
    tables = "scans.csv", Ledger(command=options.command).rows_table
    for path in inputs:
        if path.name.lower() in tables and absolute(path).parent == output:
            raise PetjointError(f"{path} would be replaced by the batch's own table. Rename the manifest.")
    if is_result_folder(output):
        raise PetjointError(f"{output} holds the result of one scan. Choose another folder for the batch.")
    check_derivatives_folder(output)
    check_folder(output, overwrite=options.overwrite or is_cohort(output))
    if is_cohort(output):
        ledger = read_ledger(output)
        if ledger.command != options.command:
            raise PetjointError(f"{output} holds a batch of {ledger.command}. Choose another folder.")
        if not options.overwrite:
            refuse_changed(output, ledger.changed_tables(output))


def clear_leftovers(output: Path) -> None:
    for folder in (output, *output.glob("*/"), *output.glob("sub-*/pet/"), *output.glob("sub-*/ses-*/pet/")):
        clear_abandoned(folder)


def write_overview(batch: BatchResult, command: str = "run") -> None:
    """Always from this batch's outcomes alone, never from whatever else lies in the folder."""
    folder, scans = batch.folder, batch.scans
    ledger = read_ledger(folder)
    ledger.command, ledger.notes = command, list(batch.notes)
    ledger.scans = [{name: getattr(scan, name) for name in _LISTED} for scan in scans]
    # A table may be edited while a batch or a review goes on.
    notes = [*batch.notes, *(_set_aside(folder / name) for name in ledger.changed_tables(folder))]

    def write(name: str, columns: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> None:
        with output_file(folder / name) as staging:
            write_table(staging, list(dict.fromkeys(columns)), rows)
            before = [file_checksum(folder / name)] if (folder / name).exists() else []
            ledger.tables[name] = [*before, file_checksum(staging)]
            ledger.write(folder)

    own = (
        COLUMNS if command == "run" else (name for scan in scans for row in scan.lesions[:1] for name in row)
    )
    rows = ({"scan": scan.id, "input": scan.input, **row} for scan in scans for row in scan.lesions)
    write(ledger.rows_table, ("scan", "input", *own), rows)
    write("scans.csv", batch.table[0], map(_cells, scans, batch.table))
    stale = {page for page in folder.glob("index-*.html") if page.stem[len("index-") :].isdigit()}
    for name, page in cohort_pages(cards(batch), notes, ledger.rows_table):
        stale.discard(folder / name)
        write_text(folder / name, page)
    for path in stale:
        path.unlink()


def cards(batch: BatchResult) -> list[dict[str, Any]]:
    """What the index shows of each scan."""
    return [
        {
            **row,
            "warnings": scan.summary.get("warnings", "").splitlines(),
            "flags": Counter(
                flag for lesion in scan.lesions for flag in lesion.get("flags", "").split("; ") if flag
            ).most_common(),
            "thumbnail": scan.thumbnail,
        }
        for scan, row in zip(batch.scans, batch.table, strict=True)
    ]


def _cells(scan: ScanOutcome, row: Mapping[str, Any]) -> dict[str, Any]:
    """A negative covariate is a number, and needs no guard against being taken for a formula."""
    negative = {name: text for name, text in scan.covariates.items() if re.fullmatch(r"-\d+(\.\d+)?", text)}
    return {**row, **{name: Decimal(text) for name, text in negative.items()}}


def _set_aside(table: Path) -> str:
    names = (table.with_stem(f"{table.stem}-edited-{number}") for number in count(1))
    kept = table.rename(next(path for path in names if not path.exists()))
    return f"{table.name} had been changed by hand, and is kept as {kept.name}."
