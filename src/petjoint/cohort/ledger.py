"""The file that marks a folder as a batch's. It lists the scans, and the tables' checksums."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from petjoint.io.checksums import file_checksum
from petjoint.io.results import unlisted
from petjoint.io.results.folders import output_file
from petjoint.io.results.records import read_fields, write_record
from petjoint.io.user_tables import read_rows
from petjoint.model.errors import PetjointError

# Version 1 holds nothing but its version.
FORMAT_VERSION = 2
_NAME = ".petjoint-batch"


@dataclass(kw_only=True)
class Ledger:
    """`tables` has two checksums for each, so that a kill while one is replaced is not taken for an edit."""

    command: str = "run"
    scans: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: dict[str, list[str]] = field(default_factory=dict)

    def write(self, output: Path) -> None:
        with output_file(output / _NAME) as staging:
            write_record(staging, FORMAT_VERSION, asdict(self))

    def changed_tables(self, output: Path) -> list[str]:
        return [
            name
            for name in ("scans.csv", self.rows_table)
            if (output / name).is_file() and file_checksum(output / name) not in self.tables.get(name, ())
        ]

    @property
    def rows_table(self) -> str:
        return "lesions.csv" if self.command == "run" else "regions.csv"


def is_cohort(folder: Path) -> bool:
    return (folder / _NAME).exists()


def read_ledger(output: Path) -> Ledger:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        stored = read_fields(output / _NAME, FORMAT_VERSION)
        return Ledger(**stored) if stored else _from_tables(output)
    return Ledger()


def _from_tables(output: Path) -> Ledger:
    tables = {
        name: [file_checksum(output / name)]
        for name in ("scans.csv", "lesions.csv")
        if (output / name).exists() and not unlisted.is_changed(output / name, output / "index.html")
    }
    scans = [
        {
            "id": row.text("scan"),
            "input": row.text("input"),
            "status": row.text("status"),
            "stored_error": row.text("error"),
        }
        for row in read_rows(output / "scans.csv", ("scan", "status"))
    ]
    return Ledger(scans=scans, tables=tables)


@contextmanager
def claimed(output: Path, wait_s: float = 0) -> Iterator[None]:
    """Keep other batches out. The system frees the lock if this one is killed."""
    output.mkdir(parents=True, exist_ok=True)
    lock = FileLock(output / f"{_NAME}.lock", timeout=wait_s)
    try:
        lock.acquire()
    except Timeout:
        raise PetjointError(
            f"Another batch is writing to {output}. Wait, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()
