"""RBV repeated, with its own last result as the synthetic image, so that it needs no regions."""

import numpy as np

from petjoint.kernels.blur import blur, convolve, low_pass
from petjoint.kernels.compiling import kernel
from petjoint.kernels.flattening import flatten_planes
from petjoint.kernels.threads import in_place, parallel_map, slabs, voxelwise

_MOMENTUM = np.float32(0.7)
# Each step amplifies what noise is left. Differences of up to this many standard deviations are flattened.
_RIPPLE_SDS, _FLATTENING, _LEAST_RELATIVE_SD = 1.2, 0.12, 0.02
# In PSF widths.
_FINEST = 0.4
_LEAST_UPTAKE = np.float32(1e-3)


def sharpen(image: np.ndarray, sigma_vox: np.ndarray, relative_sd: float, steps: int) -> np.ndarray:
    """An image that blurs to this one, in which typical tissue is 1 and had that much noise.

    The given image is overwritten.
    """
    # Detail finer than the PSF passes is noise, and would be amplified the most.
    voxelwise(np.positive, convolve(image, low_pass(_FINEST * sigma_vox)), out=image)
    guess = sharp = voxelwise(lambda part: np.maximum(part, _LEAST_UPTAKE), image)
    for step in range(steps):
        roots = blur(guess, sigma_vox)
        in_place(_correct_and_root, roots, image, guess)
        before, sharp = sharp, _flattened_square(roots, _RIPPLE_SDS * max(relative_sd, _LEAST_RELATIVE_SD))
        if step < steps - 1:
            in_place(_carry_on, before, sharp)
            guess = before
    # Only what is positive can be sharpened by ratios. The rest stays as it is.
    return voxelwise(lambda part, seen: part + np.minimum(seen - _LEAST_UPTAKE, 0), sharp, image, out=sharp)


@kernel
def _correct_and_root(blurred: np.ndarray, seen: np.ndarray, guess: np.ndarray) -> None:
    """Noise is about the same everywhere in the square root."""
    for i in range(seen.size):
        blurred[i] = np.sqrt(max(seen[i], _LEAST_UPTAKE) * guess[i] / blurred[i])


@kernel
def _carry_on(old: np.ndarray, new: np.ndarray) -> None:
    for i in range(new.size):
        old[i] = max(new[i] + _MOMENTUM * (new[i] - old[i]), new[i] / np.float32(2))


def _flattened_square(image: np.ndarray, softness: float) -> np.ndarray:
    flat = np.empty_like(image)
    parallel_map(
        lambda slab: flatten_planes(image, softness, _FLATTENING, slab.start, slab.stop, flat),
        slabs(image.shape),
    )
    return flat
