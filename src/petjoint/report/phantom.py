"""The page of a phantom analysis."""

from collections.abc import Callable

import numpy as np

from petjoint.model.earl import EARL_BANDS
from petjoint.model.phantom import MEASURES, PhantomAnalysis
from petjoint.report.page import render_page
from petjoint.report.pictures import slice_through
from petjoint.report.plots import Curve, Plot, ticks

_DIAMETER = "Sphere diameter (mm)"
_FIELD_MM = 330
_PROTOCOL = ("scanner", "reconstruction")


def phantom_page(analysis: PhantomAnalysis, phantom_id: str) -> str:
    run = analysis.run
    centres = np.array([(sphere.x_mm, sphere.y_mm, sphere.z_mm) for sphere in analysis.spheres])
    top = max(sphere.fitted_uptake or 0 for sphere in analysis.spheres[:3])
    scan = run.scan.canonical()
    before, after = (
        slice_through(image, "axial", centres.mean(axis=0), top=1.1 * top, field_mm=_FIELD_MM, size_px=560)
        for image in (scan, run.corrected.canonical())
    )
    share_per_mm = float(np.linalg.norm(before.to_share[0, :3]))
    return render_page(
        "phantom.html",
        analysis=analysis,
        phantom_id=phantom_id,
        scan=scan,
        protocol=[(key.capitalize(), scan.acquisition[key]) for key in _PROTOCOL if key in scan.acquisition],
        before=before,
        after=after,
        px_per_mm=share_per_mm * before.width_px,
        widths=_widths_plot(analysis),
        recoveries=[_recovery_plot(analysis, measure) for measure in MEASURES],
        nema_plots=[plot for plot in _nema_plots(analysis) if any(curve.points for curve in plot.curves)],
    )


def _column(analysis: PhantomAnalysis, name: str, divisor: float = 1) -> list[tuple[float, float]]:
    values = ((sphere.diameter_mm, getattr(sphere, name)) for sphere in analysis.spheres)
    return [(diameter, value / divisor) for diameter, value in values if value is not None]


def _before_and_after(
    analysis: PhantomAnalysis, name: Callable[[str], str], divisor: float = 1
) -> list[Curve]:
    return [
        Curve("As scanned", "before", _column(analysis, name(""), divisor)),
        Curve("Corrected", "after", _column(analysis, name("_corrected"), divisor)),
    ]


def _widths_plot(analysis: PhantomAnalysis) -> Plot:
    curves = []
    for axis, nudge in (("transaxial", -0.3), ("axial", 0.3)):
        points = [(diameter + nudge, width) for diameter, width in _column(analysis, f"fwhm_{axis}_mm")]
        pairs = zip(points, _column(analysis, f"fwhm_{axis}_sd_mm"), strict=True)
        spans = [(x, width - min(sd, width), width + min(sd, width)) for (x, width), (_, sd) in pairs]
        curves.append(Curve(f"{axis.capitalize()} ± SD", axis, points, spans))
    return Plot("FWHM from each sphere (mm)", _DIAMETER, curves)


def _recovery_plot(analysis: PhantomAnalysis, measure: str) -> Plot:
    curves = _before_and_after(analysis, lambda ending: measure + ending, analysis.true_uptake or 1)
    if not analysis.true_uptake:
        unit = analysis.run.scan.unit
        return Plot(
            f"{measure.capitalize()} ({'image units' if unit == 'unknown' else unit})", _DIAMETER, curves
        )
    bands = [
        Curve(standard, f"band earl{number}", spans=[(x, *band) for x, band in measures[measure].items()])
        for number, (standard, measures) in enumerate(EARL_BANDS.items(), 1)
        if measure in measures and analysis.has_earl_fill
    ]
    return Plot(f"Recovery of the {measure}", _DIAMETER, [*bands, *curves], level=1)


def _nema_plots(analysis: PhantomAnalysis) -> list[Plot]:
    contrast = _before_and_after(analysis, "contrast_recovery{}_percent".format)
    variability = _before_and_after(analysis, "background_variability{}_percent".format)
    lung = analysis.lung_residual_by_slice
    heights = [z for z, _ in lung] or [0]
    return [
        Plot("Contrast recovery (%)", _DIAMETER, contrast, level=100),
        Plot("Background variability (%)", "Region diameter (mm)", variability),
        Plot(
            "Lung residual (%)",
            "z (mm)",
            [Curve("As scanned", "before", lung)],
            ticks(min(heights), max(heights)),
        ),
    ]
