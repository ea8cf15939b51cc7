"""Simulated scans with known truth."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from petjoint.io.images.nifti import write_nifti
from petjoint.io.results.folders import output_folder
from petjoint.io.results.records import write_record
from petjoint.kernels.threads import parallel_map, thread_pool
from petjoint.model.errors import PetjointError
from petjoint.model.tables import summary_html
from petjoint.model.wording import counted
from petjoint.phantoms.kinds import KINDS
from petjoint.phantoms.simulation import Simulation, acquire, check_seed
from petjoint.phantoms.subject import Grid
from petjoint.phantoms.tomograph import Reconstruction
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import FwhmSource, given_psf

FORMAT_VERSION = 1
_FILES = {
    "pet": "scan",
    "truth": "activity",
    "noiseless": "noiseless",
    "lesions": "lesions",
    "flat": "flat",
    "organs": "organs",
}


class SimulatedScan(Simulation):
    """A `Simulation` that can save itself."""

    def __repr__(self) -> str:
        return f"SimulatedScan: {counted(len(self.table), 'lesion')} in {self.scan.grid_text}"

    def _repr_html_(self) -> str:
        return summary_html(repr(self), self.table, ())

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write pet.nii.gz, the images of its truth, and simulation.json."""
        with (
            output_folder(Path(folder).expanduser(), "simulation", overwrite=overwrite) as staging,
            thread_pool(),
        ):
            parallel_map(
                lambda name: write_nifti(getattr(self, _FILES[name]), staging / f"{name}.nii.gz"), _FILES
            )
            truth = {
                "provenance": dict(self.scan.provenance),
                "unit": self.scan.unit,
                "fwhm_mm": self.psf.fwhm_mm,
                "background": self.background,
                "lesions": [asdict(lesion) for lesion in self.table],
                "organs": self.organ_labels,
            }
            write_record(staging / "simulation.json", FORMAT_VERSION, truth)


def simulate(
    kind: str = "nema",
    *,
    seed: int = 0,
    noise_seed: int | None = None,
    fwhm_mm: FwhmSource | None = None,
    voxel_mm: float | Sequence[float] | None = None,
    shape: int | Sequence[float] | None = None,
    contrast: float | None = None,
    noise: float | None = None,
    rotation_deg: float | Sequence[float] = 0.0,
    shift_mm: float | Sequence[float] = 0.0,
    overshoot: bool = False,
    reconstruction: Reconstruction | None = None,
    threads: int | None = None,
) -> SimulatedScan:
    """Simulate a scan. An option left as None takes the value that suits the kind.

    Parameters
    ----------
    kind
        "nema", "small-spheres", "tumours", "masses", "lung" or "whole-body".
    seed
        Draws the lesions and the noise.
    noise_seed
        Draws other noise for the same lesions, as a second scan of one patient has.
    fwhm_mm
        The resolution: one width, or three along x, y and z.
    voxel_mm
        Given alone, it keeps the field of view and changes the shape.
    shape
        Given alone, it keeps the voxel size and crops or pads; a whole body keeps its field of view instead.
    contrast
        The uptake of spheres, or of a typical lesion, over that of the background.
    noise
        The standard deviation of the background over its mean. It may be 0.
    rotation_deg
        Turns the subject about z, or about each of x, y and z.
    shift_mm
        Moves the subject along RAS axes, after turning it.
    overshoot
        Reconstruct with PSF modelling, which makes edges overshoot. The result's `psf` is then a fit.
    reconstruction
        Make time-of-flight sinograms and reconstruct them: by "osem", with "psf" modelling, or "penalised".
        The blur then grows off centre, and the result's `psf` is a fit.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> simulation = petjoint.simulate("nema", voxel_mm=5)
    >>> len(simulation.table), simulation.scan.unit
    (6, 'Bq/mL')
    >>> simulation.save("phantom-scan")
    """
    arguments = dict(locals())
    if kind not in KINDS:
        raise PetjointError(f"Cannot simulate {kind!r}. Choose from {', '.join(KINDS)}.")
    usual = KINDS[kind]
    contrast = usual.contrast if contrast is None else contrast
    if not 0 <= contrast <= 1000:
        raise PetjointError(f"The contrast is {contrast:g}. Give a ratio from 0 to 1000, such as 4 for 4:1.")
    field_mm = usual.grid.spacing_mm * usual.grid.counts
    if shape is None:
        voxel_mm = usual.grid.voxel_mm if voxel_mm is None else voxel_mm
        shape = np.maximum(np.round(field_mm / Grid(1, voxel_mm).spacing_mm), 1).tolist()
    elif voxel_mm is None:
        voxel_mm = (
            (field_mm / Grid(shape, 1).counts).tolist() if kind == "whole-body" else usual.grid.voxel_mm
        )
    with thread_pool(threads):
        simulation = acquire(
            usual.build(contrast, np.random.default_rng(check_seed(seed))),
            Grid(shape, voxel_mm),
            fwhm_mm=usual.fwhm_mm if fwhm_mm is None else given_psf(fwhm_mm),
            noise=usual.noise if noise is None else noise,
            seed=seed if noise_seed is None else noise_seed,
            rotation_deg=rotation_deg,
            shift_mm=shift_mm,
            overshoot=overshoot,
            reconstruction=reconstruction,
        )
    scan = replace(simulation.scan, provenance=provenance(simulate, arguments, None))
    return SimulatedScan(**vars(replace(simulation, scan=scan)))
