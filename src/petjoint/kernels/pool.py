"""Threads that share batches of calls.

The standard executor's callers sit idle while they wait, so its tasks cannot start tasks. Here a caller works
through its own batch and then helps with others, and no more threads are ever at work than were asked for.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from threading import Condition
from typing import Any


@dataclass(eq=False)
class Batch:
    """Numbered calls that are yet to start. One that `is_long` is left to an idle thread."""

    waiting: deque[tuple[int, Callable[[], Any]]]
    is_long: bool
    running: int = 0
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None


class Pool:
    def __init__(self) -> None:
        self._open: list[Batch] = []
        self._changed, self._is_closed = Condition(), False

    def start(self, calls: Iterable[tuple[int, Callable[[], Any]]], *, is_long: bool = False) -> Batch:
        batch = Batch(deque(calls), is_long)
        with self._changed:
            self._open += [batch] if batch.waiting else []
            self._changed.notify_all()
        return batch

    def finish(self, batch: Batch) -> dict[int, Any]:
        """The results by their numbers. The first error is raised, and drops the calls yet to start."""

        def choice() -> Batch | None:
            return batch if batch.waiting else next((each for each in self._open if not each.is_long), None)

        self._work(choice, until=lambda: not batch.waiting and not batch.running)
        if batch.error:
            raise batch.error
        return batch.results

    def serve(self) -> None:
        """What a thread of the pool does until that is closed."""
        self._work(lambda: next(iter(self._open), None), until=lambda: self._is_closed)

    def close(self) -> None:
        """A batch that is left can still be finished by its caller."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self, choice: Callable[[], Batch | None], until: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: until() or choice())
                if until() or not (batch := choice()):
                    return
                work = partial(self._call, batch, *batch.waiting.popleft())
                batch.running += 1
                if not batch.waiting:
                    self._open.remove(batch)
            work()
            del work, batch

    def _call(self, batch: Batch, number: int, call: Callable[[], Any]) -> None:
        try:
            batch.results[number] = call()
        except BaseException as error:
            batch.error = batch.error or error
            # Ctrl-C is meant for this thread, whoever's batch it was helping with.
            if not isinstance(error, Exception):
                raise
        finally:
            with self._changed:
                batch.running -= 1
                if batch.error and batch.waiting:
                    batch.waiting.clear()
                    self._open.remove(batch)
                self._changed.notify_all()
