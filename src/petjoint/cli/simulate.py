from typing import Annotated, Literal

from cyclopts import Parameter

from petjoint.cli.options import FwhmText, OutputFolder, Overwrite, Threads
from petjoint.cli.terminal import progress
from petjoint.io.triples import read_triple

Signed = Annotated[str, Parameter(allow_leading_hyphen=True)]


def simulate(
    kind: Literal["nema", "small-spheres", "tumours", "masses", "lung", "whole-body"] = "nema",
    /,
    *,
    output: OutputFolder,
    seed: int = 0,
    noise_seed: int | None = None,
    fwhm: FwhmText = None,
    voxel: str | None = None,
    shape: str | None = None,
    contrast: float | None = None,
    noise: float | None = None,
    rotation: Signed = "0",
    shift: Signed = "0",
    overshoot: bool = False,
    reconstruction: Literal["osem", "psf", "penalised"] | None = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """
    Parameters
    ----------
    kind
        What to simulate. Each kind has its own grid, resolution, contrast and noise.
    seed
        Draws the lesions and the noise.
    noise_seed
        Draws other noise for the same lesions.
    voxel
        The voxel size in mm: one, or X,Y,Z.
    shape
        The number of voxels: X,Y,Z.
    contrast
        The uptake of spheres, or of a typical lesion, over that of the background.
    noise
        The standard deviation of the background over its mean, such as 0.1. It may be 0.
    rotation
        Turns the subject, in degrees: about z, or about X,Y,Z.
    shift
        Moves the subject, in mm: X,Y,Z.
    overshoot
        Reconstruct with PSF modelling, which makes edges overshoot.
    reconstruction
        Make time-of-flight sinograms, with a blur that grows off centre, and reconstruct them in this way.
    """
    import petjoint
    from petjoint.io.fwhm import read_fwhm
    from petjoint.io.results.folders import check_folder

    check_folder(output, "simulation", overwrite=overwrite)
    with progress():
        simulation = petjoint.simulate(
            kind,
            seed=seed,
            noise_seed=noise_seed,
            fwhm_mm=None if fwhm is None else read_fwhm(fwhm),
            voxel_mm=None if voxel is None else read_triple(voxel, "voxel size", "2 or 2,2,3.27"),
            shape=None if shape is None else read_triple(shape, "shape", "128,128,47"),
            contrast=contrast,
            noise=noise,
            rotation_deg=read_triple(rotation, "rotation", "30 or 2,0,30"),
            shift_mm=read_triple(shift, "shift", "5,0,-12"),
            overshoot=overshoot,
            reconstruction=reconstruction,
            threads=threads,
        )
        simulation.save(output, overwrite=overwrite)
    widths = ",".join(f"{width:.3g}" for width in simulation.psf.fwhm_mm)
    print(f"Wrote {output / 'pet.nii.gz'} and its truth: {len(simulation.table)} lesions, FWHM {widths} mm.")
