"""Running kernels side by side. Work is cut up the same way for any thread count, so results agree."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from threading import Thread
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from petjoint.kernels.pool import Pool
from petjoint.model.errors import PetjointError

Item = TypeVar("Item")
Returned = TypeVar("Returned")

_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)
_native_libraries = cache(ThreadpoolController)

_SLAB_VOXELS, _SMALL_VOXELS = 1 << 17, 6000


def available_threads() -> int:
    """The CPUs that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    count = available_threads() if threads is None else threads
    if count < 1:
        raise PetjointError(f"Cannot run on {count} threads. Give 1 or more.")
    return count


@contextmanager
def thread_pool(threads: int | None = None) -> Iterator[None]:
    """Give `parallel_map` that many threads. None keeps an enclosing pool, or else takes every CPU."""
    if threads is None and _pool.get():
        yield
        return
    count, pool = thread_count(threads), Pool()
    token, helpers = _pool.set(pool), []
    try:
        for _ in range(count - 1):
            (helper := Thread(target=copy_context().run, args=[pool.serve])).start()
            helpers.append(helper)
        # Threaded BLAS would compete with the pool, and its sums depend on its thread count.
        with _native_libraries().limit(limits=1, user_api="blas"):
            yield
    except (KeyboardInterrupt, SystemExit):
        pool.cancel()
        raise
    finally:
        _pool.reset(token)
        pool.close()
        for helper in helpers:
            helper.join()


def parallel_map(
    function: Callable[[Item], Returned], items: Iterable[Item], cost: Callable[[Item], float] | None = None
) -> list[Returned]:
    """Like `map`, on the enclosing `thread_pool` if there is one. The costliest items start first."""
    items, pool = list(items), _pool.get()
    if not pool or len(items) < 2:
        return [function(item) for item in items]
    order = sorted(range(len(items)), key=lambda index: -cost(items[index]) if cost else 0)
    results = pool.finish(pool.start((index, partial(function, items[index])) for index in order))
    return [results[index] for index in range(len(items))]


def map_by_size(
    function: Callable[[Item], Returned], items: Sequence[Item], voxels: Callable[[Item], int]
) -> list[Returned]:
    """`parallel_map` for numpy's work on patches. Small ones would fight for the lock, so are one task."""
    sizes = list(map(voxels, items))
    small = [index for index, size in enumerate(sizes) if size < _SMALL_VOXELS]
    groups = [small, *([index] for index, size in enumerate(sizes) if size >= _SMALL_VOXELS)]
    done = parallel_map(
        lambda group: {index: function(items[index]) for index in group},
        groups,
        lambda group: sum(sizes[index] for index in group),
    )
    results = {index: result for own in done for index, result in own.items()}
    return [results[index] for index in range(len(items))]


def in_background(task: Callable[[], Returned]) -> Callable[[], Returned]:
    """Gives the task's result whenever it is called. A free thread starts on it before then."""
    pool = _pool.get() or Pool()
    batch = pool.start([(0, task)])
    return lambda: pool.finish(batch)[0]


def voxelwise(
    function: Callable[..., np.ndarray], *images: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """`function(*images)` for a function of single voxels, float32 unless `out` is given.

    Taken slab by slab, it runs on every thread, and its temporary arrays stay small.
    """
    whole = np.empty(images[0].shape, np.float32) if out is None else out

    def fill(slab: slice) -> None:
        if isinstance(function, np.ufunc):
            function(*(image[slab] for image in images), out=whole[slab])
        else:
            whole[slab] = function(*(image[slab] for image in images))

    parallel_map(fill, slabs(whole.shape))
    return whole


def in_place(update: Callable[..., None], *images: np.ndarray) -> None:
    """Hand flat slabs of contiguous images to a kernel that changes some of them."""
    parallel_map(lambda slab: update(*(image[slab].ravel() for image in images)), slabs(images[0].shape))


def summed(function: Callable[..., np.ndarray], *images: np.ndarray) -> float:
    """The sum of what `voxelwise` would give."""
    parts = slabs(images[0].shape)
    return sum(parallel_map(lambda slab: float(function(*(image[slab] for image in images)).sum()), parts))


@cache
def slabs(shape: tuple[int, ...]) -> list[slice]:
    """Ranges of the first axis that are each worth a task."""
    voxels = math.prod(shape)
    count = min(shape[0], 2 * (voxels // (2 * _SLAB_VOXELS) + 1) if voxels > _SLAB_VOXELS else 1)
    return [slice(shape[0] * index // count, shape[0] * (index + 1) // count) for index in range(count)]
