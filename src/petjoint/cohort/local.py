"""Running tasks in processes on this machine, as many at once as its memory allows."""

import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from multiprocessing import resource_tracker

import psutil
from loky import ProcessPoolExecutor

from petjoint.cohort.outcome import ScanOutcome
from petjoint.cohort.resources import Resources, needed_bytes
from petjoint.cohort.task import Task
from petjoint.model.errors import PetjointError

log = logging.getLogger(__name__)

_DIED = "Its process died twice, probably for want of memory. Crop the scan, or use a machine with more."
_PARENT_POLL_S = 0.2


@dataclass
class _Attempt:
    task: Task
    bytes: int = 0
    is_retry: bool = False


def run_locally(tasks: Sequence[Task], resources: Resources) -> Generator[ScanOutcome, None, None]:
    """Each process is a pool of its own, because a pool that loses one process fails all its tasks."""
    queue = deque(map(_Attempt, tasks))
    running: dict[Future[ScanOutcome], tuple[_Attempt, ProcessPoolExecutor]] = {}
    idle: list[ProcessPoolExecutor] = []

    def has_room(attempt: _Attempt) -> bool:
        attempt.bytes = attempt.bytes or needed_bytes(attempt.task.job)
        taken = sum(other.bytes for other, _ in running.values())
        return not running or taken + attempt.bytes <= resources.memory_bytes

    try:
        while queue or running:
            while queue and len(running) < resources.most_processes and has_room(queue[0]):
                threads = resources.threads_for(queue[0].bytes, len(queue) + len(running))
                # It stays listed throughout, so that Ctrl-C at any point ends it.
                idle = idle or [_start_process()]
                try:
                    with _ctrl_c_held():
                        future = idle[-1].submit(queue[0].task.run, threads)
                except BrokenExecutor:
                    # It died between two scans.
                    idle.pop().shutdown()
                    continue
                running[future] = queue.popleft(), idle.pop()
            # A process that has no scan to take would only hold memory.
            while idle:
                idle.pop().shutdown()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                attempt, process = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    idle.append(process)
                    yield future.result()
                    continue
                process.shutdown()
                if attempt.is_retry:
                    yield attempt.task.failure(PetjointError(_DIED))
                else:
                    log.info("The process of %s died. It will be tried again, alone", attempt.task.job.id)
                    queue.append(replace(attempt, bytes=max(resources.memory_bytes, 1), is_retry=True))
    finally:
        for process in [*idle, *(process for _, process in running.values())]:
            process.shutdown(kill_workers=True)


def _start_process() -> ProcessPoolExecutor:
    # Unlike the standard library's pool, loky's does not run the user's script again in each process.
    return ProcessPoolExecutor(1, initializer=_follow_parent, initargs=(os.getpid(),))


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A process that starts meanwhile inherits this, and so prints no traceback from its imports."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            # Left to start later, this would lift the hold.
            resource_tracker.ensure_running()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _follow_parent(parent_id: int) -> None:
    """Leave Ctrl-C to the batch, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while getattr(psutil.Process().parent(), "pid", None) == parent_id:
            time.sleep(_PARENT_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
