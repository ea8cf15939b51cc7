"""The one form of what the public functions give: a `table` of rows, `totals` and `notes`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from html import escape
from typing import Any

_SHOWN_ROWS, _SHOWN_NOTES = 50, 3


class Row(dict[str, Any]):
    """A row whose columns depend on the options. Each is both a key and an attribute."""

    def __getattr__(self, column: str) -> Any:
        if column not in self:
            raise AttributeError(f"There is no column {column!r}. There are {', '.join(self)}.")
        return self[column]

    def __dir__(self) -> list[str]:
        return list(self)


class FixedRow:
    """Lets a dataclass be read by key, as a `Row` is."""

    def __getitem__(self, column: str) -> Any:
        return vars(self)[column]

    def keys(self) -> list[str]:
        return list(vars(self))


def summary_text(heading: str, notes: Sequence[str]) -> str:
    """A few lines, for `repr`."""
    rest = [f"{len(notes) - _SHOWN_NOTES} more are in .notes."] * (len(notes) > _SHOWN_NOTES)
    return "\n".join([heading, *(f"Note: {note}" for note in notes[:_SHOWN_NOTES]), *rest])


def summary_html(
    heading: str, table: Sequence[Any], notes: Sequence[str], columns: Sequence[str] = ()
) -> str:
    """What a notebook shows. The rows are mappings or dataclasses, and by default every column is shown."""
    rows = [row if isinstance(row, Mapping) else asdict(row) for row in table[:_SHOWN_ROWS]]
    columns = columns or [column for row in rows[:1] for column in row]
    lines = [_line("th", columns), *(_line("td", [row[column] for column in columns]) for row in rows)]
    rest = [f"{len(table) - len(rows)} more rows are in .table."] * (len(table) > len(rows))
    remarks = "".join(f"<p>{escape(text)}</p>" for text in (*rest, *(f"Note: {note}" for note in notes)))
    return f"<p><b>{escape(heading)}</b></p><table>{''.join(lines) if rows else ''}</table>{remarks}"


def _line(tag: str, values: Sequence[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(_text(value))}</{tag}>' for value in values)}</tr>"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 9999 else f"{value:.0f}"
    return "; ".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else str(value)
