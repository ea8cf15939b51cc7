"""The scanner's response at a lesion: its filters, and what is known of its parameters beforehand."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from petjoint.kernels.lesion_model import Matrices, Optics, filter_matrix, gaussian_matrices
from petjoint.model.psf import FWHM_PER_SIGMA, Psf, with_voxel_width

# In spreads of a sharp edge.
_PASSBAND_SPREADS, _SURROUND_SPREADS = 1.6, 2.0
_PASSBAND_ORDER = 4
# Overshoot grows with the log of the contrast. This share of the contrast keeps that finite in air.
_LEAST_BACKGROUND = 0.01
# That of OSEM without PSF modelling.
USUAL_RINGING = 0.15
# Each unit of ringing widens the best Gaussian by this share, so the blur under it is that much narrower.
WIDENING = 0.11
# For each unit of ringing and of the log of the contrast, within these contrasts.
_NARROWING_PER_CONTRAST, _CONTRASTS, _USUAL_CONTRAST = 0.08, (2, 30), 8.0
# How one lesion's response differs from its scan's: the reconstruction converges by size and contrast.
_RINGING_SD, _WIDTH_SD, _ASPECT_SD = 0.12, 0.04, 0.03
# The radial standard deviation that each mm from the axis adds in quadrature, as a variance, and how
# much that differs between scanners.
_GROWTH, _GROWTH_SD = 5e-5, 3e-5


@dataclass(frozen=True, eq=False)
class Belief:
    """What is expected of the response: a normal distribution, and the blur added off centre.

    The distribution is over the logs of the core's transaxial and axial widths, as shares of the FWHM,
    and the ringing.
    """

    mean: np.ndarray
    covariance: np.ndarray
    added_variance_mm2: np.ndarray
    contrast: float

    def mean_at(self, contrast: float) -> np.ndarray:
        """`mean` holds at one ratio of uptake to background. A hotter lesion converges to a sharper edge."""
        own, usual = (min(max(each, _CONTRASTS[0]), _CONTRASTS[1]) for each in (contrast, self.contrast))
        narrowing = _NARROWING_PER_CONTRAST * self.mean[-1] * math.log(own / usual)
        return self.mean - (narrowing, narrowing, 0)

    @cached_property
    def precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)


@dataclass(frozen=True)
class Expectation:
    """What a scan's lesions are fitted with. `ringing` serves where no phantom gave it."""

    psf: Psf
    ringing: float = USUAL_RINGING
    ringing_sd: float = _RINGING_SD
    aspect_sd: float = _ASPECT_SD

    @cached_property
    def anywhere(self) -> Belief:
        return self.at(None)

    def at(self, from_axis_mm: np.ndarray | None) -> Belief:
        """For a lesion at that x and y from the scanner's axis, where the axis is known."""
        psf, response = self.psf, self.psf.response
        width_sd, added, growth_sd = np.hypot(psf.relative_sd, _WIDTH_SD), np.zeros(3), 0.0
        mean = np.array([-WIDENING, -WIDENING, 1]) * self.ringing
        if response:
            mean = np.append(np.log(response.core_shares), response.ringing)
        if response and from_axis_mm is not None:
            squares = from_axis_mm**2 - response.radius_mm**2 / 2
            added[:2] = _GROWTH * squares
            growth_sd = _GROWTH_SD * squares.mean() / (2 * (psf.fwhm_mm[0] / FWHM_PER_SIGMA) ** 2)
        causes = np.array(
            [
                [width_sd, width_sd, 0],
                [-self.aspect_sd / 3, 2 * self.aspect_sd / 3, 0],
                [growth_sd, 0, 0],
                [-WIDENING * self.ringing_sd, -WIDENING * self.ringing_sd, self.ringing_sd],
            ]
        )
        return Belief(mean, causes.T @ causes, added, response.contrast if response else _USUAL_CONTRAST)


def optics_of(
    sigma_vox: np.ndarray,
    layout: np.ndarray,
    background: np.ndarray,
    contrast: float,
    added_variance_vox: np.ndarray,
) -> Optics:
    """`sigma_vox` is that of the best Gaussian, and `background` fills the outer box."""
    cold = np.maximum(background, 0) + _LEAST_BACKGROUND * contrast
    passband, surround = _ringing_filters(tuple(sigma_vox.tolist()), cold.shape)
    return Optics(layout, sigma_vox, added_variance_vox, passband, surround, cold.astype(np.float32).ravel())


@lru_cache(maxsize=256)
def _ringing_filters(sigma_vox: tuple[float, ...], shape: tuple[int, ...]) -> tuple[Matrices, Matrices]:
    spread_vox = with_voxel_width(np.array(sigma_vox))
    x, y, z = map(_passband, (_PASSBAND_SPREADS * spread_vox).tolist(), shape)
    whole = np.array([(length, 0, length) for length in shape])
    return (x, y, z), gaussian_matrices(_SURROUND_SPREADS * spread_vox, whole, 0.0)


@lru_cache(maxsize=256)
def _passband(sigma_vox: float, length: int) -> np.ndarray:
    """A low-pass filter with a flat top, as repeated deconvolution leaves."""
    reach = int(3.2 * sigma_vox + 1.5)
    gaussian = np.exp(-0.5 * (2 * np.pi * np.fft.rfftfreq(8 * reach) * sigma_vox) ** 2)
    return filter_matrix(np.fft.irfft(1 - (1 - gaussian) ** _PASSBAND_ORDER)[:reach], length, 0, length)
