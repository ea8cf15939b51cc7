"""The result folder."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.images.formats import write_image_file
from petjoint.io.images.nifti import write_nifti
from petjoint.io.results.records import write_record
from petjoint.io.tables import write_table
from petjoint.kernels.threads import parallel_map
from petjoint.model.image import Image
from petjoint.model.result import Lesion, Result, table_totals

FORMAT_VERSION = 1
IMAGES = ("scan", "denoised", "corrected", "classes", "lesions")
COLUMNS = tuple(field.name for field in fields(Lesion))


def write_result(result: Result, folder: Path) -> None:
    """What was excluded has files of its own, so that no sum over the lesions' files includes it."""
    images = {name: getattr(result, name) for name in IMAGES} | _partial_voxels(result)
    write_table(folder / "lesions.csv", COLUMNS, map(asdict, result.table))
    if result.excluded:
        images["excluded"] = result.excluded_lesions
        write_table(folder / "excluded.csv", COLUMNS, map(asdict, result.excluded))
    parallel_map(lambda name: write_nifti(images[name], folder / f"{name}.nii.gz"), images)
    origin_mm = result.scan.affine[:3, 3]
    if result.scan.source or (origin_mm != origin_mm.astype(np.float32)).any():
        # NIfTI rounds positions to single precision, and ITK then refuses the mask beside its scan.
        write_image_file(result.lesions, folder / "lesions.nrrd")
    write_record(folder / "run.json", FORMAT_VERSION, run_record(result))


def _partial_voxels(result: Result) -> dict[str, Image]:
    """The images from which each row's volume and corrected mean follow."""
    labels = np.zeros_like(result.lesions.data, order="F")
    fractions, activity = np.zeros_like(labels, np.float32), np.zeros_like(labels, np.float32)
    for row, share, uptake in zip(result.table, result.fractions, result.uptakes, strict=True):
        labels[share.box][share.values > fractions[share.box]] = row.label
        fractions[share.box] += share.values
        activity[share.box] += share.values * uptake.values
    return {
        "fractions": Image(fractions, result.scan.affine),
        "fraction_labels": replace(result.lesions, data=labels),
        "fraction_activity": replace(result.scan, data=activity),
    }


def run_record(result: Result) -> dict[str, Any]:
    return {
        "settings": asdict(result.settings),
        "provenance": dict(result.provenance),
        "unit": result.scan.unit,
        "acquisition": dict(result.scan.acquisition),
        **result.psf.as_record(),
        "noise": asdict(result.noise) if result.noise else None,
        "liver": asdict(result.liver) if result.liver else None,
        "iterations": [asdict(iteration) for iteration in result.iterations],
        "reviewed": result.reviewed,
        "totals": table_totals(result.table),
        "totals_by_region": result.totals_by_region,
        "edits": [
            {"name": "", **each.edit.as_record(), "labels": each.labels, "applied": each.applied}
            for each in result.edits
        ],
        "warnings": result.warnings,
        "histogram": asdict(result.histogram),
    }
