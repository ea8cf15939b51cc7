"""The scanner's resolution."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from petjoint.model.earl import EarlFilter
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
FWHM_LIMITS_MM = (0.2, 30.0)
_FWHM_LIMITS_VOX = (0.4, 25.0)
GIVEN_RELATIVE_SD = 0.03
# The FWHM leaves out the voxel's own width, so a small change of that hardly matters.
_VOXEL_TOLERANCE = 0.12
# As Siemens, Philips, Canon and United Imaging write it, and GE's SharpIR and Q.Clear.
_PSF_MODELLING = re.compile(r"(?i)psf|truex|sharpir|vp(hd|fx)-?s|qc(hd|fx)|q\.?clear|bsrem")


@dataclass(frozen=True)
class Response:
    """How a reconstruction departs from its best Gaussian, as a phantom shows it.

    Attributes
    ----------
    ringing
        The strength of the overshoot: about 0.2 for OSEM, and 1 with PSF modelling.
    core_shares
        The transaxial and axial widths of the blur under the overshoot, as shares of the FWHM.
    radius_mm, contrast
        How far from the scanner's axis these hold, and at what ratio of uptake to background in the scan.
    """

    ringing: float
    core_shares: tuple[float, float]
    radius_mm: float
    contrast: float

    def __post_init__(self) -> None:
        shares_hold = len(self.core_shares) == 2 and all(0.2 < share < 2 for share in self.core_shares)
        if not (shares_hold and -1 <= self.ringing <= 4 and 0 <= self.radius_mm < 1000 and self.contrast > 0):
            raise ValueError(f"{self} makes no sense.")


@dataclass(frozen=True)
class Setup:
    """What a calibration is valid for. What is not known is empty."""

    scanner: str = ""
    reconstruction: str = ""
    voxel_mm: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if (
            not isinstance(self.scanner, str)
            or not isinstance(self.reconstruction, str)
            or len(self.voxel_mm) not in (0, 3)
        ):
            raise ValueError(f"{self} makes no sense.")

    @classmethod
    def of(cls, scan: Image) -> Setup:
        """That of a scan in the working layout."""
        scanner, reconstruction = (
            str(scan.acquisition.get(key) or "") for key in ("scanner", "reconstruction")
        )
        return cls(scanner, reconstruction, tuple(scan.spacing_mm.round(4).tolist()))

    @property
    def models_psf(self) -> bool:
        """Whether the reconstruction's name says that it undoes the detectors' blur."""
        return bool(_PSF_MODELLING.search(self.reconstruction))

    def differences(self, scan: Setup) -> list[str]:
        """In words. Converters shorten a maker's name and drop the filter, which is no difference."""
        found = []
        own, other = (set(_words(setup.scanner)) for setup in (self, scan))
        if not (own <= other or other <= own):
            found.append(f"the scanner {self.scanner!r}, and the scan is from {scan.scanner!r}")
        if any(
            a != b for a, b in zip(_words(self.reconstruction), _words(scan.reconstruction), strict=False)
        ):
            found.append(
                f"the reconstruction {self.reconstruction!r}, and the scan has {scan.reconstruction!r}"
            )
        if self.voxel_mm and not np.allclose(self.voxel_mm, scan.voxel_mm, rtol=_VOXEL_TOLERANCE):
            sizes = (" × ".join(f"{side:.3g}" for side in setup.voxel_mm) for setup in (self, scan))
            found.append("voxels of {} mm, and the scan's are {} mm".format(*sizes))
        return found


def _with_tuples(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    items = (fields or {}).items()
    return {key: tuple(map(float, value)) if isinstance(value, list) else value for key, value in items}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:[+.][^\W_]+)*", text.casefold())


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
    response, setup
        What a phantom adds: the rest of the scanner's response, and the scans that it holds for.
    """

    fwhm_mm: tuple[float, float, float]
    relative_sd: float = GIVEN_RELATIVE_SD
    origin: str = "given"
    earl_filters: tuple[EarlFilter, ...] = ()
    response: Response | None = None
    setup: Setup | None = None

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
    def from_record(cls, record: Mapping[str, Any]) -> Psf:
        """The inverse of `as_record`. All but the FWHM may be missing."""
        response, setup = _with_tuples(record.get("response")), _with_tuples(record.get("setup"))
        # Only a phantom's is checked against the scan, so a misspelt one must not pass for another.
        origin = str(record.get("fwhm_origin", "phantom")).strip().lower()
        if origin not in ("given", "phantom", "estimated"):
            raise PetjointError(f'The fwhm_origin {origin[:40]!r} is unknown. Give "phantom" or "given".')
        return replace(
            cls.of([float(width) for width in np.ravel(record["fwhm_mm"])]),
            relative_sd=float(record.get("fwhm_relative_sd", GIVEN_RELATIVE_SD)),
            origin=origin,
            earl_filters=tuple(EarlFilter(**each) for each in record.get("earl_filters", ())),
            response=Response(**response) if response else None,
            setup=Setup(**setup) if setup else None,
        )

    def as_record(self) -> dict[str, Any]:
        """Its keys in phantom.json and run.json."""
        parts = asdict(self)
        return {f"fwhm_{key}" if key in ("relative_sd", "origin") else key: parts[key] for key in parts}

    def for_scan(self, scan: Image, *, force: bool = False) -> tuple[Psf, tuple[str, ...]]:
        """The PSF to use on a scan in the working layout, and remarks. Another's calibration is refused."""
        # This refuses a FWHM that makes no sense for the voxels, before any time is spent.
        self.sigma_vox(scan.spacing_mm)
        if self.origin != "phantom":
            return replace(self, setup=Setup.of(scan)), ()
        if not (self.setup and (differences := self.setup.differences(Setup.of(scan)))):
            return self, ()
        cause = f"The calibration is for {'; and for '.join(differences)}."
        if not force:
            raise PetjointError(
                f"{cause} Calibrate with a phantom scanned and reconstructed as this scan was, or give a "
                "FWHM in mm. If the two do match, run with --force-calibration."
            )
        return self, (f"{cause} It was used all the same.",)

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
