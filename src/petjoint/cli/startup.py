"""Starting and ending quickly. These change the whole process, so the library leaves them to the command."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module


def collect_garbage_rarely(*, is_brief: bool) -> None:
    """Imports make hundreds of thousands of lasting objects, which Python would search again and again."""
    gc.set_threshold(2_000_000 if is_brief else 50_000)
    atexit.register(gc.freeze)


def start_no_blas_threads() -> None:
    """Call before numpy loads. A run limits BLAS to one thread, but the others would spin meanwhile."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def unwind_on_termination() -> None:
    """A scheduler ends a job with SIGTERM, which would otherwise leave half-written files behind."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


def import_nibabel_alone() -> None:
    """nibabel imports pydicom if it can, for a kind of header extension that petjoint never opens.

    That doubles its import, from 0.2 to 0.4 s, and it has no switch.
    """
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
