"""Threads that share batches of calls.

The standard executor's callers sit idle while they wait, so its tasks cannot start tasks. Here a caller works
through its batch and all that this starts, and no more threads are ever at work than were asked for.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Condition
from typing import Any

# The batches whose calls led to the running one.
_lineage: ContextVar[tuple[object, ...]] = ContextVar("lineage", default=())


@dataclass(eq=False)
class Batch:
    """`waiting` has the numbered calls that are yet to start. `lineage` ends with this batch's own mark."""

    waiting: deque[tuple[int, Callable[[], Any]]]
    lineage: tuple[object, ...]
    running: int = 0
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None


class Pool:
    def __init__(self) -> None:
        self._open: list[Batch] = []
        self._changed, self._is_closed, self._is_cancelled = Condition(), False, False

    def start(self, calls: Iterable[tuple[int, Callable[[], Any]]]) -> Batch:
        if self._is_cancelled:
            raise CancelledError
        batch = Batch(deque(calls), (*_lineage.get(), object()))
        with self._changed:
            self._open += [batch] if batch.waiting else []
            self._changed.notify_all()
        return batch

    def finish(self, batch: Batch) -> dict[int, Any]:
        """The results by their numbers. The first error is raised, and drops the calls yet to start."""
        # Any other call might wait for one that this thread is in the middle of.
        self._work(
            lambda each: batch.lineage[-1] in each.lineage, lambda: not (batch.waiting or batch.running)
        )
        if batch.error:
            raise batch.error
        return batch.results

    def serve(self) -> None:
        """What a thread of the pool does until that is closed."""
        self._work(lambda _: True, lambda: self._is_closed)

    def cancel(self) -> None:
        """Running calls end as soon as they would start others."""
        self._is_cancelled = True

    def close(self) -> None:
        """A batch that is left can still be finished by its caller."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _work(self, may_take: Callable[[Batch], bool], is_done: Callable[[], bool]) -> None:
        while self._call_next(may_take, is_done):
            pass

    def _call_next(self, may_take: Callable[[Batch], bool], is_done: Callable[[], bool]) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: is_done() or any(map(may_take, self._open)))
            if is_done():
                return False
            batch = next(filter(may_take, self._open))
            number, call = batch.waiting.popleft()
            batch.running += 1
            if not batch.waiting:
                self._open.remove(batch)
        token = _lineage.set(batch.lineage)
        try:
            batch.results[number] = call()
        except BaseException as error:
            batch.error = batch.error or error
            # Ctrl-C is meant for this thread, whoever's batch it was helping with.
            if not isinstance(error, Exception):
                raise
        finally:
            _lineage.reset(token)
            with self._changed:
                batch.running -= 1
                if batch.error and batch.waiting:
                    batch.waiting.clear()
                    self._open.remove(batch)
                self._changed.notify_all()
        return True
