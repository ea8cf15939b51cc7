"""JSON files that carry a format version."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any


def write_record(path: Path, format_version: int, content: Mapping[str, Any]) -> None:
    record = {"format_version": format_version, "version": version("petjoint"), **content}
    path.write_text(json.dumps(record, indent=1, allow_nan=False), encoding="utf-8")
