"""Recovery as EARL measures it, and the Gaussian filter that brings it within EARL's bands."""

from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.calibration.sphere_fit import ball
from petjoint.kernels.blur import blur, reach_vox
from petjoint.kernels.threads import parallel_map
from petjoint.model.earl import EARL_BANDS, STANDARDS, EarlFilter
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start, grow_box
from petjoint.model.phantom import PhantomAnalysis, SphereRow
from petjoint.model.psf import FWHM_PER_SIGMA

_SEARCH_MARGIN_MM = 4.0
_FILTERS_MM = np.arange(121) / 10


def isocontour(image: Image, centre_mm: np.ndarray, diameter_mm: float, background: float) -> Patch:
    """The voxels around a sphere's hottest that lie above half way from the background to it."""
    near = ball(image, centre_mm, diameter_mm / 2 + _SEARCH_MARGIN_MM)
    values = np.where(near.values, image.data[near.box], -np.inf)
    level = min((values.max() + background) / 2, values.max())
    pieces, _ = ndimage.label(values >= level, np.ones((3, 3, 3)))
    return Patch(near.box, pieces == pieces.flat[values.argmax()])


def with_earl_filters(analysis: PhantomAnalysis, scan: Image) -> PhantomAnalysis:
    """For a scan in the working layout. There are none unless the phantom can be held against the bands."""
    if analysis.outside_earl is None:
        return analysis
    recoveries = np.array(parallel_map(lambda sphere: _recoveries(scan, analysis, sphere), analysis.spheres))
    filters = []
    for standard, title in STANDARDS.items():
        bands = [
            [EARL_BANDS[title][measure][each.diameter_mm] for measure in ("max", "mean")]
            for each in analysis.spheres
        ]
        low, high = np.moveaxis(np.array(bands)[:, None], -1, 0)
        within = ((low <= recoveries.round(2)) & (recoveries.round(2) <= high)).sum(axis=(0, 2))
        clearance = np.minimum(recoveries - low, high - recoveries).min(axis=(0, 2))
        # A scan that is within the bands is left alone. Otherwise the middle of them is safest against noise.
        best = 0 if within[0] == low.size else np.lexsort((clearance, within))[-1]
        filters.append(EarlFilter(standard, float(_FILTERS_MM[best]), int(low.size - within[best])))
    return replace(analysis, psf=replace(analysis.psf, earl_filters=tuple(filters)))


def _recoveries(scan: Image, analysis: PhantomAnalysis, sphere: SphereRow) -> np.ndarray:
    """The recovery of the maximum and of the mean, after each filter."""
    spacing_mm = scan.spacing_mm
    centre_mm = apply_affine(np.linalg.inv(scan.affine), (sphere.x_mm, sphere.y_mm, sphere.z_mm)) * spacing_mm
    near = ball(scan, centre_mm, sphere.diameter_mm / 2 + _SEARCH_MARGIN_MM)
    box = grow_box(near.box, reach_vox(_FILTERS_MM[-1] / FWHM_PER_SIGMA / spacing_mm), scan.data.shape)
    around, centre_mm = np.ascontiguousarray(scan.data[box]), centre_mm - box_start(box) * spacing_mm
    uptakes = []
    for fwhm_mm in _FILTERS_MM:
        filtered = Image(blur(around, fwhm_mm / FWHM_PER_SIGMA / spacing_mm), scan.affine)
        mask = isocontour(filtered, centre_mm, sphere.diameter_mm, analysis.background)
        values = filtered.data[mask.box][mask.values]
        uptakes.append((values.max(), values.mean(dtype=float)))
    return np.array(uptakes) / analysis.true_uptake
