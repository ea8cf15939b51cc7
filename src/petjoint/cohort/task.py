"""The work on one scan, wherever it runs, and the record by which a rerun knows it to be done."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from petjoint.cohort.job import Job, petjoint_version
from petjoint.cohort.outcome import ScanOutcome
from petjoint.cohort.reviews import check_review_stays
from petjoint.io.bids import write_derivatives
from petjoint.io.results.folders import output_file
from petjoint.io.results.listing import written_before
from petjoint.io.results.records import write_record
from petjoint.model.errors import PetjointError
from petjoint.model.wording import system_failure
from petjoint.report.cohort_page import thumbnail
from petjoint.workflow.run_file import run_file

FORMAT_VERSION = 1
# Marks the output folder as a batch's.
MARKER = ".petjoint-batch"
_RECORD = ".petjoint-scan.json"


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
        record = self._own_record()
        if not record or record["fingerprint"] != self.fingerprint:
            return None
        return replace(self._done(record["content"]), reused=True)

    def _own_record(self) -> dict[str, Any] | None:
        """Only if the folder still holds the result that a batch left there, whole."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.folder / _RECORD).read_bytes())
            if (record["format_version"], record["state"]) == (FORMAT_VERSION, self._state(record["files"])):
                return record
        return None

    def run(self, threads: int) -> ScanOutcome:
        try:
            return self._done(self._run(threads))
        except Exception as error:
            return failure(self.job, error)

    def _run(self, threads: int) -> dict[str, Any]:
        if not (self.output / MARKER).exists():
            raise PetjointError(f"The worker cannot see {self.output}. Use a file system that all share.")
        if petjoint_version() != self.version:
            raise PetjointError(
                f"The worker has petjoint {petjoint_version()}. Install {self.version} there."
            )
        job, record = self.job, self.folder / _RECORD
        # The batch's own review may give way to newer edits, whatever they are.
        if not job.options.overwrite and not (job.options.edits and self._own_record()):
            check_review_stays(self.folder, job.options.edits)
        options = replace(job.options, threads=threads)
        result = run_file(job.path, self.folder, options, among=job.files, is_own=record.exists())
        written = [self.folder / name for name in sorted(written_before(self.folder))]
        if job.bids_root:
            written += write_derivatives(
                result, self.folder, self.output, job.path.relative_to(job.bids_root)
            )
        summary = {
            **result.totals,
            "unit": result.scan.unit,
            **dict(zip(("fwhm_x_mm", "fwhm_y_mm", "fwhm_z_mm"), result.psf.fwhm_mm, strict=True)),
            "fwhm_origin": result.psf.origin,
            "reviewed": result.reviewed,
            "warnings": "\n".join(result.warnings),
        }
        lesions = [{**asdict(row), "flags": "; ".join(row.flags)} for row in result.table]
        # A dynamic scan is shown as the sum of its frames.
        picture = thumbnail(result.of_sum or result)
        content = {"summary": summary, "lesions": lesions, "thumbnail": picture}
        files = [path.relative_to(self.output).as_posix() for path in written]
        done = {"fingerprint": self.fingerprint, "files": files, "state": self._state(files)}
        with output_file(record) as staging:
            write_record(staging, FORMAT_VERSION, {**done, "content": content})
        return content

    def _state(self, files: list[str]) -> str:
        """Outlasts copying the folder, but not a missing file or another run's result in it."""
        sizes = str([(self.output / name).stat().st_size for name in files]).encode()
        texts = [(self.folder / name).read_bytes() for name in ("run.json", "lesions.csv")]
        return hashlib.sha256(b"".join([sizes, *texts])).hexdigest()

    def _done(self, content: dict[str, Any]) -> ScanOutcome:
        return ScanOutcome(id=self.job.id, input=_storable(self.job.shown_path), status="done", **content)


def failure(job: Job, error: BaseException) -> ScanOutcome:
    if isinstance(error, PetjointError):
        reason = str(error)
    else:
        reason = (
            system_failure(error)
            or f"{type(error).__name__}: {error}. Try `petjoint run` on this scan for the details."
        )
    return ScanOutcome(id=job.id, input=_storable(job.shown_path), status="failed", error=_storable(reason))


def waiting(job: Job) -> ScanOutcome:
    return ScanOutcome(id=job.id, input=_storable(job.shown_path), status="waiting")


def _storable(text: str) -> str:
    """Old archives have file names that are not UTF-8, and one of those must not stop the tables."""
    return text.encode(errors="replace").decode()
