"""Deciding which hot regions hold lesions, and giving each lesion a first outline."""

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import convolve
from petjoint.kernels.threads import parallel_map
from petjoint.lesions.detection.hot_regions import MASS_ML, find_hot_regions
from petjoint.lesions.detection.outlines import tight, trace, without_specks
from petjoint.lesions.detection.splitting import split_at_necks
from petjoint.lesions.surroundings import continue_inwards, distance_from
from petjoint.model.patch import Patch, box_start, grow_box
from petjoint.model.psf import Psf
from petjoint.restoration.body import LEAST_PEAK, SOFT_TISSUE, sample
from petjoint.restoration.denoising import has_removable_noise
from petjoint.restoration.scene import Scene

_LEAST_FWHM_VOXELS = 1.7
# In FWHM from a region: how far its spill reaches, and where the ring of its surroundings ends.
_SPILL_REACH, _RING_REACH = 0.6, 1.6
# A lesion's peak is this many times the upper quartile of its ring.
_LEAST_CONTRAST = 1.35
# Among the million places where noise could pose as a lesion, it reaches about 5 standard deviations.
# Strong noise has a long upper tail even after the transform, and reaches more.
_LEAST_SIGNIFICANCE, _TAIL_PER_GAIN, _LONGEST_TAIL = 5.5, 2.0, 1.6
# Where normal uptake varies, vessels and marrow stand out too. A lesion then needs a higher peak, in
# multiples of typical tissue, or else a high contrast, as a nodule in the lung has. A mass needs less.
_PEAK_PER_SPREAD, _PEAK_AMONG_CLUTTER, _CONTRAST_AMONG_CLUTTER = 16.0, 4.8, 2.8
_MASS_CONTRAST = 2.0


def find_outlines(scene: Scene, denoised: np.ndarray, psf: Psf) -> list[Patch]:
    """A mask for each lesion. No two overlap."""
    # Voxels blur too, and an outline made of them can be no finer.
    psf = Psf.within_limits(np.maximum(psf.fwhm_mm, _LEAST_FWHM_VOXELS * np.cbrt(scene.spacing_mm.prod())))
    regions = find_hot_regions(scene, denoised, psf.mean_fwhm_mm)
    # Organs come last, and leave the lesions inside them their own voxels.
    owners = np.zeros(scene.shape, np.int32)
    for number, region in reversed(list(enumerate(regions, 1))):
        owners[region.box][region.values] = number
    tracer = _Tracer(scene, denoised, psf, owners)
    found = parallel_map(
        lambda numbered: tracer.lesions_in(*numbered),
        enumerate(regions, 1),
        lambda numbered: numbered[1].values.size,
    )
    return _with_cores_settled([outline for outlines in found for outline in outlines], scene.shape)


def _with_cores_settled(outlines: list[Patch], shape: tuple[int, ...]) -> list[Patch]:
    """Regions are traced one by one, so a cold core can have been claimed twice, or in part not at all."""
    taken = np.zeros(shape, bool)
    # What two rims enclose goes to the smaller, which is the inner one.
    smallest_first = sorted(outlines, key=lambda outline: outline.values.size)
    for outline in smallest_first:
        outline.values[taken[outline.box]] = False
        taken[outline.box] |= outline.values
    # A hot speck in a core was left to itself. If it has proved no lesion, it is core.
    for outline in smallest_first:
        holes = ndimage.binary_fill_holes(outline.values) & ~taken[outline.box]
        outline.values[holes] = taken[outline.box][holes] = True
    return [outline for outline in outlines if outline.values.any()]


class _Tracer:
    """Outlines the lesions in one hot region at a time."""

    def __init__(self, scene: Scene, denoised: np.ndarray, psf: Psf, owners: np.ndarray) -> None:
        self._scene, self._denoised, self._psf, self._owners = scene, denoised, psf, owners
        self._fwhm_vox = np.asarray(psf.fwhm_mm) / scene.spacing_mm
        self._noise = scene.noise if has_removable_noise(scene) else None
        tissue = sample(denoised)
        quantiles = np.quantile(np.append(tissue[tissue > SOFT_TISSUE], 1), np.linspace(0, 1, 21))
        # The narrowest quarter of the histogram is near zero for a phantom, however many compartments it has.
        spread = float((quantiles[5:] - quantiles[:-5]).min())
        self._least_peak = min(LEAST_PEAK + _PEAK_PER_SPREAD * spread, _PEAK_AMONG_CLUTTER)

    def lesions_in(self, number: int, region: Patch) -> list[Patch]:
        scene = self._scene
        box = grow_box(region.box, np.ceil(_RING_REACH * self._fwhm_vox).astype(int) + 1, scene.shape)
        denoised, owners = self._denoised[box], self._owners[box]
        own = owners == number
        # Most regions are far too faint, even against the coldest third of their box.
        cold = np.quantile(denoised[::2, ::2, ::2], 0.33).astype(np.float32)
        if not (
            own.any()
            and self._stands_out(denoised[own], cold)
            and self._significance(region, np.full(region.values.shape, cold)) > _LEAST_SIGNIFICANCE / 2
        ):
            return []
        away = distance_from(region.within(box), scene.spacing_mm) / self._psf.mean_fwhm_mm
        # Other regions are no part of the surroundings, unless they are all there is: an organ.
        clear = (away > _SPILL_REACH) & (owners == 0)
        if 2 * (clear & (away < _RING_REACH)).sum() <= ((away > _SPILL_REACH) & (away < _RING_REACH)).sum():
            clear = away > _SPILL_REACH
        ring = denoised[clear & (away < _RING_REACH)]
        if not ring.size:
            return []
        upper = float(np.quantile(ring, 0.75))
        if not self._stands_out(denoised[own], upper):
            return []

        excess = denoised - continue_inwards(denoised, clear, self._psf.sigma_vox(scene.spacing_mm))
        traced = trace(excess, own, self._fwhm_vox)
        if not traced.any():
            return []
        territory = (own | traced) & ((owners == 0) | own)
        # The gaps that lesions leave in an organ or a mass are no necks.
        holds_lesions = np.count_nonzero(own) < np.count_nonzero(region.values)
        parts = [territory] if holds_lesions else split_at_necks(excess, territory, traced, scene.spacing_mm)
        masks = [trace(excess, part, self._fwhm_vox) for part in parts] if len(parts) > 1 else [traced]
        return [
            tight(mask, box_start(box))
            for mask in (without_specks(mask & part) for mask, part in zip(masks, parts, strict=True))
            if mask.any()
            and self._stands_out(denoised[mask], upper)
            and self._significance(Patch(box, mask), denoised - excess) > _LEAST_SIGNIFICANCE
        ]

    def _stands_out(self, uptakes: np.ndarray, surroundings: float) -> bool:
        peak, is_mass = uptakes.max(), uptakes.size * self._scene.voxel_ml > MASS_ML
        contrast = peak / max(surroundings, 1e-6)
        among_clutter = peak > LEAST_PEAK and contrast > (
            _MASS_CONTRAST if is_mass else _CONTRAST_AMONG_CLUTTER
        )
        return bool(contrast > _LEAST_CONTRAST and (peak > self._least_peak or among_clutter))

    def _significance(self, mask: Patch, background: np.ndarray) -> float:
        """How far the measured voxels exceed the background, in standard deviations of their sum."""
        noise = self._noise
        if noise is None:
            return np.inf
        inside = mask.values
        measured, expected = self._scene.measured[mask.box][inside], background[inside]
        sd = noise.local_sd[mask.box] * inside
        variance = float((sd * convolve(sd, [along.astype(np.float32) for along in noise.correlation])).sum())
        return (
            float((noise.transform.forward(measured) - noise.transform.forward(expected)).sum())
            / variance**0.5
            / min(1 + _TAIL_PER_GAIN * noise.transform.gain, _LONGEST_TAIL)
        )
