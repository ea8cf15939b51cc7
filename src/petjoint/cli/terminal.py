"""Progress and messages. The library itself only logs, to the logger "petjoint"."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


@contextmanager
def progress() -> Iterator[None]:
    """Show the library's latest log line beside a spinner. Without a terminal, tell only of compiling."""
    if not sys.stderr.isatty():
        with _following("petjoint.kernels.compiling", cache(lambda line: print_notes([f"{line}."]))):
            yield
        return
    from rich.console import Console
    from rich.text import Text

    with (
        Console(stderr=True).status("Starting") as status,
        _following("petjoint", lambda line: status.update(Text(line))),
    ):
        yield


@contextmanager
def _following(name: str, show: Callable[[str], None]) -> Iterator[None]:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record.getMessage())

    logger, handler = logging.getLogger(name), Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
