"""The result folder."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from petjoint.io.images.nifti import write_nifti
from petjoint.io.results.records import write_record
from petjoint.io.tables import write_table
from petjoint.kernels.threads import parallel_map
from petjoint.measures.lesion_table import table_totals
from petjoint.model.solution import Lesion, Solution

FORMAT_VERSION = 1
IMAGES = ("scan", "denoised", "corrected", "classes", "lesions")
COLUMNS = tuple(field.name for field in fields(Lesion))


def write_result(solution: Solution, folder: Path) -> None:
    """What was excluded has files of its own, so that no sum over the lesions' files includes it."""
    images = {name: getattr(solution, name) for name in IMAGES}
    write_table(folder / "lesions.csv", COLUMNS, map(asdict, solution.table))
    if solution.excluded:
        images["excluded"] = solution.excluded_lesions
        write_table(folder / "excluded.csv", COLUMNS, map(asdict, solution.excluded))
    parallel_map(lambda name: write_nifti(images[name], folder / f"{name}.nii.gz"), images)
    write_record(folder / "run.json", FORMAT_VERSION, run_record(solution))


def run_record(solution: Solution) -> dict[str, Any]:
    return {
        "settings": asdict(solution.settings),
        "unit": solution.scan.unit,
        "acquisition": dict(solution.scan.acquisition),
        "fwhm_mm": solution.psf.fwhm_mm,
        "fwhm_origin": solution.psf.origin,
        "fwhm_relative_sd": solution.psf.relative_sd,
        "noise": asdict(solution.noise) if solution.noise else None,
        "iterations": [asdict(iteration) for iteration in solution.iterations],
        "reviewed": solution.reviewed,
        "totals": table_totals(solution.table),
        "edits": [
            {**asdict(each.edit), "labels": each.labels, "applied": each.applied} for each in solution.edits
        ],
        "warnings": solution.warnings,
        "histogram": asdict(solution.histogram),
    }
