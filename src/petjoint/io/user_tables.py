"""Small tables that users type, or open in a spreadsheet and save again."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from petjoint.model.errors import PetjointError

MAX_TABLE_BYTES = 50_000_000
_SEPARATORS = "\t,;| "
_LINES_ABOVE_HEADER = 50
# A spreadsheet's errors, such as #N/A, and colours are no comments.
_COMMENT = r"#(?![A-Z]{1,9}[/!?]|[0-9a-fA-F]{6}$)"


@dataclass(frozen=True)
class TextRow:
    """`cells` are by lower-case column name, and `where` names the line for messages."""

    cells: dict[str, str]
    where: str

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def whole(self, column: str) -> int | None:
        if not self.text(column):
            return None
        value = self.number(column)
        # 1.000 may be one or a thousand.
        if value is None or value < 0 or value % 1 or self.text(column).endswith((".000", ",000")):
            raise self.refusal(column, "a whole number")
        return int(value)

    def number(self, column: str) -> float | None:
        if not self.text(column):
            return None
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", self.text(column)):
            raise self.refusal(column, "a number")
        return float(self.text(column).replace(",", "."))

    def truth(self, column: str) -> bool:
        if (text := self.text(column).lower()) not in ("", "false", "no", "0", "true", "yes", "1"):
            raise self.refusal(column, "yes or no")
        return text in ("true", "yes", "1")

    def refusal(self, column: str, wanted: str) -> PetjointError:
        return PetjointError(f"{self.where} has {self.text(column)[:40]!r} as its {column}. Give {wanted}.")


def read_rows(path: Path, columns: Sequence[str]) -> list[TextRow]:
    """The rows under the first line that names all these columns, whatever separates them."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise PetjointError(f"{path} is over {MAX_TABLE_BYTES // 10**6} MB. Check that it is the right file.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        for start, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
            for separator in _SEPARATORS:
                header = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
                if set(columns) <= set(header):
                    return _rows_under(header, lines, start + 1, separator, path)
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise PetjointError(f"Line {number} of {path} is not UTF-8 text. Save it again as UTF-8.") from None
    except csv.Error as error:
        raise PetjointError(f"Cannot read {path} as a table: {error}. Check its quotes.") from None
    raise PetjointError(f"{path} has no header with the columns {', '.join(columns)}. Add one.")


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower().replace("follow-up", "followup") for cell in cells]


def _rows_under(header: list[str], lines: list[str], start: int, separator: str, path: Path) -> list[TextRow]:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise PetjointError(f"{path} has two columns named {repeated[0]}. Keep one.")
    rows, reader = [], csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        cells, where = [cell.strip() for cell in cells], f"Line {start + reader.line_num} of {path}"
        if not any(cells) or re.match(_COMMENT, cells[0]) or _names(cells) == header:
            continue
        if any(cells[len(header) :]):
            raise PetjointError(
                f"{where} has more cells than the header. Put text that has a separator in quotes."
            )
        rows.append(TextRow(dict(zip(header, cells, strict=False)), where))
    return rows
