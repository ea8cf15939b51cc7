"""Changing a batch's options by name, whichever of its dataclasses holds them."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from petjoint.io.fwhm import calibration_file, read_fwhm
from petjoint.model.batch_options import BatchOptions

# These belong to the batch rather than to a scan.
NOT_PER_SCAN = ("overwrite", "threads", "command")
# Text that may name a file: a phantom.json, or FILE:NAME,NAME.
PATHS_IN_TEXT = ("fwhm", "within", "exclude", "outlines", "organs", "regions")
FOLDER, ID = "{folder}", "{id}"


@cache
def option_types(holder: type = BatchOptions) -> dict[str, Any]:
    types: dict[str, Any] = {}
    for name, kind in get_type_hints(holder).items():
        types |= option_types(kind) if isinstance(kind, type) and is_dataclass(kind) else {name: kind}
    return types


def option_values(options: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in fields(options):
        value = getattr(options, field.name)
        values |= option_values(value) if is_dataclass(value) else {field.name: value}
    return values


def given_values(options: BatchOptions) -> dict[str, Any]:
    """Those that differ from their defaults."""
    defaults = option_values(BatchOptions())
    return {name: value for name, value in option_values(options).items() if value != defaults[name]}


def changed(options: Any, changes: Mapping[str, Any]) -> Any:
    own = {field.name: getattr(options, field.name) for field in fields(options)}
    return replace(
        options,
        **{
            name: changed(value, changes) if is_dataclass(value) else changes.get(name, value)
            for name, value in own.items()
        },
    )


def with_paths(values: Mapping[str, Any], change: Callable[[str], object]) -> dict[str, Any]:
    """The values, with each that names a file changed."""

    def apply(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(apply(name, each) for each in value)
        return type(value)(str(change(str(value)))) if _names_file(name, value) else value

    return {name: apply(name, value) for name, value in values.items()}


def located(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """The values with their paths taken from `base`, since a worker has a working folder of its own."""
    return with_paths(
        values, lambda text: text if text.startswith(FOLDER) else base / Path(text).expanduser()
    )


def check_fwhm(text: str | None) -> None:
    """Before any scan is read, unless each scan has a file of its own."""
    if text is not None and FOLDER not in text and ID not in text:
        read_fwhm(text)


def named_paths(options: BatchOptions) -> list[tuple[str, Path]]:
    """The options that name files or folders, and those. FILE:NAME gives both readings."""
    paths = []
    for name, value in option_values(options).items():
        for each in value if isinstance(value, tuple) else (value,):
            if _names_file(name, each):
                paths.append((name, Path(each)))
                if ":" in Path(each).name:
                    paths.append((name, Path(str(each).rpartition(":")[0])))
    return paths


def _names_file(name: str, value: Any) -> bool:
    if name == "fwhm":
        return calibration_file(value) is not None
    return isinstance(value, Path) or (name in PATHS_IN_TEXT and bool(value))
