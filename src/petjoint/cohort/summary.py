"""One scan's row of scans.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

from petjoint.cohort.outcome import ScanOutcome
from petjoint.measures.thresholds import NEEDS_SUV, THRESHOLD_COLUMNS
from petjoint.model.tables import Row
from petjoint.model.units import Unit

_FWHM_COLUMNS = ("fwhm_x_mm", "fwhm_y_mm", "fwhm_z_mm")
_FACTS = ("weight_kg", "dose_mbq", "uptake_time_min", "tracer", "scanner", "reconstruction", "earl_standard")
FIRST_COLUMNS = ("scan", "input", "status")
SUMMARY_COLUMNS = (
    *("count", "volume_ml", *THRESHOLD_COLUMNS.values(), "tlg", "total_corrected"),
    *("max", "peak", "mean", "mean_corrected", "dmax_mm", "liver_mean", "liver_sd", "unit", *_FACTS),
    *(*_FWHM_COLUMNS, "fwhm_origin", "reviewed", "scan_checksum", "same_image_as", "warnings", "error"),
)
# Less than this share of the summed volume is rounding, and not overlap.
_OVERLAP = 1e-4


def summarise(record: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From what run.json holds, or as much of it as another command has, and the counted rows."""
    facts, liver = dict(record["acquisition"]), record.get("liver") or {}
    if "uptake_time_s" in facts:
        facts["uptake_time_min"] = facts["uptake_time_s"] / 60
    summary = {
        **(_totals(record["totals"], rows, record["unit"]) if record.get("totals") else {}),
        "liver_mean": liver.get("mean"),
        "liver_sd": liver.get("sd"),
        "unit": record["unit"],
        **{name: facts.get(name) for name in _FACTS},
        **dict(zip(_FWHM_COLUMNS, record.get("fwhm_mm", ()), strict=False)),
        "fwhm_origin": record.get("fwhm_origin"),
        "reviewed": record.get("reviewed"),
        "scan_checksum": record.get("provenance", {}).get("checksums", {}).get("scan"),
        "warnings": "\n".join(record["warnings"]),
    }
    return {name: summary.get(name) for name in SUMMARY_COLUMNS if name not in ("same_image_as", "error")}


def scan_rows(scans: Sequence[ScanOutcome]) -> tuple[Row, ...]:
    covariates = dict.fromkeys(name for scan in scans for name in scan.covariates)
    first_with: dict[str, str] = {}
    rows = []
    for scan in scans:
        first = first_with.setdefault(scan.summary.get("scan_checksum") or scan.id, scan.id)
        row = Row(scan=scan.id, input=scan.input, status=scan.status)
        row |= covariates | scan.covariates | dict.fromkeys(SUMMARY_COLUMNS) | scan.summary
        row |= {
            "same_image_as": "" if first == scan.id else first,
            "warnings": scan.summary.get("warnings", "").replace("\n", " "),
            "error": scan.stored_error,
        }
        rows.append(row)
    return tuple(rows)


def _totals(totals: Mapping[str, Any], rows: Sequence[Mapping[str, Any]], unit: str) -> dict[str, Any]:
    rows, volume_ml = [row for row in rows if row["volume_ml"]], totals["volume_ml"]
    found = {
        name: max((row[name] for row in rows if row[name] is not None), default=None)
        for name in ("max", "peak")
    }
    for mean, total in (("mean", "tlg"), ("mean_corrected", "total_corrected")):
        if volume_ml and total in totals:
            found[mean] = totals[total] / volume_ml
    overlap = sum(row["volume_ml"] for row in rows) > (1 + _OVERLAP) * volume_ml
    for method, column in THRESHOLD_COLUMNS.items():
        volumes = [row[column] for row in rows]
        # A sum that lacks a lesion, or counts one twice, would pass for the patient's total.
        if None not in volumes and not overlap and (unit == Unit.SUV or method not in NEEDS_SUV):
            found[column] = float(sum(volumes))
    return {**found, **totals}
