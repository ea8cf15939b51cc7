"""Living within `ulimit -v`, which cluster schedulers set. It counts memory that is only reserved, too."""

import ctypes
import os
import sys
from contextlib import suppress

from petjoint.model.errors import PetjointError

# With less, OpenBLAS hangs or LLVM aborts while it loads, and no exception can be caught.
_LEAST_MB = 750
_M_ARENA_MAX = -8


def memory_limit_mb() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    limit_bytes = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit_bytes == resource.RLIM_INFINITY else limit_bytes // 10**6


def fit_memory_limit() -> None:
    """The setting also reaches the processes of a batch."""
    if (limit_mb := memory_limit_mb()) is None:
        return
    if limit_mb < _LEAST_MB:
        raise PetjointError(
            f"Memory is limited to {limit_mb} MB (ulimit -v), and petjoint needs {_LEAST_MB} MB to start. "
            "Raise the limit, or ask for more for the job."
        )
    # glibc would reserve 64 MB for each thread. This process has read its variables already, hence mallopt:
    # on 16 threads, a phantom then reserves 0.7 GB and not 1.7.
    os.environ["MALLOC_ARENA_MAX"] = "1"
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
