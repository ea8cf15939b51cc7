"""Writing output so that a failure leaves nothing half written and loses nothing."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock

from petjoint.io.results.listing import changed_files, files_in, write_listing, written_before
from petjoint.io.results.staging import PARTIAL, clear_abandoned, staged
from petjoint.model.errors import PetjointError
from petjoint.model.wording import listed

_PREFIX = ".petjoint"
_LOCK = f"{_PREFIX}.lock"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_BLOCK_BYTES = 4096
_MOST_NAMED = 3

# Each command's output is known by the JSON file of that name.
Kind = Literal["run", "phantom", "simulation", "comparison"]


def check_folder(
    folder: Path,
    kind: Kind | None = None,
    *,
    overwrite: bool = False,
    shared: bool = False,
    beside: Path | None = None,
) -> None:
    """Refuse a folder that `output_folder` would refuse, before any time is spent.

    It may hold the input `beside`, even if changed, and if it is `shared` any files of the user's.
    """
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise PetjointError(f"{nearest} is a file. Give a folder for the output.")
    if not os.access(nearest, os.W_OK):
        raise PetjointError(
            f"{nearest.absolute()} is read-only for you. Choose another folder for the output."
        )
    if not overwrite and nearest == folder:
        # Another run may be swapping its files in.
        with FileLock(folder / _LOCK) if (folder / _LOCK).exists() else nullcontext():
            _check_contents(folder, kind, shared, beside)


def _check_contents(folder: Path, kind: Kind | None, shared: bool, beside: Path | None) -> None:
    ours = written_before(folder).keys() | _DESKTOP_LITTER
    for other in get_args(Kind):
        if kind not in (None, other) and f"{other}.json" in ours and (folder / f"{other}.json").exists():
            raise PetjointError(
                f"{folder} holds the output of a {other}, which would be lost. Choose another folder, or "
                "pass --overwrite."
            )
    inputs = [beside.name] if beside and beside.resolve().parent == folder.resolve() else []
    refuse_changed(folder, [name for name in changed_files(folder) if name not in inputs])
    ours.update(inputs)
    if not shared:
        _refuse_others(folder, (name for name in files_in(folder) if name not in ours))


def refuse_changed(folder: Path, changed: Sequence[str]) -> None:
    if changed:
        raise PetjointError(
            f"{folder} holds changes by hand, which would be lost: {listed(changed, _MOST_NAMED)}. Move them "
            "away, choose another folder, or pass --overwrite."
        )


def _refuse_others(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if not name.startswith(_PREFIX):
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
    shared: bool = False,
    beside: Path | None = None,
    check_earlier: Callable[[Path], None] | None = None,
) -> Iterator[Path]:
    """An empty folder to write into. Its files reach `folder` only once all of them are complete.

    Unless `overwrite` is set, `check_earlier` may refuse to replace what is there by then.
    """
    name = folder.absolute().name
    clear_abandoned(folder.absolute().parent, name)
    clear_abandoned(folder)
    check_folder(folder, kind, overwrite=overwrite, shared=shared, beside=beside)
    with _failures_named(folder), staged(folder if folder.exists() else folder.parent, name) as staging:
        staging.mkdir()
        yield staging
        write_listing(staging)
        if not folder.exists():
            (staging / _LOCK).touch()
            # This fails if another run has made the folder in the meantime.
            with suppress(OSError):
                staging.rename(folder)
                return
            (staging / _LOCK).unlink()
        with FileLock(folder / _LOCK):
            if not overwrite:
                _check_contents(folder, kind, shared, beside)
                taken = set(files_in(staging)).intersection(files_in(folder))
                _refuse_others(folder, sorted(taken.difference(written_before(folder))))
                if check_earlier:
                    check_earlier(folder)
            _replace_contents(staging, folder)


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """A path with the same ending to write to, which becomes `path` once it is complete."""
    if path.exists() and not path.is_file():
        kind = "folder" if path.is_dir() else "device or a pipe"
        raise PetjointError(f"{path} is a {kind}. Give a file name for the output.")
    check_folder(path.parent, overwrite=True)
    clear_abandoned(path.parent, path.name)
    with _failures_named(path), staged(path.parent, path.name) as staging:
        with _full_disk_noticed(path.parent):
            yield staging
        staging.replace(path)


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


def _replace_contents(staging: Path, folder: Path) -> None:
    """All or nothing, even after Ctrl-C or with a file that a spreadsheet on Windows holds open."""
    new = sorted(files_in(staging))
    earlier = {*written_before(folder), *new}.intersection(files_in(folder))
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
