"""The one blur: a separable symmetric filter that mirrors the image at its edges."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from petjoint.kernels.compiling import kernel
from petjoint.kernels.threads import parallel_map, slabs

_REACH_SIGMAS = 4.0


def blur(image: np.ndarray, sigma_vox: Sequence[float] | np.ndarray) -> np.ndarray:
    """`scipy.ndimage.gaussian_filter` with its defaults, in float32 and several times faster.

    A 4D array is a stack of volumes along its first axis. Mirroring keeps the total, and makes
    the blur its own adjoint.
    """
    return convolve(image, [gaussian_taps(sigma) for sigma in np.asarray(sigma_vox, float).tolist()])


def reach_vox(sigma_vox: Sequence[float] | np.ndarray) -> np.ndarray:
    """How far `blur` spreads a voxel along each axis."""
    return np.array([gaussian_taps(sigma).size - 1 for sigma in sigma_vox])


@lru_cache(maxsize=256)
def gaussian_taps(sigma_vox: float) -> np.ndarray:
    """The centre and one side of a Gaussian filter that sums to 1."""
    return _gaussian_taps(float(sigma_vox))


@kernel
def _gaussian_taps(sigma_vox: float) -> np.ndarray:
    taps, total = np.empty(int(_REACH_SIGMAS * sigma_vox + 0.5) + 1), -1.0
    for tap in range(taps.size):
        taps[tap] = np.exp(-0.5 * (tap / max(sigma_vox, 1e-6)) ** 2)
        total += 2 * taps[tap]
    return (taps / total).astype(np.float32)


@kernel
def blurred(image: np.ndarray, sigma_vox: np.ndarray, factor: float) -> np.ndarray:
    """`blur` by that factor times the widths, for other kernels to call."""
    (nx, ny, nz), out = image.shape, np.empty_like(image)
    x, y, z = [_gaussian_taps(factor * sigma) for sigma in sigma_vox]
    _convolve_planes(image.reshape(1, nx, ny, nz), x, y, z, np.int64(0), nx, out.reshape(1, nx, ny, nz))
    return out


def low_pass(sigma_vox: np.ndarray) -> list[np.ndarray]:
    """For `convolve`: twice a Gaussian less the same applied twice, which leaves coarse detail whole."""
    filters = []
    for gaussian in map(gaussian_taps, sigma_vox.tolist()):
        twice = np.convolve(both_sides(gaussian), both_sides(gaussian))[2 * gaussian.size - 2 :]
        taps = (2 * np.pad(gaussian, (0, gaussian.size - 1)) - twice)[: gaussian.size + 1]
        filters.append(taps / both_sides(taps).sum())
    return filters


def both_sides(taps: np.ndarray) -> np.ndarray:
    return np.concatenate([taps[:0:-1], taps])


def convolve(image: np.ndarray, taps: Sequence[np.ndarray]) -> np.ndarray:
    """Filter along each spatial axis, given the centre and one side of each axis's filter."""
    stack = np.require(image, np.float32, ["C", "W"]).reshape(-1, *image.shape[-3:])
    filtered = np.empty_like(stack)
    x_taps, y_taps, z_taps = (np.asarray(each, np.float32) for each in taps)
    parallel_map(
        lambda slab: _convolve_planes(stack, x_taps, y_taps, z_taps, slab.start, slab.stop, filtered),
        slabs(stack.shape[1:]),
    )
    return filtered.reshape(image.shape)


@kernel
def _mirror(index: int, length: int) -> int:
    while index < 0 or index >= length:
        index = -index - 1 if index < 0 else 2 * length - index - 1
    return index


@kernel
def _add_rows(source: np.ndarray, starts: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the weighted rows of `source`, of which `starts` has a pair for each tap."""
    # Two taps at a time halve the loads and stores of `out`.
    centre, a, b = source[starts[0, 0] :], source[starts[-1, 0] :], source[starts[-1, 1] :]
    weight, other = taps[0], taps[-1] if taps.size % 2 == 0 else np.float32(0)
    for i in range(out.size):
        out[i] = weight * centre[i] + other * (a[i] + b[i])
    for tap in range(1, taps.size - 1, 2):
        a, b, weight = source[starts[tap, 0] :], source[starts[tap, 1] :], taps[tap]
        c, d, other = source[starts[tap + 1, 0] :], source[starts[tap + 1, 1] :], taps[tap + 1]
        for i in range(out.size):
            out[i] += weight * (a[i] + b[i]) + other * (c[i] + d[i])


@kernel
def _row_starts(reach: int, stride: int) -> np.ndarray:
    """For `_add_rows`, in a source that is padded by the reach."""
    starts = np.empty((reach + 1, 2), np.int64)
    for tap in range(reach + 1):
        starts[tap, 0], starts[tap, 1] = (reach - tap) * stride, (reach + tap) * stride
    return starts


@kernel
def _convolve_planes(
    stack: np.ndarray,
    x_taps: np.ndarray,
    y_taps: np.ndarray,
    z_taps: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    # Planes are padded and filtered as one long row, which vectorises however short the axes are.
    volumes, nx, ny, nz = stack.shape
    y_reach, z_reach = y_taps.size - 1, z_taps.size - 1
    area, row = ny * nz, nz + 2 * z_reach
    planes, out_planes = stack.reshape(volumes, nx * area), out.reshape(volumes, nx, area)
    x_starts = _row_starts(x_taps.size - 1, area)
    y_starts, z_starts = _row_starts(y_reach, nz), _row_starts(z_reach, np.int64(1))
    along_x = np.empty((ny + 2 * y_reach) * nz, np.float32)
    along_y = np.empty(area, np.float32)
    padded = np.empty(ny * row, np.float32)
    along_z = np.empty(ny * row - 2 * z_reach, np.float32)
    inner = along_x[y_reach * nz : y_reach * nz + area]
    for volume in range(volumes):
        for x in range(first, last):
            for tap in range(x_taps.size):
                x_starts[tap, 0], x_starts[tap, 1] = _mirror(x - tap, nx) * area, _mirror(x + tap, nx) * area
            _add_rows(planes[volume], x_starts, x_taps, inner)
            for tap in range(1, y_reach + 1):
                for y in (-tap, ny - 1 + tap):
                    _copy(inner, _mirror(y, ny) * nz, along_x, (y + y_reach) * nz, nz)
            _add_rows(along_x, y_starts, y_taps, along_y)
            for y in range(ny):
                _copy(along_y, y * nz, padded, y * row + z_reach, nz)
            for tap in range(1, z_reach + 1):
                for z in (-tap, nz - 1 + tap):
                    mirrored = _mirror(z, nz)
                    for y in range(ny):
                        padded[np.uint64(y * row + z_reach + z)] = along_y[np.uint64(y * nz + mirrored)]
            _add_rows(padded, z_starts, z_taps, along_z)
            plane = out_planes[volume, x]
            for y in range(ny):
                _copy(along_z, y * row, plane, y * nz, nz)


@kernel
def _copy(source: np.ndarray, source_at: int, target: np.ndarray, target_at: int, count: int) -> None:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    for i in range(count):
        target[np.uint64(target_at + i)] = source[np.uint64(source_at + i)]
