"""Loading what a comparison needs from a result folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petjoint.io.guards import parsing
from petjoint.io.images.formats import read_image_file
from petjoint.io.results.run_folder import FORMAT_VERSION
from petjoint.io.user_tables import TextRow, read_rows
from petjoint.measures.harmonising import as_measured
from petjoint.measures.thresholds import THRESHOLD_COLUMNS
from petjoint.model.comparison import NEEDED_MEASURES, Point, TimePoint, TimePointLesion
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.psf import Psf
from petjoint.model.result import Result
from petjoint.model.units import Unit

_FILES = ("run.json", "lesions.csv", "scan.nii.gz", "lesions.nii.gz")
_MEASURES = (*NEEDED_MEASURES, *THRESHOLD_COLUMNS.values())


def is_result_folder(folder: Path) -> bool:
    return (folder / "run.json").exists()


def read_run(folder: Path) -> TimePoint:
    """Lesions that lesions.csv marks as excluded, or no longer lists, are left out."""
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise PetjointError(f"{folder} has no {missing[0]}. Give a folder that petjoint run wrote.")
    with parsing(folder / "run.json"):
        record = read_run_record(folder)
        unit, acquisition, psf = (
            Unit.named(str(record["unit"])),
            dict(record["acquisition"]),
            Psf.of(record["fwhm_mm"]),
        )
        for fact in filter(
            acquisition.get, ("peak_ml", "suv_per_bqml", "sul_per_suv", "uptake_time_s", "height_cm")
        ):
            acquisition[fact] = float(acquisition[fact])
        liver_mm = _liver_mm(record.get("liver"))
    rows = read_rows(folder / "lesions.csv", ("label", *NEEDED_MEASURES))
    lesions = [_lesion(row) for row in rows if not row.truth("excluded")]
    if len({lesion.label for lesion in lesions}) < len(lesions):
        raise PetjointError(f"{folder / 'lesions.csv'} lists a label twice. Keep one row for each.")
    scan, labels = (read_image_file(folder / f"{name}.nii.gz") for name in ("scan", "lesions"))
    if scan.is_dynamic or not scan.same_grid(labels) or labels.data.dtype.kind not in "iu":
        raise PetjointError(f"The scan and the lesions in {folder} are not of one run. Run it again.")
    scan = Image(scan.data.astype(np.float32, copy=False), scan.affine, unit, acquisition=acquisition)
    run = _run(scan, labels, lesions, psf, record.get("reviewed") is True)
    return replace(run, liver_mm=liver_mm)


def run_of(result: Result) -> TimePoint:
    """The same, from a result in memory."""
    lesions = [
        TimePointLesion(
            row.label,
            row.name,
            {name: value for name in _MEASURES if (value := getattr(row, name)) is not None},
            row.site,
        )
        for row in result.table
    ]
    run = _run(result.scan, result.lesions, lesions, result.psf, result.reviewed)
    return replace(run, liver_mm=_liver_mm(result.liver and vars(result.liver)))


def read_run_record(folder: Path) -> dict[str, Any]:
    record = json.loads((folder / "run.json").read_bytes())
    version = record.get("format_version") if isinstance(record, dict) else None
    if version != FORMAT_VERSION:
        is_newer = isinstance(version, int) and version > FORMAT_VERSION
        raise PetjointError(
            f"{folder / 'run.json'} has format version {version}, and this petjoint reads {FORMAT_VERSION}. "
            + ("Upgrade petjoint." if is_newer else "Run the scan again.")
        )
    return record


def _liver_mm(liver: Any) -> Point | None:
    if not liver:
        return None
    x, y, z = np.asarray_chkfinite(liver["centre_mm"], float).tolist()
    return x, y, z


def _lesion(row: TextRow) -> TimePointLesion:
    label = row.whole("label")
    if not label or label > np.iinfo(np.uint16).max:
        raise row.refusal("label", "the lesion's label")
    measures = {name: value for name in _MEASURES if (value := row.number(name)) is not None}
    if missing := [name for name in NEEDED_MEASURES if name not in measures]:
        raise row.refusal(missing[0], "a number")
    if measures["volume_ml"] <= 0:
        raise row.refusal("volume_ml", "a positive number")
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    return TimePointLesion(label, row.text("name").removeprefix("'"), measures, row.text("site"))


def _run(scan: Image, labels: Image, lesions: list[TimePointLesion], psf: Psf, reviewed: bool) -> TimePoint:
    kept = np.array(labels.canonical().data)
    listed = np.flatnonzero(kept)
    kept.flat[listed[~np.isin(kept.flat[listed], [lesion.label for lesion in lesions])]] = 0
    return TimePoint(as_measured(scan.canonical()), kept, tuple(lesions), psf.mean_fwhm_mm, reviewed)
