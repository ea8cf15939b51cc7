"""Deconvolution, for a blur that is its own adjoint and leaves a flat image flat."""

from collections.abc import Callable

import numpy as np

Blur = Callable[[np.ndarray], np.ndarray]

# As a share of the maximum. It keeps ratios finite, and values clear of denormal numbers, which are slow.
_FLOOR = 1e-12


def richardson_lucy(image: np.ndarray, blur: Blur, iterations: int) -> np.ndarray:
    """t ← t · h ∗ (f / (h ∗ t)), with negative voxels of f taken as 0. It keeps the total."""
    floor = np.float32(max(_FLOOR * float(image.max()), 1e-30))
    measured = np.maximum(image, floor)
    estimate = measured.copy()
    for _ in range(iterations):
        ratio = blur(estimate)
        np.divide(measured, np.maximum(ratio, floor, out=ratio), out=ratio)
        estimate *= blur(ratio)
        np.maximum(estimate, floor, out=estimate)
    estimate[estimate <= 2 * floor] = 0
    return estimate


def van_cittert(
    image: np.ndarray,
    blur: Blur,
    iterations: int,
    *,
    alpha: float,
    stop: float,
    allow_negative: bool,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The reblurred form, t ← t + α · h ∗ (f − h ∗ t), until an update is below `stop` times ‖f‖.

    `weights` says how much each voxel counts in those norms.
    """

    def norm(values: np.ndarray) -> float:
        flat = (values if weights is None else values * weights).ravel()
        return float(np.sqrt(np.einsum("i,i", flat, flat, dtype=float)))

    least_update = stop * norm(image)
    estimate = image.copy()
    for _ in range(iterations):
        residual = blur(estimate)
        updated = blur(np.subtract(image, residual, out=residual))
        updated *= np.float32(alpha)
        updated += estimate
        if not allow_negative:
            np.maximum(updated, 0, out=updated)
        estimate, before = updated, estimate
        if stop and norm(np.subtract(estimate, before, out=before)) <= least_update:
            break
    return estimate
