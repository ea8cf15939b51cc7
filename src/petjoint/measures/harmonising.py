"""Measuring on a scan that is filtered to one of EARL's standards.

The filter travels in the scan's acquisition, so a stored run is reviewed and compared as it was measured.
"""

from dataclasses import replace

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.model.earl import STANDARDS, EarlFilter
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.psf import FWHM_PER_SIGMA, Psf

# With the last, the voxels are still unfiltered.
_STANDARD, _WIDTH, _PENDING = "earl_standard", "earl_filter_mm", "earl_filter_pending"


def chosen_filter(standard: str | None, psf: Psf | None) -> EarlFilter | None:
    if standard is None:
        return None
    if standard not in STANDARDS:
        raise PetjointError(f"Cannot harmonise to {standard!r}. Give earl1 or earl2.")
    if psf is None or psf.origin != "phantom":
        raise PetjointError(
            "--harmonise takes its filter from a phantom, and a width alone does not give it. Pass the "
            "phantom.json of this reconstruction as --fwhm."
        )
    found = next((each for each in psf.earl_filters if each.standard == standard), None)
    if found is None:
        raise PetjointError(
            "The calibration holds no filter for EARL. Run petjoint phantom again, with --ratio or "
            "--activity, on a scan of six hot spheres at 8:1 to 12:1."
        )
    if found.misses:
        raise PetjointError(
            f"{found.verdict} Check the phantom's fill, or reconstruct it and the scans more sharply."
        )
    return found


def to_be_filtered(scan: Image, wanted: EarlFilter | None) -> Image:
    """The same voxels, with the filter that `as_measured` is to apply, or with none."""
    facts = dict(scan.acquisition)
    if facts.pop(_PENDING, False):
        facts = {name: value for name, value in facts.items() if name not in (_STANDARD, _WIDTH)}
    if wanted is None:
        return replace(scan, acquisition=facts)
    if _STANDARD in facts:
        raise PetjointError(
            "The scan is harmonised already. Leave out --harmonise, or give the original scan."
        )
    facts |= {_STANDARD: wanted.standard, _WIDTH: wanted.fwhm_mm, _PENDING: True}
    note = (
        f"Uncorrected values are harmonised to {STANDARDS[wanted.standard]}, by a Gaussian filter of "
        f"{wanted.fwhm_mm:g} mm."
    )
    return replace(scan, acquisition=facts, notes=(*scan.notes, note))


def as_measured(scan: Image) -> Image:
    """The image that the uncorrected measures are taken on."""
    facts = dict(scan.acquisition)
    if not facts.pop(_PENDING, False):
        return scan
    sigma_vox = facts[_WIDTH] / FWHM_PER_SIGMA / scan.spacing_mm
    frames = np.moveaxis(scan.data, 3, 0) if scan.is_dynamic else scan.data
    known = np.isfinite(frames)
    if known.all():
        filtered = blur(frames, sigma_vox)
    else:
        # Voxels with no value must neither spread nor darken their neighbours.
        filtered = np.full(frames.shape, np.nan, np.float32)
        sums, weights = (blur(each, sigma_vox) for each in (np.where(known, frames, 0), known))
        np.divide(sums, weights, out=filtered, where=known)
    return replace(scan, data=np.moveaxis(filtered, 0, 3) if scan.is_dynamic else filtered, acquisition=facts)
