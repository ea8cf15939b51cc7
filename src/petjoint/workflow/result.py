"""The result that users hold."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import output_folder
from petjoint.io.results.run_folder import write_result
from petjoint.io.tables import write_table
from petjoint.kernels.threads import thread_pool
from petjoint.measures.lesion_table import table_totals
from petjoint.model.solution import CurvePoint, Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Solution):
    """A `Solution` that can save itself.

    Attributes
    ----------
    of_sum, curves
        For a dynamic scan, whose `denoised` and `corrected` are 4D: the solution for the sum of its frames,
        which is `scan`, and each lesion's uptake in each frame.
    """

    of_sum: Solution | None = None
    curves: tuple[CurvePoint, ...] = ()

    @property
    def totals(self) -> dict[str, float | None]:
        """The count, volume_ml, tlg, total_corrected and dmax_mm of `table`."""
        return table_totals(self.table)

    def save(self, folder: str | Path, *, overwrite: bool = False, dicom: bool = False) -> tuple[str, ...]:
        """Write the images, the table, run.json and the report, and return the warnings that they show.

        An earlier result of this scan is replaced, unless it has edits and this one has none. Any other
        content is refused, unless `overwrite` is set; a user's files then stay, except any that have a
        result's names. With `dicom`, a scan that was read from DICOM also gets DICOM objects for its study.
        """
        rerun = Rerun(self.scan, has_edits=bool(self.edits) or self.reviewed)
        with output_folder(Path(folder), "run", overwrite=overwrite, check_earlier=rerun.check) as staging:
            return write_files(self, staging, dicom=dicom)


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
