"""How kernels are compiled."""

import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.dispatcher import Dispatcher

log = logging.getLogger(__name__)


def kernel(function: Callable[..., Any], *, reorders_sums: bool = False) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL; `threads.parallel_map` runs several at once.

    It is cached beside its file or, where the installation is read-only, in the user's cache folder.
    """
    # numba's cache watches only a kernel's own file, but is kept under its name.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    # With more of fast-math, a kernel that another calls rounds differently once it comes from the cache.
    fastmath = {"nsz", "contract", "reassoc"} if reorders_sums else {"nsz", "contract"}
    options: dict[str, Any] = {
        "nogil": True,
        "fastmath": fastmath,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # Neither place can be written.
        return numba.njit(**options)(function)


summing_kernel = partial(kernel, reorders_sums=True)
"""For a kernel whose sums have to be vectorised, and that no other calls."""


@cache
def _fingerprint(module_name: str) -> str:
    """Of a module's source, and of the kernels and numbers that it has imported."""
    module = sys.modules[module_name]
    imported = [
        getattr(each, "__qualname__", each)
        for each in vars(module).values()
        if isinstance(each, Dispatcher | Real)
    ]
    return f"{zlib.crc32(Path(str(module.__file__)).read_bytes() + repr(imported).encode()):08x}"


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("petjoint."):
            log.info("Compiling for this computer. Only the first run has to")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
