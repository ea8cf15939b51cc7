from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from petjoint.cli.options import OutputFolder, Overwrite, Threads
from petjoint.cli.terminal import print_notes, progress

if TYPE_CHECKING:
    from petjoint.workflow.demo import DemoRow

_LINE = "{:<6}  {:>8}  {:>20}  {:>5}  {:>21}  {:>5}"


def demo(
    *,
    output: OutputFolder = Path("petjoint-demo"),
    seed: int = 0,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """
    Parameters
    ----------
    seed
        Draws the scan's noise.
    """
    import petjoint
    from petjoint.io.results.folders import check_folder

    check_folder(output, "run", overwrite=overwrite)
    with progress():
        shown = petjoint.demo(seed=seed, threads=threads)
        shown.result.save(output, overwrite=overwrite)
    print_notes(shown.result.warnings)
    simulation = shown.simulation
    contrast = simulation.table[0].mean / simulation.background
    print(
        f"A simulated NEMA phantom, filled {contrast:.3g}:1, at {simulation.psf.mean_fwhm_mm:.3g} mm FWHM.\n"
    )
    print(f"{'':8}{' Mean uptake (kBq/mL) ':-^37}  {' Volume (mL) ':-^28}")
    print(_LINE.format("Sphere", "Measured", "Corrected (95%)", "True", "Outlined (95%)", "True"))
    for row in shown.rows:
        print(_LINE.format(*_cells(row)))
    found = sum(row.found is not None for row in shown.rows)
    print(f"\nFound {found} of {len(shown.rows)} spheres, and {shown.false_lesions} false lesions.")
    print(f"Open {output / 'report.html'} to see them.")


def _cells(row: DemoRow) -> tuple[str, ...]:
    truth, found, corrected, outlined = row.truth, row.found, "missed", "missed"
    if found:
        means = found.mean_corrected, found.mean_corrected_low, found.mean_corrected_high
        corrected = "{:.1f} ({:.1f}-{:.1f})".format(*(mean / 1000 for mean in means))
        outlined = f"{found.volume_ml:.2f} ({found.volume_ml_low:.2f}-{found.volume_ml_high:.2f})"
    measured, true_mean = f"{row.measured_mean / 1000:.1f}", f"{truth.mean / 1000:.1f}"
    return truth.name, measured, corrected, true_mean, outlined, f"{truth.volume_ml:.2f}"
