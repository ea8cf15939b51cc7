"""The record of how an output was made: the options, and checksums in place of the inputs' paths."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.checksums import files_checksum, image_checksum, text_checksum
from petjoint.io.fwhm import calibration_file
from petjoint.io.images.in_memory import as_image
from petjoint.io.images.scan_files import data_files_of
from petjoint.io.results.folders import output_file
from petjoint.io.results.records import write_record
from petjoint.model.comparison import TimePoint
from petjoint.model.edits import Edits
from petjoint.model.image import AnyImage, Image
from petjoint.model.psf import Psf
from petjoint.model.reading import ReadOptions
from petjoint.model.region import Region
from petjoint.workflow.region_choice import split_choice

FORMAT_VERSION = 1
# These change no result, or are the scans themselves.
_LEFT_OUT = ("threads", "output", "path", "scan", "baseline", "followup", "later")
# Text under any other name is a word, even if a file happens to have that name.
_FILES = ("edits", "within", "exclude", "outlines", "organs", "regions", "anatomy", "matches")
_READING = tuple(field.name for field in fields(ReadOptions))


def provenance(
    function: Callable[..., object],
    arguments: Mapping[str, Any],
    scan: Image | None,
    runs: Sequence[TimePoint] = (),
) -> dict[str, Any]:
    """`arguments` are the public function's `locals()`, copied before it has changed any."""
    given = {**arguments.get("options", {}), **arguments}
    values = {
        name: given.get(name, parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in (*_LEFT_OUT, *_READING)
    }
    read = dict(scan.provenance) if scan else {}
    checksums: dict[str, Any] = {}
    record: dict[str, Any] = {"command": function.__name__, "version": version("petjoint")}
    if "command" in read:
        record, read = record | {"scan_made_by": read}, {}
    if scan:
        checksums = {"scan": image_checksum(scan), **read.get("checksums", {})}
    if runs:
        checksums["scans"] = [image_checksum(run.scan) for run in runs]
        checksums["lesions"] = [image_checksum(replace(run.scan, data=run.labels)) for run in runs]
    options = _plain(read.get("options", {}))
    for name, value in values.items():
        if name == "fwhm_mm" and (path := calibration_file(value)):
            checksums["calibration"] = files_checksum([path])
            options[name] = "calibration"
        elif name in _FILES and (sources := _sources(value)):
            each = list(map(_checksum, sources))
            checksums[name] = each[0] if len(each) == 1 else each
            options[name] = [_choice(source) for source in sources]
        else:
            options[name] = _plain(value)
    return record | {"options": options, "checksums": checksums}


def with_edits(record: Mapping[str, Any], edits: Path) -> dict[str, Any]:
    """The record of a run, for its replay with this file of edits. A result of 0.1.0 has none."""
    return {
        **record,
        "version": version("petjoint"),
        "options": {**record.get("options", {}), "edits": [_choice(edits)]},
        "checksums": {**record.get("checksums", {}), "edits": _checksum(edits)},
    }


def write_provenance(table: Path, record: Mapping[str, Any]) -> None:
    """Beside a table, which has no place for it."""
    with output_file(table.with_name(f"{table.stem}_provenance.json")) as staging:
        write_record(staging, FORMAT_VERSION, record)


def _sources(value: Any) -> list[Any]:
    """Files and what stands for them in memory, of which a list of regions is one."""
    several = isinstance(value, list | tuple) and not any(isinstance(each, Region) for each in value)
    items = value if several else [value]
    return [each for each in items if isinstance(each, str | Path | AnyImage | Edits) or _are_regions(each)]


def _are_regions(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Region)


def _checksum(source: Any) -> str:
    if isinstance(source, str | Path):
        return files_checksum(data_files_of(split_choice(source)[0].expanduser()))
    if isinstance(source, AnyImage):
        return image_checksum(as_image(source))
    if isinstance(source, Edits):
        return text_checksum(repr(source))
    patches = [(each.label, each.fractions.box, each.fractions.values.tobytes()) for each in source]
    return text_checksum(repr(patches))


def _choice(source: Any) -> str:
    return (isinstance(source, str | Path) and ",".join(split_choice(source)[1])) or "all"


def _plain(value: Any) -> Any:
    """As JSON can hold it. A function or another object of the user's is only noted."""
    if isinstance(value, Psf):
        return _plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, Sequence) else "given"
