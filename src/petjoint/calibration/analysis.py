"""The figures of a phantom scan, before and after correction."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from petjoint.calibration.harmonisation import isocontour, with_earl_filters
from petjoint.calibration.image_quality import MOST_TILT_DEG, Layout
from petjoint.calibration.resolution import Resolution
from petjoint.calibration.sphere_fit import SphereFit, ball
from petjoint.measures.uptake import uptake_in
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.phantom import PhantomAnalysis, SphereRow
from petjoint.model.result import Lesion, Result
from petjoint.model.sphere import sphere_volume_ml
from petjoint.model.wording import applicable

_BACKGROUND_RADIUS_MM = 12.0
# A background under this share of the spheres' uptake was not filled.
_LEAST_BACKGROUND = 0.01
_RATIO_TOLERANCE = 0.15
# No reconstruction is off by this factor, so a fill that is has a wrong unit or belongs to another scan.
_MOST_FILL_FACTOR = 2.0


def lesion_at(table: tuple[Lesion, ...], centre_mm: Any, radius_mm: float) -> Lesion | None:
    """The lesion with the most uptake among those that are centred within a sphere."""
    inside = (
        row
        for row in table
        if np.linalg.norm(np.subtract((row.x_mm, row.y_mm, row.z_mm), centre_mm)) < radius_mm
    )
    return max(inside, key=lambda row: row.total_corrected, default=None)


def analyse(
    scan: Image, resolution: Resolution, run: Result, ratio: float | None, true_uptake: float | None
) -> PhantomAnalysis:
    """`scan` is in the working layout. Either of `ratio` and `true_uptake` follows from the other."""
    ring, fits, fills = resolution.ring, resolution.fits, resolution.fills
    largest = [fit for fit, fill in zip(fits, fills, strict=True) if fill == "hot"][:3]
    fitted_uptake = float(np.median([fit.excess + fit.background for fit in largest]))
    # The fits' own backgrounds will not do: beside the spheres' cold walls, a real scan reads a tenth low.
    balls = [ball(scan, point, _BACKGROUND_RADIUS_MM) for point in ring.background_points()]
    background = max(float(np.median([scan.data[each.box][each.values].mean() for each in balls])), 0)
    is_filled = background > _LEAST_BACKGROUND * fitted_uptake
    layout = Layout.find(scan, ring, fits, background) if is_filled else None
    background = layout.background(scan) if layout else background
    fitted_ratio = fitted_uptake / background if is_filled else None
    _check_fill(ratio, fitted_ratio, true_uptake, fitted_uptake, scan.unit)
    if is_filled:
        true_uptake = true_uptake or (ratio and ratio * background)
        ratio = ratio or (true_uptake and true_uptake / background)

    images = {"": scan, "_corrected": run.corrected.canonical()}
    table = _Table(images, run.table, layout, background, ratio, true_uptake)
    points, residuals = layout.lung_residuals(scan, ring) if layout else (np.empty((0, 3)), np.empty(0))
    rois_mm = _in_ras(scan, layout.centres_mm).tolist() if layout else []
    recovery = fitted_uptake / true_uptake if true_uptake else 1
    lung_percent = 100 * float(residuals.mean()) if residuals.size else None
    cautions = {
        "Recovery needs the true fill. Give the sphere-to-background ratio with --ratio, or the spheres' "
        "concentration with --activity.": is_filled and not true_uptake,
        "The background holds no activity, so there are no contrast, variability or lung figures, and "
        "recovery needs --activity. Edges look sharper in such a scan than in a patient's.": not is_filled,
        "There are no contrast, variability or lung figures: their regions need the phantom's whole width, "
        f"20 mm on both sides of the spheres, and a tilt under {MOST_TILT_DEG:g}°.": is_filled and not layout,
        "The 10 mm sphere was not seen, and has no figures.": fills[-1] == "not seen",
        "The centre holds over half the background's uptake. Check that the lung insert was in place, and "
        "that scatter was corrected.": (lung_percent or 0) > 50,
        f"The large spheres fit an uptake {recovery:.2f} times the one given. Check the fill. A "
        "reconstruction with PSF modelling also reads high.": abs(recovery - 1) > _RATIO_TOLERANCE,
    }
    analysis = PhantomAnalysis(
        psf=resolution.psf,
        fwhm_sd_mm=resolution.fwhm_sd_mm,
        spheres=tuple(map(table.row, fits, fills)),
        tilt_deg=ring.tilt_deg,
        background=background,
        ratio=ratio,
        true_uptake=true_uptake,
        fitted_ratio=fitted_ratio,
        background_rois_mm=tuple(map(tuple, rois_mm)),
        lung_residual_percent=lung_percent,
        lung_residual_by_slice=tuple(
            zip(_in_ras(scan, points)[:, 2].tolist(), (100 * residuals).tolist(), strict=True)
        ),
        run=run,
        warnings=(*run.warnings, *applicable(cautions)),
    )
    return with_earl_filters(analysis, scan)


def _check_fill(
    ratio: float | None, fitted_ratio: float | None, uptake: float | None, fitted_uptake: float, unit: str
) -> None:
    def is_far(given: float, fitted: float) -> bool:
        return max(given / fitted, fitted / given) > _MOST_FILL_FACTOR

    if ratio and fitted_ratio and is_far(ratio, fitted_ratio):
        raise PetjointError(
            f"The spheres hold about {fitted_ratio:.3g} times the background, and the given ratio is "
            f"{ratio:g}. Check the fill, or leave out --ratio to get the resolution alone."
        )
    if uptake and is_far(uptake, fitted_uptake):
        raise PetjointError(
            f"The spheres hold about {fitted_uptake:.5g} (unit: {unit}), and the given activity is "
            f"{uptake:g}. Give it in the scan's unit, which --units sets, and decayed to the scan's time."
        )


def _in_ras(scan: Image, points_mm: np.ndarray) -> np.ndarray:
    return apply_affine(scan.affine, points_mm / scan.spacing_mm)


@dataclass(frozen=True, eq=False)
class _Table:
    """`images` are keyed by the ending of their columns."""

    images: dict[str, Image]
    lesions: tuple[Lesion, ...]
    layout: Layout | None
    background: float
    ratio: float | None
    true_uptake: float | None

    def row(self, fit: SphereFit, fill: str) -> SphereRow:
        x, y, z = _in_ras(self.images[""], fit.centre_mm).tolist()
        columns: dict[str, Any] = {}
        for ending, image in self.images.items():
            columns |= self._nema_columns(image, fit, fill, ending)
            if fill == "hot":
                mask = isocontour(image, fit.centre_mm, fit.diameter_mm, self.background)
                for measure, value in asdict(uptake_in(image, mask)).items():
                    columns[measure + ending] = value
                    columns[f"recovery_{measure}{ending}"] = self.true_uptake and value / self.true_uptake
        if fill == "hot":
            for axis, width, log_sd in zip(
                ("transaxial", "axial"), fit.fwhm_mm, fit.log_fwhm_sd, strict=True
            ):
                columns |= {f"fwhm_{axis}_mm": float(width), f"fwhm_{axis}_sd_mm": float(width * log_sd)}
            columns["fitted_uptake"] = fit.excess + fit.background
            if lesion := lesion_at(self.lesions, (x, y, z), fit.diameter_mm / 2):
                columns |= {"lesion_volume_ml": lesion.volume_ml, "lesion_mean": lesion.mean_corrected}
        volume_ml = sphere_volume_ml(fit.diameter_mm)
        return SphereRow(
            diameter_mm=fit.diameter_mm, fill=fill, x_mm=x, y_mm=y, z_mm=z, volume_ml=volume_ml, **columns
        )

    def _nema_columns(self, image: Image, fit: SphereFit, fill: str, ending: str) -> dict[str, float | None]:
        if self.layout is None:
            return {}
        contrast, variability = self.layout.contrast_and_variability(image, fit)
        true_contrast = {"hot": self.ratio and self.ratio - 1, "cold": -1.0}.get(fill)
        return {
            f"contrast_recovery{ending}_percent": 100 * contrast / true_contrast if true_contrast else None,
            f"background_variability{ending}_percent": 100 * variability,
        }
