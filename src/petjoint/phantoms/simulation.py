"""A simulated scan of any subject, with its truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from nibabel.eulerangles import euler2mat

from petjoint.kernels.blur import blur
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import box_around
from petjoint.model.psf import Fwhm, Psf
from petjoint.model.units import Unit
from petjoint.phantoms.painting import Canvas, TrueLesion
from petjoint.phantoms.scanner import Scanner, best_gaussian
from petjoint.phantoms.subject import Grid, Subject, three
from petjoint.phantoms.tomograph import Reconstruction, Tomograph

_FLAT_WITHIN = 0.002
_LESIONS_FOR_PSF = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation:
    """All images are on one RAS grid.

    Attributes
    ----------
    activity
        The true activity, averaged over each voxel.
    noiseless
        The scan as it would be with endless counts.
    lesions
        For each row of `table`, its label in the voxels that are at least half inside it.
    flat
        1 in background that no other uptake spills into.
    organs
        Labels as `organ_labels` gives them. Lesions are not cut out of them.
    psf
        The Gaussian that takes `activity` to `noiseless`, or else the one that comes nearest.
    background
        The true uptake of the first organ.
    """

    scan: Image
    activity: Image
    noiseless: Image
    lesions: Image
    flat: Image
    organs: Image
    table: tuple[TrueLesion, ...]
    organ_labels: Mapping[str, int]
    psf: Psf
    background: float


def acquire(
    subject: Subject,
    grid: Grid,
    *,
    fwhm_mm: Fwhm,
    noise: float = 0.1,
    seed: int = 0,
    rotation_deg: float | Sequence[float] = 0.0,
    shift_mm: float | Sequence[float] = 0.0,
    overshoot: bool = False,
    reconstruction: Reconstruction | None = None,
) -> Simulation:
    """Scan a subject. The options are those of `petjoint.simulate`; `seed` draws the noise."""
    if not (noise == 0 or 1e-4 <= noise <= 2):
        raise PetjointError(
            f"The noise is {noise:g}. Give 0, or a share from 0.0001 to 2, as in 0.1 for 10%."
        )
    if overshoot and reconstruction:
        raise PetjointError("A reconstruction brings its own overshoot. Ask for one or the other.")
    psf, background = Psf.of(fwhm_mm), subject.background
    angles = three(rotation_deg, "rotation in degrees", -360, 360)
    about_x, about_y, about_z = np.radians(angles * ((0, 0, 1) if np.size(rotation_deg) == 1 else 1))
    canvas = Canvas(grid, euler2mat(about_z, about_y, about_x), three(shift_mm, "shift in mm", -2000, 2000))
    activity, organs, lesions, table = canvas.paint(subject)
    if not activity.any():
        raise PetjointError("The subject lies outside the image. Give a smaller shift or a larger shape.")

    sigma_vox = psf.sigma_vox(grid.spacing_mm)
    flat = blur(np.abs(activity - background), sigma_vox) < _FLAT_WITHIN * background
    scanner = Scanner(sigma_vox, background, noise, check_seed(seed))
    facts = dict(subject.acquisition)
    if reconstruction:
        tomograph = Tomograph(reconstruction, sigma_vox, grid.spacing_mm, noise, seed)
        (noiseless, noisy), facts["reconstruction"] = tomograph.scan(activity, flat), tomograph.name
    else:
        noiseless, noisy = (scanner.scan_with_psf_modelling if overshoot else scanner.scan)(activity)
    if overshoot or reconstruction:
        flat &= np.abs(noiseless - background) < 5 * _FLAT_WITHIN * background
        masks = (lesions == lesion.label for lesion in table[:_LESIONS_FOR_PSF])
        boxes = [box_around(mask) for mask in masks if mask.any()] or [box_around(activity > 0)]
        psf = Psf.of(list(psf.fwhm_mm * best_gaussian(activity, noiseless, boxes, sigma_vox) / sigma_vox))

    scan = Image(noisy, grid.affine, subject.unit, acquisition=facts)
    return Simulation(
        scan=scan,
        activity=replace(scan, data=activity),
        noiseless=replace(scan, data=noiseless),
        lesions=Image(lesions, grid.affine, Unit.LABEL),
        flat=Image(flat.view(np.uint8), grid.affine, Unit.LABEL),
        organs=Image(organs, grid.affine, Unit.LABEL),
        table=table,
        organ_labels=subject.organ_labels,
        psf=psf,
        background=background,
    )


def check_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise PetjointError(f"The seed is {seed!r}. Give a whole number, 0 or more.")
    return int(seed)
