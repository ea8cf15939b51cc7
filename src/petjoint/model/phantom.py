"""What a scan of the NEMA image quality phantom gives."""

from dataclasses import dataclass

from petjoint.model.earl import EARL_BANDS
from petjoint.model.psf import Psf
from petjoint.model.result import Result
from petjoint.model.tables import FixedRow

_EARL_RATIOS = (8.0, 12.0)
MEASURES = ("max", "mean", "peak")


@dataclass(frozen=True, kw_only=True)
class SphereRow(FixedRow):
    """A row of the sphere table. A figure that cannot be had is None.

    Attributes
    ----------
    fill
        "hot", "cold" or "not seen".
    x_mm, y_mm, z_mm
        The fitted centre, in RAS.
    fitted_uptake
        The uptake of the blurred sphere that best explains the scan.
    max, mean, peak
        Of the scan, and with `_corrected` of the corrected image. The mean is that above half way from
        the background to the maximum. With `recovery_` they are shares of the true concentration.
    lesion_mean, lesion_volume_ml
        What the lesion table of a run gives for the sphere.
    """

    diameter_mm: float
    fill: str
    x_mm: float
    y_mm: float
    z_mm: float
    fwhm_transaxial_mm: float | None = None
    fwhm_transaxial_sd_mm: float | None = None
    fwhm_axial_mm: float | None = None
    fwhm_axial_sd_mm: float | None = None
    fitted_uptake: float | None = None
    max: float | None = None
    mean: float | None = None
    peak: float | None = None
    max_corrected: float | None = None
    mean_corrected: float | None = None
    peak_corrected: float | None = None
    recovery_max: float | None = None
    recovery_mean: float | None = None
    recovery_peak: float | None = None
    recovery_max_corrected: float | None = None
    recovery_mean_corrected: float | None = None
    recovery_peak_corrected: float | None = None
    contrast_recovery_percent: float | None = None
    contrast_recovery_corrected_percent: float | None = None
    background_variability_percent: float | None = None
    background_variability_corrected_percent: float | None = None
    volume_ml: float
    lesion_volume_ml: float | None = None
    lesion_mean: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PhantomAnalysis:
    """Uptakes are in the scan's unit, and positions in RAS millimetres.

    Attributes
    ----------
    psf
        The scanner's resolution, to be given to `run`.
    fwhm_sd_mm
        The standard deviation of each width: its noise, the spheres' disagreement and the model's limits.
    ratio, true_uptake
        The fill, if it was given. `fitted_ratio` is what the fit suggests, and never stands in for it.
    background_rois_mm
        The centres of the twelve background regions in the spheres' slice.
    lung_residual_by_slice
        Pairs of z and the residual in percent.
    run
        The joint solution with `psf`, from which the corrected figures come.
    """

    psf: Psf
    fwhm_sd_mm: tuple[float, float, float]
    spheres: tuple[SphereRow, ...]
    tilt_deg: float
    background: float
    ratio: float | None
    true_uptake: float | None
    fitted_ratio: float | None
    background_rois_mm: tuple[tuple[float, ...], ...]
    lung_residual_percent: float | None
    lung_residual_by_slice: tuple[tuple[float, float], ...]
    run: Result
    warnings: tuple[str, ...]

    @property
    def has_earl_fill(self) -> bool:
        """EARL's bands are for 10:1. At a lower ratio more spills in, and the same scanner recovers more."""
        return self.ratio is not None and _EARL_RATIOS[0] <= self.ratio <= _EARL_RATIOS[1]

    @property
    def outside_earl(self) -> dict[str, list[str]] | None:
        """For each standard, the recoveries that miss its bands. It takes that fill and six hot spheres."""
        if not self.has_earl_fill or any(sphere.recovery_max is None for sphere in self.spheres):
            return None
        return {
            standard: [
                f"{measure} of {sphere.diameter_mm:g} mm"
                for measure, bands in measures.items()
                for sphere in self.spheres
                for low, high in [bands[sphere.diameter_mm]]
                if not low <= round(getattr(sphere, f"recovery_{measure}"), 2) <= high
            ]
            for standard, measures in EARL_BANDS.items()
        }
