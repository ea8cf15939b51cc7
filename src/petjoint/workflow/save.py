"""From a result to its folder."""

from dataclasses import asdict, fields, replace
from pathlib import Path

from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import output_folder
from petjoint.io.results.run_folder import write_result
from petjoint.io.tables import write_table
from petjoint.kernels.threads import thread_pool
from petjoint.model.result import CurvePoint, Result


def save_result(result: Result, folder: Path, *, overwrite: bool, dicom: bool) -> tuple[str, ...]:
    rerun = Rerun(result.scan, has_edits=bool(result.edits) or result.reviewed)
    with output_folder(folder, "run", overwrite=overwrite, check_earlier=rerun.check) as staging:
        rerun.save(staging)
        return write_files(result, staging, dicom=dicom)


def write_files(result: Result, folder: Path, *, dicom: bool) -> tuple[str, ...]:
    """Fill an empty folder, and return the warnings that its files show."""
    from petjoint.report.run_page import run_page

    with thread_pool():
        warnings = result.warnings
        if dicom:
            from petjoint.io.export.folder import write_dicom

            warnings += write_dicom(result, folder / "dicom")
        write_result(replace(result, warnings=warnings), folder)
        if result.of_sum:
            columns = [field.name for field in fields(CurvePoint)]
            write_table(folder / "curves.csv", columns, map(asdict, result.curves))
        page = run_page(replace(result.of_sum or result, warnings=warnings))
        (folder / "report.html").write_text(page, encoding="utf-8")
    return warnings
