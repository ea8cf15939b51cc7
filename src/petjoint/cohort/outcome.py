"""What has become of the scans of a batch."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from petjoint.model.tables import Row, summary_html, summary_text

_SHOWN = ("scan", "status", "count", "volume_ml", "tlg", "max", "peak", "unit", "reviewed")


@dataclass(frozen=True, kw_only=True)
class ScanOutcome:
    """One scan of a batch.

    Attributes
    ----------
    id
        The name of its folder.
    input
        Its path as it was given, or empty if a manifest gave an id.
    error, stored_error
        Why it failed. Under a manifest's id the second names no file and quotes no header.
    reused
        Whether an earlier batch had done it already.
    covariates
        From the manifest.
    summary
        Its figures, facts and warnings, as in scans.csv.
    lesions
        Its rows of lesions.csv, or of regions.csv.
    thumbnail
        A PNG as a data URI.
    """

    id: str
    input: str
    status: Literal["done", "failed", "waiting"]
    error: str = ""
    stored_error: str = field(default="", repr=False)
    reused: bool = False
    covariates: dict[str, str] = field(default_factory=dict, repr=False)
    summary: dict[str, Any] = field(default_factory=dict, repr=False)
    lesions: list[dict[str, Any]] = field(default_factory=list, repr=False)
    thumbnail: str = field(default="", repr=False)


@dataclass(frozen=True, repr=False)
class BatchResult:
    """The scans in the order given, and notes on the batch as a whole."""

    folder: Path
    scans: tuple[ScanOutcome, ...]
    notes: tuple[str, ...]

    @property
    def failed(self) -> tuple[ScanOutcome, ...]:
        return tuple(scan for scan in self.scans if scan.status == "failed")

    @cached_property
    def table(self) -> tuple[Row, ...]:
        """The rows of scans.csv."""
        from petjoint.cohort.summary import scan_rows

        return scan_rows(self.scans)

    def __repr__(self) -> str:
        return summary_text(f"BatchResult: {self._headline}", self.notes)

    def _repr_html_(self) -> str:
        return summary_html(self._headline, self.table, self.notes, _SHOWN)

    @property
    def _headline(self) -> str:
        counts = Counter(scan.status for scan in self.scans)
        return f"{', '.join(f'{count} {status}' for status, count in counts.items())}, in {self.folder}"
