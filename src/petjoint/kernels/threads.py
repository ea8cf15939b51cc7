"""Running kernels side by side. Work is cut up the same way for any thread count, so results agree."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from petjoint.model.errors import PetjointError

Item = TypeVar("Item")
Returned = TypeVar("Returned")

# Unset in the pool's own threads, so that nested work runs serially and cannot deadlock.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool")
_native_libraries = cache(ThreadpoolController)

_SLAB_VOXELS = 1 << 17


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
    if threads is None and _pool.get(False) is not False:
        yield
        return
    count = thread_count(threads)
    pool = ThreadPoolExecutor(count) if count > 1 else None
    token = _pool.set(pool)
    try:
        # Threaded BLAS would compete with the pool, and its sums depend on its thread count.
        with _native_libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _pool.reset(token)
        if pool:
            pool.shutdown(cancel_futures=True)


def parallel_map(
    function: Callable[[Item], Returned], items: Iterable[Item], cost: Callable[[Item], float] | None = None
) -> list[Returned]:
    """Like `map`, on the enclosing `thread_pool` if there is one. The costliest items start first."""
    items = list(items)
    pool = _pool.get(None)
    if not pool or len(items) < 2:
        return [function(item) for item in items]
    order = sorted(range(len(items)), key=lambda index: -cost(items[index]) if cost else 0)
    futures = {index: pool.submit(function, items[index]) for index in order}
    return [futures[index].result() for index in range(len(items))]


@contextmanager
def meanwhile(task: Callable[[], object]) -> Iterator[None]:
    """Do a task on one of the pool's threads during the block or, without a pool, after it."""
    pool = _pool.get(None)
    finish = pool.submit(task).result if pool else task
    yield
    finish()


def voxelwise(
    function: Callable[..., np.ndarray], *images: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """`function(*images)` for a function of single voxels, float32 unless `out` is given.

    Taken slab by slab, it runs on every thread, and its temporary arrays stay small.
    """
    whole = np.empty(images[0].shape, np.float32) if out is None else out

    def fill(slab: slice) -> None:
        whole[slab] = function(*(image[slab] for image in images))

    parallel_map(fill, slabs(whole.shape))
    return whole


def summed(function: Callable[..., np.ndarray], *images: np.ndarray) -> float:
    """The sum of what `voxelwise` would give."""
    parts = slabs(images[0].shape)
    return sum(parallel_map(lambda slab: float(function(*(image[slab] for image in images)).sum()), parts))


@cache
def slabs(shape: tuple[int, ...]) -> list[slice]:
    """Ranges of the first axis that are each worth a task."""
    voxels = shape[0] * shape[1] * shape[2]
    count = min(shape[0], 2 * (voxels // (2 * _SLAB_VOXELS) + 1) if voxels > _SLAB_VOXELS else 1)
    return [slice(shape[0] * index // count, shape[0] * (index + 1) // count) for index in range(count)]
