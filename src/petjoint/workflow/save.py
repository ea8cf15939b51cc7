"""From a result to its folder."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace
from operator import call
from pathlib import Path

from petjoint.io.images.formats import write_image_file
from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import output_folder
from petjoint.io.results.given import write_given
from petjoint.io.results.listing import written_before
from petjoint.io.results.run_folder import write_result
from petjoint.io.tables import write_table
from petjoint.kernels.threads import parallel_map, thread_pool
from petjoint.model.result import CurvePoint, Result


def save_result(result: Result, folder: Path, *, overwrite: bool, dicom: bool) -> tuple[str, ...]:
    folder = folder.expanduser()
    rerun = Rerun(result.scan, has_edits=bool(result.edits) or result.reviewed)
    with output_folder(folder, "run", overwrite=overwrite, check_earlier=rerun.check) as staging:
        rerun.save(staging)
        return write_files(result, staging, dicom=dicom)


def save_again(result: Result, folder: Path, page: str) -> None:
    """Replace a static scan's result with the one that its review now gives, and that result's page."""
    with output_folder(folder, "run", shared=True) as staging:
        Rerun(result.scan, has_edits=True).save(staging)
        _write(result, staging, lambda: page)
        if "lesions.nrrd" in written_before(folder):
            write_image_file(result.lesions, staging / "lesions.nrrd")


def write_files(result: Result, folder: Path, *, dicom: bool, cohort_id: str = "") -> tuple[str, ...]:
    """Fill an empty folder, and return the warnings that its files show."""
    from petjoint.report.run_page import RunPage

    with thread_pool():
        warnings = result.warnings
        if dicom:
            from petjoint.io.export.folder import write_dicom

            warnings += write_dicom(result, folder / "dicom")
        if result.of_sum:
            columns = [field.name for field in fields(CurvePoint)]
            write_table(folder / "curves.csv", columns, map(asdict, result.curves))
        shown = replace(result.of_sum or result, warnings=warnings, provenance=result.provenance)
        _write(replace(result, warnings=warnings), folder, lambda: RunPage(shown, cohort_id).html())
    return warnings


def _write(result: Result, folder: Path, page: Callable[[], str]) -> None:
    tasks = (
        lambda: (folder / "report.html").write_text(page(), encoding="utf-8"),
        lambda: write_result(result, folder),
        lambda: write_given(result.given, result.scan, folder),
    )
    parallel_map(call, tasks)
