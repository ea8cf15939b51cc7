"""JSON files that carry a format version."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any


def read_fields(path: Path, newest_version: int) -> dict[str, Any]:
    """The content that `write_record` was given. A newer format is a ValueError, as a damaged file is."""
    record = dict(json.loads(path.read_bytes()))
    del record["version"]
    if record.pop("format_version") > newest_version:
        raise ValueError(f"{path} was written by a newer petjoint.")
    return record


def write_record(path: Path, format_version: int, content: Mapping[str, Any]) -> None:
    record = {"format_version": format_version, "version": version("petjoint"), **content}
    path.write_text(json.dumps(record, indent=1, allow_nan=False), encoding="utf-8")
