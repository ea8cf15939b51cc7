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
    return (_REACH_SIGMAS * np.asarray(sigma_vox) + 0.5).astype(int)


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
    """Filter along each spatial axis, given the centre and one side of each axis's float32 filter."""
    stack = np.ascontiguousarray(image, dtype=np.float32).reshape(-1, *image.shape[-3:])
    filtered = np.empty_like(stack)
    x_taps, y_taps, z_taps = taps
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
def _convolve_flat(source: np.ndarray, first: int, stride: int, taps: np.ndarray, out: np.ndarray) -> None:
    """out[i] = the filter centred on source[first + i], with its taps `stride` apart."""
    centre = source[first:]
    for i in range(out.size):
        out[i] = taps[0] * centre[i]
    for tap in range(1, taps.size):
        before, after, weight = source[first - tap * stride :], source[first + tap * stride :], taps[tap]
        for i in range(out.size):
            out[i] += weight * (before[i] + after[i])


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
    planes, out_planes = stack.reshape(volumes, nx, area), out.reshape(volumes, nx, area)
    along_x = np.empty((ny + 2 * y_reach) * nz, np.float32)
    along_y = np.empty(area, np.float32)
    padded = np.empty(ny * row, np.float32)
    along_z = np.empty(ny * row - 2 * z_reach, np.float32)
    inner = along_x[y_reach * nz : y_reach * nz + area]
    for volume in range(volumes):
        for x in range(first, last):
            centre = planes[volume, x]
            for i in range(area):
                inner[i] = x_taps[0] * centre[i]
            for tap in range(1, x_taps.size):
                before, after = planes[volume, _mirror(x - tap, nx)], planes[volume, _mirror(x + tap, nx)]
                weight = x_taps[tap]
                for i in range(area):
                    inner[i] += weight * (before[i] + after[i])
            for tap in range(1, y_reach + 1):
                for y in (-tap, ny - 1 + tap):
                    _copy(inner, _mirror(y, ny) * nz, along_x, (y + y_reach) * nz, nz)
            _convolve_flat(along_x, y_reach * nz, nz, y_taps, along_y)
            for y in range(ny):
                _copy(along_y, y * nz, padded, y * row + z_reach, nz)
            for tap in range(1, z_reach + 1):
                for z in (-tap, nz - 1 + tap):
                    mirrored = _mirror(z, nz)
                    for y in range(ny):
                        padded[np.uint64(y * row + z_reach + z)] = along_y[np.uint64(y * nz + mirrored)]
            _convolve_flat(padded, z_reach, 1, z_taps, along_z)
            plane = out_planes[volume, x]
            for y in range(ny):
                _copy(along_z, y * row, plane, y * nz, nz)


@kernel
def _copy(source: np.ndarray, source_at: int, target: np.ndarray, target_at: int, count: int) -> None:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    for i in range(count):
        target[np.uint64(target_at + i)] = source[np.uint64(source_at + i)]
