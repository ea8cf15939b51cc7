"""The files of a phantom analysis."""

from dataclasses import asdict, fields
from pathlib import Path

from petjoint.io.fwhm import PHANTOM_FILE, PHANTOM_FORMAT_VERSION
from petjoint.io.results.records import write_record
from petjoint.io.tables import write_table
from petjoint.model.phantom import PhantomAnalysis, SphereRow


def write_phantom(analysis: PhantomAnalysis, folder: Path) -> None:
    scan, rows = analysis.run.scan, [asdict(sphere) for sphere in analysis.spheres]
    columns = [*(field.name for field in fields(SphereRow)), "unit"]
    write_table(folder / "spheres.csv", columns, ({**row, "unit": scan.unit} for row in rows))
    record = {
        **analysis.psf.as_record(),
        "fwhm_sd_mm": analysis.fwhm_sd_mm,
        "provenance": dict(analysis.run.provenance),
        "voxel_mm": scan.canonical().spacing_mm.round(4).tolist(),
        "unit": scan.unit,
        "acquisition": dict(scan.acquisition),
        "background": analysis.background,
        "ratio": analysis.ratio,
        "true_uptake": analysis.true_uptake,
        "fitted_ratio": analysis.fitted_ratio,
        "tilt_deg": analysis.tilt_deg,
        "outside_earl": analysis.outside_earl,
        "lung_residual_percent": analysis.lung_residual_percent,
        "warnings": analysis.warnings,
        "spheres": rows,
        "background_rois_mm": analysis.background_rois_mm,
        "lung_residual_by_slice": analysis.lung_residual_by_slice,
    }
    write_record(folder / PHANTOM_FILE, PHANTOM_FORMAT_VERSION, record)
