"""The scanner's resolution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.model.earl import EarlFilter
from petjoint.model.errors import PetjointError

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
FWHM_LIMITS_MM = (0.2, 30.0)
_FWHM_LIMITS_VOX = (0.4, 25.0)
GIVEN_RELATIVE_SD = 0.03


@dataclass(frozen=True)
class Psf:
    """The Gaussian that takes voxel-averaged true activity to the image.

    Attributes
    ----------
    fwhm_mm
        Full width at half maximum along the scanner's x, y and z.
    relative_sd
        Standard deviation of the width, as a share of it.
    origin
        "given", "phantom" or "estimated".
    earl_filters
        What the same phantom says of reaching each of EARL's standards, if its fill was known.
    """

    fwhm_mm: tuple[float, float, float]
    relative_sd: float = GIVEN_RELATIVE_SD
    origin: str = "given"
    earl_filters: tuple[EarlFilter, ...] = ()

    def __post_init__(self) -> None:
        least, most = FWHM_LIMITS_MM
        if len(self.fwhm_mm) != 3 or not all(least <= width <= most for width in self.fwhm_mm):
            shown = self.fwhm_mm[:1] if self.fwhm_mm == self.fwhm_mm[:1] * 3 else self.fwhm_mm
            raise PetjointError(
                f"A FWHM of {', '.join(f'{width:g}' for width in shown)} mm makes no sense. Give one "
                f"width, or three for x, y and z, each from {least:g} to {most:g} mm."
            )

    @classmethod
    def of(cls, fwhm_mm: Fwhm) -> Psf:
        """The PSF that a user means by one width or by three."""
        if isinstance(fwhm_mm, Psf):
            return fwhm_mm
        try:
            widths = np.asarray(fwhm_mm, dtype=float).ravel().tolist()
        except (TypeError, ValueError):
            raise PetjointError(
                f"The FWHM {fwhm_mm!r} is not a number. Give it in mm, as one width or three for x, y and z."
            ) from None
        return cls(tuple(widths * 3 if len(widths) == 1 else widths))

    @classmethod
    def within_limits(cls, fwhm_mm: np.ndarray | float) -> Psf:
        """For computed widths, which should never be refused."""
        return cls.of(np.clip(fwhm_mm, *FWHM_LIMITS_MM).tolist())

    @property
    def mean_fwhm_mm(self) -> float:
        return float(np.cbrt(np.prod(self.fwhm_mm)))

    def sigma_vox(self, spacing_mm: np.ndarray) -> np.ndarray:
        """The standard deviation along each axis of an image in the working layout."""
        fwhm_vox = np.asarray(self.fwhm_mm) / spacing_mm
        if not _FWHM_LIMITS_VOX[0] <= fwhm_vox.max() <= _FWHM_LIMITS_VOX[1]:
            raise PetjointError(
                f"A FWHM of {self.mean_fwhm_mm:.3g} mm makes no sense for voxels of "
                f"{' × '.join(f'{side:.3g}' for side in spacing_mm)} mm. Check that both are in mm."
            )
        return fwhm_vox / FWHM_PER_SIGMA


def with_voxel_width(sigma_vox: np.ndarray) -> np.ndarray:
    """How far a sharp edge spreads in the image: by the PSF, and by being averaged over a voxel."""
    return np.sqrt(sigma_vox**2 + 1 / 12)


Fwhm = float | Sequence[float] | Psf
