"""The message passing of affinity propagation (Frey and Dueck 2007)."""

import numpy as np

from petjoint.kernels.compiling import kernel, summing_kernel


@summing_kernel
def find_exemplars(similarity: np.ndarray, damping: float, max_iterations: int, patience: int) -> np.ndarray:
    """Which points are exemplars, once they have stayed the same for `patience` iterations.

    The diagonal of `similarity` holds each point's preference for being one.
    """
    count = similarity.shape[0]
    # Row k holds every point's messages with candidate k. Each point's best and second best
    # candidates are then running maxima across rows, which vectorise.
    suitability = np.ascontiguousarray(similarity.T)
    responsibility, availability = np.zeros_like(suitability), np.zeros_like(suitability)
    exemplars = np.zeros(count, np.bool_)
    unchanged = 0
    best, second = np.full(count, -np.inf), np.full(count, -np.inf)
    for k in range(count):
        _rank(suitability[k], availability[k], best, second)
    for _ in range(max_iterations):
        next_best, next_second = np.full(count, -np.inf), np.full(count, -np.inf)
        unchanged += 1
        for k in range(count):
            suits, responsible, available = suitability[k], responsibility[k], availability[k]
            support = 0.0
            for i in range(count):
                favourite, runner_up = best[i], second[i]
                rival = runner_up if available[i] + suits[i] >= favourite else favourite
                responsible[i] = damping * responsible[i] + (1 - damping) * (suits[i] - rival)
                support += max(responsible[i], 0.0)
            support += min(responsible[k], 0.0)
            own = damping * available[k] + (1 - damping) * (support - responsible[k])
            for i in range(count):
                offered = min(support - max(responsible[i], 0.0), 0.0)
                available[i] = damping * available[i] + (1 - damping) * offered
            available[k] = own
            _rank(suits, available, next_best, next_second)
            if (own + responsible[k] > 0) != exemplars[k]:
                exemplars[k], unchanged = not exemplars[k], 0
        best, second = next_best, next_second
        if unchanged >= patience and exemplars.any():
            break
    return exemplars


@kernel
def _rank(suits: np.ndarray, available: np.ndarray, best: np.ndarray, second: np.ndarray) -> None:
    """Let one more candidate compete for each point's two highest appeals."""
    for i in range(suits.size):
        appeal, highest = available[i] + suits[i], best[i]
        second[i] = min(max(second[i], appeal), highest)
        # In the other order, max compiles to a masked store, which is slow.
        best[i] = max(appeal, highest)
