"""Bringing a cohort up to date after one scan has been reviewed in place."""

from dataclasses import replace
from pathlib import Path

from petjoint.cohort.commands import content_of
from petjoint.cohort.ledger import claimed, is_cohort, read_ledger
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.cohort.overview import cards, write_overview
from petjoint.cohort.record import read_record, written_files
from petjoint.cohort.reviews import review_choice
from petjoint.io.bids import write_derivatives
from petjoint.io.results.folders import refuse_changed
from petjoint.model.result import Result
from petjoint.report.cohort_page import doubtful_first

# Long enough for another review's refresh, but not for a batch.
_WAIT_S = 5


def refresh_cohort(folder: Path, result: Result) -> None:
    """Follow the scan's folder, into which `result` has just been written. Outside a cohort, do nothing."""
    folder = folder.resolve()
    output = folder.parent
    if not (is_cohort(output) and (record := read_record(folder))):
        return
    with claimed(output, _WAIT_S):
        derivatives = []
        if record.bids_source:
            refuse_changed(output, record.changed_derivatives(folder))
            derivatives = write_derivatives(result, folder, output, Path(record.bids_source))
        changes = {**review_choice(folder), **written_files(folder, derivatives)}
        replace(record, fingerprint="", content=content_of(result), **changes).write(folder)
        write_overview(_stored_batch(output))


def review_order(output: Path) -> list[str]:
    """The ids of the scans that are done, as the index lists them."""
    return [card["scan"] for card in doubtful_first(cards(_stored_batch(output))) if card["status"] == "done"]


def _stored_batch(output: Path) -> BatchResult:
    ledger, scans = read_ledger(output), []
    for listed in ledger.scans:
        scan = ScanOutcome(**listed)
        if scan.status == "done":
            record = read_record(output / scan.id)
            scan = replace(scan, **record.content) if record else replace(scan, status="waiting")
        scans.append(scan)
    return BatchResult(output, tuple(scans), tuple(ledger.notes))
