"""Resolution and recovery from a scan of the NEMA image quality phantom."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from petjoint.calibration.analysis import analyse
from petjoint.calibration.resolution import measure_resolution
from petjoint.io.results.folders import output_folder
from petjoint.io.results.phantom import write_phantom
from petjoint.io.suv.conversion import NO_SUV
from petjoint.kernels.threads import thread_pool
from petjoint.model.errors import PetjointError
from petjoint.model.image import ImageSource
from petjoint.model.phantom import PhantomAnalysis, SphereRow
from petjoint.model.reading import ReadOptions
from petjoint.model.tables import summary_html, summary_text
from petjoint.report.phantom import phantom_page
from petjoint.workflow.keywords import ReadKeywords, spells_out
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import given_scan
from petjoint.workflow.run import run

log = logging.getLogger(__name__)

_SHOWN = ("diameter_mm", "fill", "max", "mean", "recovery_max", "recovery_mean", "lesion_mean")


class PhantomResult(PhantomAnalysis):
    """A `PhantomAnalysis` that can save itself."""

    @property
    def table(self) -> tuple[SphereRow, ...]:
        return self.spheres

    @property
    def notes(self) -> tuple[str, ...]:
        return self.warnings

    @property
    def _headline(self) -> str:
        x, _, z = self.psf.fwhm_mm
        return " ".join(
            [
                f"FWHM {x:.2f} mm transaxial, {z:.2f} mm axial.",
                *(each.verdict for each in self.psf.earl_filters),
            ]
        )

    def __repr__(self) -> str:
        return summary_text(f"PhantomResult: {self._headline}", self.notes)

    def _repr_html_(self) -> str:
        return summary_html(self._headline, self.table, self.notes, _SHOWN)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write phantom.json, spheres.csv and report.html."""
        with output_folder(Path(folder).expanduser(), "phantom", overwrite=overwrite) as staging:
            write_phantom(self, staging)
            (staging / "report.html").write_text(
                phantom_page(self, Path(folder).resolve().name), encoding="utf-8"
            )


@spells_out(ReadOptions)
def phantom(
    scan: ImageSource,
    *,
    ratio: float | None = None,
    activity: float | None = None,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> PhantomResult:
    """Find the spheres, fit the scanner's resolution, and measure recovery before and after correction.

    Parameters
    ----------
    scan
        A scan of the NEMA NU 2 body phantom: a path, or an image of petjoint, nibabel or SimpleITK.
    ratio
        The true concentration in the spheres over that in the background. Recovery needs this or `activity`.
    activity
        The true concentration in the spheres, in the scan's unit and at the time it is decay corrected to.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> calibration = petjoint.phantom(petjoint.simulate("nema", voxel_mm=4).scan, ratio=4)
    >>> [sphere.diameter_mm for sphere in calibration.table][:3]
    [37.0, 28.0, 22.0]
    >>> calibration.save("calibration")
    """
    arguments = dict(locals())
    if ratio is not None and not 1 < ratio <= 1000:
        raise PetjointError(f"The fill ratio is {ratio:g}. Give spheres over background, above 1: 4 for 4:1.")
    if activity is not None and not 0 < activity < math.inf:
        raise PetjointError(
            f"The activity is {activity:g}. Give the spheres' concentration, in the scan's unit."
        )
    scan = given_scan(scan, options)
    working = working_copy(scan)
    # A phantom has no body weight, and recovery is a ratio in any unit.
    scan = replace(scan, notes=tuple(note for note in scan.notes if not note.startswith(NO_SUV)))
    if working.is_dynamic:
        raise PetjointError("The scan has several time frames. Give one frame of the phantom, or their sum.")
    with thread_pool(threads):
        log.info("Fitting the spheres")
        resolution = measure_resolution(working)
        result = replace(run(scan, resolution.psf), provenance=provenance(phantom, arguments, scan))
        log.info("Measuring recovery")
        return PhantomResult(**vars(analyse(working, resolution, result, ratio, activity)))
