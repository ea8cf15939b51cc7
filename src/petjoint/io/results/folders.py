"""Writing output so that a failure leaves nothing half written and loses nothing."""

import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from petjoint.model.errors import PetjointError

_PREFIX = ".petjoint"
# Lists what petjoint wrote, which is all that it replaces unasked.
_MANIFEST = f"{_PREFIX}-files"
# Starts the name of whatever is not complete yet.
PARTIAL = f"{_PREFIX}-partial"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_STALE_LOCK_S = 10
_BLOCK_BYTES = 4096

# Each command's output is known by the JSON file of that name.
Kind = Literal["run", "phantom", "simulation", "comparison"]


def check_folder(
    folder: Path, kind: Kind | None = None, *, overwrite: bool = False, beside: Path | None = None
) -> None:
    """Refuse a folder that `output_folder` would refuse, before any time is spent. It may hold `beside`."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise PetjointError(f"{nearest} is a file. Give a folder for the output.")
    if not os.access(nearest, os.W_OK):
        raise PetjointError(
            f"{nearest.absolute()} is read-only for you. Choose another folder for the output."
        )
    if overwrite or nearest != folder:
        return
    ours = written_before(folder) | _DESKTOP_LITTER
    for other in get_args(Kind):
        if kind not in (None, other) and f"{other}.json" in ours and (folder / f"{other}.json").exists():
            raise PetjointError(
                f"{folder} holds the output of a {other}, which would be lost. Choose another folder, or "
                "pass --overwrite."
            )
    if beside and beside.resolve().parent == folder.resolve():
        ours.add(beside.name)
    for name in _files_in(folder):
        if name not in ours and not name.startswith(_PREFIX):
            raise PetjointError(
                f"{folder} holds other files, such as {name}. Choose another folder, or pass --overwrite."
            )


def check_inputs_stay(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder whose earlier result, which the new one replaces, holds one of the inputs."""
    replaced = {(folder / name).resolve() for name in written_before(folder)} if folder.is_dir() else set()
    for path in inputs:
        if path.expanduser().resolve() in replaced:
            raise PetjointError(
                f"{path} is an input, and would be lost. Choose another folder for the output."
            )


@contextmanager
def output_folder(
    folder: Path,
    kind: Kind | None = None,
    *,
    overwrite: bool = False,
    beside: Path | None = None,
    check_earlier: Callable[[Path], None] | None = None,
) -> Iterator[Path]:
    """An empty folder to write into. Its files reach `folder` only once all of them are complete.

    Unless `overwrite` is set, `check_earlier` may refuse to replace what is there by then.
    """
    check_folder(folder, kind, overwrite=overwrite, beside=beside)
    home = folder if folder.exists() else folder.parent
    staging = home / f"{PARTIAL}-{secrets.token_hex(4)}"
    try:
        with _failures_named(folder):
            staging.mkdir(parents=True)
            yield staging
            (staging / _MANIFEST).write_text(json.dumps(sorted(_files_in(staging))))
            if not folder.exists():
                # This fails if another run has made the folder in the meantime.
                with suppress(OSError):
                    staging.rename(folder)
            if staging.exists():
                with _locked(folder):
                    check_folder(folder, kind, overwrite=overwrite, beside=beside)
                    if check_earlier and not overwrite:
                        check_earlier(folder)
                    _replace_contents(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """A path with the same ending to write to, which becomes `path` once it is complete."""
    if path.exists() and not path.is_file():
        kind = "folder" if path.is_dir() else "device or a pipe"
        raise PetjointError(f"{path} is a {kind}. Give a file name for the output.")
    check_folder(path.parent, overwrite=True)
    staging = path.with_name(f"{PARTIAL}-{secrets.token_hex(4)}-{path.name}")
    with _failures_named(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _full_disk_noticed(path.parent):
                yield staging
            staging.replace(path)
        finally:
            staging.unlink(missing_ok=True)


@contextmanager
def _full_disk_noticed(folder: Path) -> Iterator[None]:
    """On a full disk ITK raises an error that names no cause, or silently drops a file's last bytes."""
    try:
        yield
    finally:
        with tempfile.TemporaryFile(prefix=PARTIAL, dir=folder) as probe:
            probe.write(bytes(_BLOCK_BYTES))


@contextmanager
def _failures_named(output: Path) -> Iterator[None]:
    """A full disk names no file, and the name of a staging file means nothing to the user."""
    try:
        yield
    except OSError as error:
        if error.filename and _PREFIX not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(output)) from error


def write_text(path: Path, text: str) -> None:
    with output_file(path) as staging:
        staging.write_text(text + "\n", encoding="utf-8")


def _files_in(folder: Path) -> Iterator[str]:
    # Unlike rglob, this passes over the staging folder of another run that vanishes meanwhile.
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return (path.relative_to(folder).as_posix() for path in paths)


def written_before(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / _MANIFEST).read_text()))
    except (FileNotFoundError, ValueError):
        return set()


def _replace_contents(staging: Path, folder: Path) -> None:
    """All or nothing, even after Ctrl-C or with a file that a spreadsheet on Windows holds open."""
    new = sorted(_files_in(staging))
    earlier = written_before(folder).union(new).intersection(_files_in(folder))
    # The earlier result goes first, so that the folder never mixes two.
    moves = [(folder / name, staging / _PREFIX / name) for name in sorted(earlier, reverse=True)]
    moves += [(staging / name, folder / name) for name in new]
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(_move_back, source, target)
            source.replace(target)
        undo.pop_all()
    for below in sorted({parent for name in earlier for parent in Path(name).parents[:-1]}, reverse=True):
        # One that still holds a user's file stays.
        with suppress(OSError):
            (folder / below).rmdir()


def _move_back(source: Path, target: Path) -> None:
    if not os.path.lexists(source):
        target.replace(source)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = folder / f"{_PREFIX}-lock"
    deadline = time.monotonic() + _STALE_LOCK_S
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()
