"""Hidden names for output that is not complete yet, and clearing away those of killed runs."""

import glob
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PARTIAL = ".petjoint-partial"
_LOCK = ".lock"
_TOKEN_BYTES = 4


@contextmanager
def staged(home: Path, name: str) -> Iterator[Path]:
    """A free path in `home` that ends with `name`. Its lock shows that its run is alive."""
    path = home / f"{PARTIAL}-{secrets.token_hex(_TOKEN_BYTES)}-{name}"
    home.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(f"{path}{_LOCK}"):
            yield path
    finally:
        _remove(path)


def clear_abandoned(home: Path, name: str | None = None) -> None:
    """Remove what killed runs left in `home`, or only what they left of the output `name`.

    On some clusters a lock holds only within a node, so what other outputs are staging is not touched.
    """
    start = f"{PARTIAL}-{'?' * 2 * _TOKEN_BYTES}"
    # Release 0.1.0 put no name on a folder.
    for pattern in [f"{start}*"] if name is None else [start, f"{start}-{glob.escape(name)}"]:
        for path in home.glob(pattern):
            # A held lock raises Timeout, which is an OSError.
            with suppress(OSError):
                if path.suffix != _LOCK:
                    with FileLock(f"{path}{_LOCK}", blocking=False):
                        pass
                    _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    for file in (path, Path(f"{path}{_LOCK}")):
        with suppress(OSError):
            file.unlink()
