"""A table with a row for each scan: its path, and perhaps an id and options of its own."""

import difflib
import re
import unicodedata
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from petjoint.cohort.job import Job, absolute
from petjoint.cohort.options import NOT_PER_SCAN, PATHS_IN_TEXT, changed, check_fwhm, located, option_types
from petjoint.cohort.summary import FIRST_COLUMNS, SUMMARY_COLUMNS
from petjoint.io.user_tables import TextRow, read_rows
from petjoint.model.batch_options import BatchOptions
from petjoint.model.errors import PetjointError
from petjoint.model.reading import LIMITS

_TYPES = {name: kind for name, kind in option_types().items() if name not in NOT_PER_SCAN}
_COLUMNS = ("path", "id", *_TYPES)
_FREE_TEXT = "note"
_COVARIATE = "covariate_"
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_ID = re.compile(r"\w([\w .+-]{0,58}\w)?")


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt", *_WORKBOOKS) and not path.is_dir()


def read_manifest(path: Path, options: BatchOptions) -> list[tuple[Job, str]]:
    """Each row's job and its line, for messages. An empty cell leaves the option as it is."""
    if path.suffix.lower() in _WORKBOOKS:
        raise PetjointError(f"{path} is a workbook. Save it as CSV in UTF-8, and give that file.")
    rows = read_rows(path, ("path",))
    if not rows:
        raise PetjointError(f"{path} has no rows under its header. Add one for each scan.")
    header = _check_lines(path)
    rows = [TextRow({_column(name): text for name, text in row.cells.items()}, row.where) for row in rows]
    has_ids, base = any(row.text("id") for row in rows), path.parent.resolve()
    return [(_job(row, base, options, has_ids, ";" in header), row.where) for row in rows]


def _column(heading: str) -> str:
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return "fwhm" if name == "fwhm_mm" else name


def _check_lines(path: Path) -> str:
    """Refuse what rows by column name would hide, and return the header's line."""
    header = ""
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        where = f"Line {number} of {path}"
        if header and re.match(r'"?#\d', line):
            raise PetjointError(f"{where} starts with # and a digit. Drop the #, or put a space after it.")
        headings = re.split(r"[\t,;|]", line) if re.search(r"[\t,;|]", line) else line.split()
        if not header and "path" in (names := list(map(_column, headings))):
            header = line
            _check_names(names, where)
    return header


def _check_names(names: list[str], where: str) -> None:
    for index, name in enumerate(names):
        if not name and any(names[:index]) and any(names[index:]):
            raise PetjointError(f"{where} has no name for column {index + 1}. Name it, or delete it.")
        if not name or name.startswith(_FREE_TEXT):
            continue
        if name.startswith(_COVARIATE):
            if (own := name.removeprefix(_COVARIATE)) in (*FIRST_COLUMNS, *SUMMARY_COLUMNS):
                raise PetjointError(
                    f"{where} has the covariate {own}, which scans.csv has already. Rename it."
                )
        elif name not in _COLUMNS:
            close = difflib.get_close_matches(name, _COLUMNS, 1)
            raise PetjointError(
                f"{where} has the unknown column {name[:40]!r}. "
                + (f"Did you mean {close[0]}? " if close else f"The columns are {', '.join(_COLUMNS)}. ")
                + f"Start your own with “{_COVARIATE}” to have it copied, or else with “{_FREE_TEXT}”."
            )
        if names.count(name) > 1:
            raise PetjointError(f"{where} has the column {name} twice. Keep one.")


def _job(row: TextRow, base: Path, options: BatchOptions, has_ids: bool, has_semicolons: bool) -> Job:
    if not row.text("path") or not row.text("path").isprintable():
        raise row.refusal("path", "the scan's file or folder")
    # Accents and spaces each have several encodings that look alike.
    given_id = unicodedata.normalize("NFC", row.text("id")).replace("\xa0", " ")
    if has_ids and not _ID.fullmatch(given_id):
        raise row.refusal("id", "every row one, of up to 60 letters and digits, with . - _ or spaces between")
    values = {}
    for name, text in row.cells.items():
        if not text or name in ("path", "id") or name.startswith((_FREE_TEXT, _COVARIATE)):
            continue
        if name not in _TYPES:
            raise PetjointError(f"{row.where} has {text[:40]!r} under no known column. Name the column.")
        values[name] = _value(row, name, has_semicolons)
    try:
        options = changed(options, located(values, base))
        if "fwhm" in values:
            check_fwhm(options.fwhm)
    except PetjointError as error:
        raise PetjointError(f"{row.where}: {error}") from None
    path = absolute(base / Path(_slashed(row.text("path"))).expanduser())
    shown = "" if has_ids else row.text("path")
    covariates = {
        name.removeprefix(_COVARIATE): _covariate(row, name)
        for name in row.cells
        if name.startswith(_COVARIATE)
    }
    return Job(id=given_id, path=path, shown_path=shown, options=options, covariates=covariates)


def _covariate(row: TextRow, name: str) -> str:
    """As it is written, but with the decimal point that the other columns have."""
    text = row.text(name)
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise row.refusal(name, f"{text.replace(',', '')} or {text.replace(',', '.')}, whichever it means")
    return text.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", text) else text


def _value(row: TextRow, name: str, has_semicolons: bool) -> Any:
    text, kind = row.text(name), _TYPES[name]
    kinds = {kind, *get_args(kind)}
    if name == "fwhm" and re.fullmatch(r"(?i)\d+,\d+\s*(mm)?", text):
        # A cell of two widths would mean nothing, so this comma is decimal.
        return text.replace(",", ".")
    if get_origin(kind) is tuple:
        return tuple(_slashed(part.strip()) for part in text.split("|"))
    if Path in kinds:
        return Path(_slashed(text))
    if float in kinds:
        _check_grouping(row, name, ".," if has_semicolons else ",")
        return row.number(name)
    if int in kinds:
        return row.whole(name)
    if bool in kinds:
        return row.truth(name)
    choices = [choice for each in kinds if get_origin(each) is Literal for choice in get_args(each)]
    if choices:
        return {choice.lower(): choice for choice in choices}.get(text.lower(), text)
    return _slashed(text) if name in PATHS_IN_TEXT else text


def _check_grouping(row: TextRow, name: str, group_marks: str) -> None:
    """1,234 MBq is a mouse's dose in one country and a therapy's in another."""
    if match := re.fullmatch(rf"([1-9]\d{{0,2}})[{group_marks}](\d{{3}})", row.text(name)):
        whole, part = match.groups()
        if int(whole + part) <= LIMITS.get(name, (0, 0))[1]:
            raise row.refusal(name, f"{whole}{part} or {whole}.{part}0, whichever it means")


def _slashed(text: str) -> str:
    """A manifest made on Windows has to work on a cluster."""
    return text.replace("\\", "/")
