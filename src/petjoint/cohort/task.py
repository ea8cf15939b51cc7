"""The work on one scan, wherever it runs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from petjoint.cohort.commands import content_of, measure_regions, run_scan
from petjoint.cohort.job import Job, petjoint_version
from petjoint.cohort.ledger import is_cohort
from petjoint.cohort.outcome import ScanOutcome
from petjoint.cohort.privacy import without_details, without_paths
from petjoint.cohort.record import ScanRecord, read_record, written_files
from petjoint.cohort.reviews import check_review_stays, review_choice
from petjoint.io.bids import write_derivatives
from petjoint.io.results.folders import refuse_changed
from petjoint.model.errors import PetjointError
from petjoint.model.wording import system_failure

_CHANGED_BY_HAND = "Its files were changed by hand. The cohort's tables have the figures from before that."


@dataclass(frozen=True)
class Task:
    """`fingerprint` is from before the scan is read, so that a change during the run is not missed."""

    job: Job
    output: Path
    fingerprint: str
    version: str = field(default_factory=petjoint_version)

    @property
    def folder(self) -> Path:
        return self.output / self.job.id

    def earlier_outcome(self) -> ScanOutcome | None:
        """Only if it was made from the same input and settings, and all its files are still there."""
        record = read_record(self.folder)
        if not record or record.fingerprint != self.fingerprint:
            return None
        scan = outcome(self.job, status="done", reused=True, **record.content)
        if record.is_intact(self.folder):
            return scan
        if self.job.options.overwrite or not record.is_whole(self.folder):
            return None
        warnings = f"{scan.summary['warnings']}\n{_CHANGED_BY_HAND}".strip()
        return replace(scan, summary=scan.summary | {"warnings": warnings})

    def run(self, threads: int) -> ScanOutcome:
        try:
            # A worker may have died between finishing the scan and saying so.
            if done := self.earlier_outcome():
                return replace(done, reused=False)
            return outcome(self.job, status="done", **self._run(threads))
        except Exception as error:
            return self.failure(error)

    def failure(self, error: BaseException) -> ScanOutcome:
        known = str(error) if isinstance(error, PetjointError) else system_failure(error)
        # What an unforeseen error quotes cannot be told, so only its kind is stored under an id.
        kind, advice = type(error).__name__, "Try the command on this scan alone for the details."
        reason = _storable(known or f"{kind}: {error}. {advice}")
        stored = (
            reason
            if self.job.shown_path
            else without_details(known or f"{kind}. {advice}", self.job, self.output)
        )
        return outcome(self.job, status="failed", error=reason, stored_error=_storable(stored))

    def _run(self, threads: int) -> dict[str, Any]:
        if not is_cohort(self.output):
            raise PetjointError(f"The worker cannot see {self.output}. Use a file system that all share.")
        if petjoint_version() != self.version:
            raise PetjointError(
                f"The worker has petjoint {petjoint_version()}. Install {self.version} there."
            )
        job, folder, earlier = self.job, self.folder, read_record(self.folder)
        if not job.options.overwrite:
            self._check_work_stays(earlier)
        choice, source, derivatives = review_choice(folder), "", []
        if job.options.command == "run":
            result = run_scan(job, folder, threads, is_own=bool(earlier))
            content = content_of(result)
            if job.bids_root:
                source = job.path.relative_to(job.bids_root).as_posix()
                derivatives = write_derivatives(result, folder, self.output, Path(source))
        else:
            content = measure_regions(job, folder, threads, is_own=bool(earlier))
        if not job.shown_path:
            content["summary"]["warnings"] = without_paths(content["summary"]["warnings"], job, self.output)
        ScanRecord(
            fingerprint=self.fingerprint,
            content=content,
            bids_source=source,
            place=job.place(self.output),
            scan_bytes=job.scan_bytes,
            review=choice["review"],
            reviews=choice["reviews"],
            **written_files(folder, derivatives),
        ).write(folder)
        return content

    def _check_work_stays(self, earlier: ScanRecord | None) -> None:
        edits = self.job.options.edits
        # The batch's own review may give way to any edits, and one made in place to those saved there.
        may_give_way = earlier and edits and (earlier.fingerprint or edits.parent == self.folder)
        if not (earlier and may_give_way and earlier.is_whole(self.folder)):
            check_review_stays(self.folder, edits)
        if earlier:
            refuse_changed(self.output, earlier.changed_derivatives(self.folder))


def outcome(job: Job, **fields: Any) -> ScanOutcome:
    return ScanOutcome(id=job.id, input=_storable(job.shown_path), covariates=dict(job.covariates), **fields)


def _storable(text: str) -> str:
    """Old archives have file names that are not UTF-8, and one of those must not stop the tables."""
    return text.encode(errors="replace").decode()
