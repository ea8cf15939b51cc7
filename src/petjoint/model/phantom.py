"""What a scan of the NEMA image quality phantom gives."""

from collections.abc import Mapping
from dataclasses import dataclass

from petjoint.model.psf import Psf
from petjoint.model.result import Result

Band = tuple[float, float]

# Recovery that EARL accepts for F-18, by standard, measure and sphere diameter in mm.
_DIAMETERS_MM = (37, 28, 22, 17, 13, 10)
_LIMITS = {
    "EARL 1": {
        "max": ((0.95, 1.16), (0.91, 1.13), (0.83, 1.09), (0.73, 1.01), (0.59, 0.85), (0.34, 0.57)),
        "mean": ((0.76, 0.89), (0.72, 0.85), (0.63, 0.78), (0.57, 0.73), (0.44, 0.60), (0.27, 0.43)),
    },
    "EARL 2": {
        "max": ((1.05, 1.29), (1.01, 1.26), (1.01, 1.32), (1.00, 1.38), (0.85, 1.22), (0.52, 0.88)),
        "mean": ((0.85, 1.00), (0.82, 0.97), (0.80, 0.99), (0.76, 0.97), (0.63, 0.86), (0.39, 0.61)),
    },
}
EARL_BANDS: Mapping[str, Mapping[str, Mapping[float, Band]]] = {
    standard: {measure: dict(zip(_DIAMETERS_MM, bands, strict=True)) for measure, bands in measures.items()}
    for standard, measures in _LIMITS.items()
}
_EARL_RATIOS = (8.0, 12.0)
MEASURES = ("max", "mean", "peak")


@dataclass(frozen=True, kw_only=True)
class Sphere:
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
    spheres: tuple[Sphere, ...]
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
