"""A time-of-flight scanner and its reconstruction, slice by slice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from petjoint.kernels.blur import blur
from petjoint.model.errors import PetjointError
from petjoint.model.patch import box_around, grow_box
from petjoint.model.psf import FWHM_PER_SIGMA

Reconstruction = Literal["osem", "psf", "penalised"]

# The detectors' blur, and the distance between time-of-flight bins, as multiples of the FWHM asked for.
_DETECTOR, _FLIGHT = 0.7, 7.0
# What each mm from the axis adds in quadrature to the radial FWHM.
_GROWTH = 0.02
_SUBSETS, _VIEWS_PER_SUBSET = 12, 8
# Scatter and randoms, as a share of the mean of the bins with true counts.
_BACKGROUND = 0.3
_EDGE_SPARING = 2.0
_TRIAL_SLICES, _TRIAL_COUNTS = 8, 300.0


@dataclass(frozen=True)
class _Recipe:
    """The filter is a multiple of the FWHM asked for."""

    name: str
    iterations: int
    models_psf: bool
    filter: float
    penalty: float = 0.0


_RECIPES = {
    "osem": _Recipe("OSEM TOF", 3, False, 0.7),
    "psf": _Recipe("OSEM PSF TOF", 4, True, 0.4),
    "penalised": _Recipe("BSREM TOF", 8, True, 0.0, 0.006),
}


@dataclass(frozen=True, eq=False)
class Tomograph:
    """Its axis runs through the image's middle. `noise` is the relative SD in `flat` background."""

    reconstruction: str
    sigma_vox: np.ndarray
    spacing_mm: np.ndarray
    noise: float
    seed: int

    def __post_init__(self) -> None:
        if self.reconstruction not in _RECIPES:
            choices = ", ".join(get_args(Reconstruction))
            raise PetjointError(f"Cannot reconstruct by {self.reconstruction!r}. Choose from {choices}.")

    @property
    def name(self) -> str:
        return _RECIPES[self.reconstruction].name

    def scan(self, activity: np.ndarray, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image without noise and with it."""
        box = grow_box(box_around(activity > 0), np.ceil(3 * self.sigma_vox), activity.shape)
        x_mm, y_mm = (
            (np.arange(n)[side] - (n - 1) / 2) * step
            for n, side, step in zip(activity.shape[:2], box, self.spacing_mm, strict=False)
        )
        scale, flat = activity.max(), flat[box]
        rays = _Rays(x_mm, y_mm, self.sigma_vox, self.spacing_mm, _RECIPES[self.reconstruction])
        expected, background = rays.measure(activity[box] / scale)
        random = np.random.default_rng([self.seed, 1])

        def counted(sinograms: np.ndarray, counts: float) -> np.ndarray:
            return (random.poisson(sinograms * (counts / background)) * (background / counts)).astype(
                np.float32
            )

        noiseless = np.zeros_like(activity)
        noiseless[box] = scale * rays.reconstruct(expected, background)
        noisy = noiseless.copy()
        if self.noise:
            # Noise falls with the root of the counts, so a few slices tell how many are needed.
            first = max(int(flat.sum(axis=(0, 1)).argmax()) - _TRIAL_SLICES // 2, 0)
            few = np.s_[..., first : first + _TRIAL_SLICES]
            clean, trial = (
                rays.reconstruct(each, background)
                for each in (expected[few], counted(expected[few], _TRIAL_COUNTS))
            )
            where = flat[few] if flat[few].any() else activity[box][few] >= 0
            found = float((trial - clean)[where].std() / clean[where].mean())
            noisy[box] = scale * rays.reconstruct(
                counted(expected, _TRIAL_COUNTS * (found / self.noise) ** 2), background
            )
        return noiseless, noisy


@dataclass(frozen=True, eq=False)
class _Rays:
    """Sinograms have axes for the subset, the bin and the slice. Bins run over view, flight and offset."""

    x_mm: np.ndarray
    y_mm: np.ndarray
    sigma_vox: np.ndarray
    spacing_mm: np.ndarray
    recipe: _Recipe

    @cached_property
    def _offsets_mm(self) -> np.ndarray:
        count = np.ceil(np.hypot(abs(self.x_mm).max(), abs(self.y_mm).max()) / self.spacing_mm[0]) + 1
        return np.arange(-count, count + 1) * self.spacing_mm[0]

    @cached_property
    def _projectors(self) -> list[sparse.csr_array]:
        """Each voxel is shared between the two nearest offsets and the two nearest times of flight."""
        x, y = (each.ravel() for each in np.meshgrid(self.x_mm, self.y_mm, indexing="ij"))
        edge_mm, offsets = self._offsets_mm[-1], self._offsets_mm.size
        flight_mm = _FLIGHT * FWHM_PER_SIGMA * self.sigma_vox[0] * self.spacing_mm[0]
        flights, views = int(2 * edge_mm / flight_mm) + 2, np.arange(_VIEWS_PER_SUBSET)[:, None]
        voxels, projectors = np.tile(np.arange(x.size), 4 * _VIEWS_PER_SUBSET), []
        # In an order that keeps successive subsets apart.
        for subset in 5 * np.arange(_SUBSETS) % _SUBSETS:
            angles = np.pi * (views + subset / _SUBSETS) / _VIEWS_PER_SUBSET
            offset, across = np.divmod(
                (x * np.cos(angles) + y * np.sin(angles) + edge_mm) / self.spacing_mm[0], 1
            )
            flight, along = np.divmod((y * np.cos(angles) - x * np.sin(angles) + edge_mm) / flight_mm, 1)
            bins = [
                ((views * flights + flight + j) * offsets + offset + i).astype(int)
                for i, j in np.ndindex(2, 2)
            ]
            shares = [abs(1 - i - across) * abs(1 - j - along) for i, j in np.ndindex(2, 2)]
            shape = (_VIEWS_PER_SUBSET * flights * offsets, x.size)
            projectors.append(
                sparse.csr_array((np.ravel(shares), (np.ravel(bins), voxels)), shape, np.float32)
            )
        return projectors

    def measure(self, activity: np.ndarray) -> tuple[np.ndarray, float]:
        """The expected sinograms, and the scatter and randoms in each of their bins."""
        slices, at_mm = activity.shape[2], self._offsets_mm
        blurred = blur(activity, _DETECTOR * self.sigma_vox).reshape(-1, slices)
        # Rays far from the axis cross the crystals at a slant. One step of diffusion for each part of that.
        variances = (_GROWTH * (at_mm[1:] + at_mm[:-1]) / 2 / FWHM_PER_SIGMA / self.spacing_mm[0]) ** 2
        steps = int(3 * variances.max()) + 1
        trues = np.array([each @ blurred for each in self._projectors]).reshape(-1, at_mm.size, slices)
        for _ in range(steps):
            flow = np.diff(trues, axis=1) * (variances / 2 / steps).astype(np.float32)[:, None]
            trues[:, :-1] += flow
            trues[:, 1:] -= flow
        background = _BACKGROUND * float(trues[trues > 0].mean())
        return trues.reshape(_SUBSETS, -1, slices) + np.float32(background), background

    def reconstruct(self, sinograms: np.ndarray, background: float) -> np.ndarray:
        recipe, shape = self.recipe, (self.x_mm.size, self.y_mm.size, sinograms.shape[2])
        modelled_vox = _DETECTOR * self.sigma_vox * recipe.models_psf
        start = (
            (sinograms.mean() - background) * sinograms.shape[1] / (_VIEWS_PER_SUBSET * shape[0] * shape[1])
        )
        image = np.full(shape, max(start, 1e-3 * background), np.float32)
        for _ in range(recipe.iterations):
            for projector, counts in zip(self._projectors, sinograms, strict=True):
                foreseen = projector @ blur(image, modelled_vox).reshape(-1, shape[2]) + np.float32(
                    background
                )
                factors = (
                    blur((projector.T @ (counts / foreseen)).reshape(shape), modelled_vox) / _VIEWS_PER_SUBSET
                )
                if recipe.penalty:
                    factors = np.maximum(factors - recipe.penalty * _relative_differences(image), 0.01)
                image *= factors
        return blur(image, recipe.filter * self.sigma_vox)


def _relative_differences(image: np.ndarray) -> np.ndarray:
    """The gradient of the penalty of Nuyts et al. (2002), over each voxel's six neighbours."""
    gradient = np.zeros_like(image)
    for axis in range(3):
        values, slopes = np.moveaxis(image, axis, 0), np.moveaxis(gradient, axis, 0)
        first, second = values[:-1], values[1:]
        common = first + second + _EDGE_SPARING * np.abs(first - second) + np.float32(1e-9)
        ratio = (first - second) / common
        slopes[:-1] += ratio * (1 + 2 * second / common)
        slopes[1:] -= ratio * (1 + 2 * first / common)
    return gradient
