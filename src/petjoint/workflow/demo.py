"""A run on a simulated phantom, beside its truth."""

import logging
from dataclasses import dataclass

from petjoint.calibration.analysis import lesion_at
from petjoint.measures.uptake import uptake_in
from petjoint.model.patch import Patch, box_around
from petjoint.model.result import Lesion, Result
from petjoint.model.tables import Row, summary_html, summary_text
from petjoint.phantoms.nema import SPHERE_DIAMETERS_MM
from petjoint.phantoms.painting import TrueLesion
from petjoint.workflow.run import run
from petjoint.workflow.simulate import SimulatedScan, simulate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoRow:
    """`measured_mean` is the scan's mean within the true outline; `found` is None for a missed sphere."""

    truth: TrueLesion
    measured_mean: float
    found: Lesion | None


@dataclass(frozen=True, eq=False, repr=False)
class Demo:
    """A row for each sphere, from the largest down."""

    simulation: SimulatedScan
    result: Result
    rows: tuple[DemoRow, ...]

    @property
    def table(self) -> tuple[Row, ...]:
        return tuple(
            Row(
                label=row.truth.label,
                true_volume_ml=row.truth.volume_ml,
                volume_ml=row.found and row.found.volume_ml,
                true_mean=row.truth.mean,
                mean=row.measured_mean,
                mean_corrected=row.found and row.found.mean_corrected,
            )
            for row in self.rows
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return self.result.notes

    def __repr__(self) -> str:
        return summary_text(f"Demo: {self.result.headline}", self.notes)

    def _repr_html_(self) -> str:
        return summary_html(self.result.headline, self.table, self.notes)

    @property
    def false_lesions(self) -> int:
        return len(self.result.table) - sum(row.found is not None for row in self.rows)


def demo(*, seed: int = 0, threads: int | None = None) -> Demo:
    """Simulate a NEMA phantom and run on it. The run is given the scan and its FWHM, and no other truth.

    Examples
    --------
    >>> [row.label for row in petjoint.demo().table]
    [1, 2, 3, 4, 5, 6]
    """
    log.info("Simulating a NEMA phantom")
    simulation = simulate("nema", seed=seed, threads=threads)
    result = run(simulation.scan, simulation.psf, threads=threads)
    rows = []
    for truth, diameter_mm in zip(simulation.table, SPHERE_DIAMETERS_MM, strict=True):
        inside = simulation.lesions.data == truth.label
        box = box_around(inside)
        measured = uptake_in(simulation.scan, Patch(box, inside[box]))
        rows.append(DemoRow(truth, measured.mean, lesion_at(result.table, truth.centre_mm, diameter_mm / 2)))
    return Demo(simulation, result, tuple(rows))
