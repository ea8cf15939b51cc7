"""A first estimate that cannot do much harm: each scale is removed only where noise explains it."""

from functools import partial

import numpy as np

from petjoint.kernels.blur import blur, convolve, low_pass
from petjoint.kernels.compiling import kernel
from petjoint.kernels.threads import in_place, voxelwise
from petjoint.restoration.noise import Noise

# In grains: where each band ends, and how far around a voxel its power is averaged.
_BANDS, _WINDOW = (0.4, 0.8, 1.6), 1.3
# A local power is a rough estimate, and the rougher the coarser its band. So a band is all noise up to the
# noise's own power, and this many times as much again for each grain of its width.
_MARGIN_PER_GRAIN = 0.85


def shrink_bands(stabilised: np.ndarray, noise: Noise, grain_vox: np.ndarray) -> np.ndarray:
    """The image with the share (noise's power / local power)² of each band taken away.

    The share that minimises Stein's estimate of the error is that ratio itself. Squaring it errs towards
    leaving detail alone.
    """
    kept, finer, finer_taps = stabilised.copy(), stabilised, [np.ones(1)] * 3
    for width in _BANDS:
        taps = low_pass(width * grain_vox)
        coarser = convolve(stabilised, taps)
        of_noise = noise.covariance_after(finer_taps, finer_taps) + noise.covariance_after(taps, taps)
        of_noise -= 2 * noise.covariance_after(finer_taps, taps)
        band = voxelwise(np.subtract, finer, coarser)
        power = blur(voxelwise(np.square, band), _WINDOW * grain_vox)
        margin = 1 + _MARGIN_PER_GRAIN * width
        in_place(partial(_remove_noise, np.float32(margin * of_noise)), kept, band, power, noise.local_sd)
        finer, finer_taps = coarser, taps
    return kept


@kernel
def _remove_noise(
    of_noise: np.float32, image: np.ndarray, band: np.ndarray, power: np.ndarray, sd: np.ndarray
) -> None:
    for i in range(image.size):
        expected = of_noise * sd[i] * sd[i]
        image[i] -= band[i] * (expected / max(power[i], expected + np.float32(1e-12))) ** 2
