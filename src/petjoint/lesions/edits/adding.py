"""Outlining what a reviewer points at.

Points are in voxels of the image that the masks are on.
"""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from petjoint.lesions.detection.outlines import fill_core, tight
from petjoint.lesions.edits.locating import Locator, box_at
from petjoint.lesions.fitting.lesions import LEAST_FWHM_VOX
from petjoint.model.patch import Patch, box_between, box_shape, box_start, grow_box, union_in
from petjoint.model.psf import Psf
from petjoint.restoration.body import BODY_SHARE
from petjoint.restoration.scene import Scene

# The radii, in FWHM, at which to look for an added lesion's surroundings.
_RADII = (2.5, 5.0, 9.0)
_LEAST_CONTRAST = 1.15
# In FWHM beyond the point on a mass's edge: how far it may reach, and where its surroundings end.
_MASS_SLACK, _MASS_RING, _LEVEL_ROUNDS = 0.7, 2.0, 8


def outline_at(
    points: np.ndarray, outlines: list[Patch], scene: Scene, denoised: np.ndarray, psf: Psf
) -> Patch | None:
    """A new outline around the first point, if something stands out there apart from the other outlines.

    It is that of the nearest peak or, given a second point well beyond, of the mass that reaches so far.
    """
    voxel = points[0].round().astype(int)
    if (voxel < 0).any() or (voxel >= denoised.shape).any():
        return None
    fwhm_vox = np.maximum(psf.fwhm_mm / scene.spacing_mm, LEAST_FWHM_VOX)
    radius = float(np.linalg.norm((points[-1] - points[0]) / fwhm_vox))
    box = grow_box(box_at(points[0], max(_RADII[-1], radius + _MASS_RING) * fwhm_vox), 2, denoised.shape)
    taken = union_in(box, outlines)
    click = tuple(voxel - box_start(box))
    if taken[click]:
        return None
    # What was missed is often a small, faint focus that the denoiser has flattened.
    for image in denoised[box], (denoised[box] + scene.measured[box]) / 2:
        if radius > _RADII[0]:
            mask = _outline_mass(image, taken, _fwhms_from(click, image.shape, fwhm_vox) - radius)
        else:
            mask = _outline_peak(image, taken, _climb(image, click), fwhm_vox)
        # Against air, even noise stands out.
        if mask is not None and image[mask].max() > BODY_SHARE:
            added = tight(mask, box_start(box))
            if Locator([added], scene.spacing_mm, psf).find(points[0]) is not None:
                return added
    return None


def _climb(image: np.ndarray, voxel: tuple[int, ...]) -> tuple[int, ...]:
    """The local maximum that the steepest way up leads to."""
    while True:
        box = grow_box(box_between(voxel, np.add(voxel, 1)), 1, image.shape)
        higher = tuple(box_start(box) + np.unravel_index(image[box].argmax(), box_shape(box)))
        if image[higher] <= image[voxel]:
            return voxel
        voxel = higher


def _fwhms_from(voxel: tuple[int, ...], shape: tuple[int, ...], fwhm_vox: np.ndarray) -> np.ndarray:
    offsets = zip(np.indices(shape, sparse=True), voxel, fwhm_vox, strict=True)
    return np.sqrt(sum(((index - middle) / width) ** 2 for index, middle, width in offsets))


def _outline_mass(image: np.ndarray, taken: np.ndarray, beyond: np.ndarray) -> np.ndarray | None:
    """The voxels of a ball that are nearer to their own mean than to the tissue around it.

    `beyond` is the distance from the ball's surface, in FWHM.
    """
    ball = (beyond < _MASS_SLACK) & ~taken
    ring = image[(beyond > _MASS_SLACK) & (beyond < _MASS_RING) & ~taken & (image > BODY_SHARE)]
    if not ring.size:
        return None
    background, values = np.median(ring), image[ball]
    # Even a slender mass fills a tenth of its ball.
    level = np.quantile(values, 0.9)
    if level <= _LEAST_CONTRAST * background:
        return None
    for _ in range(_LEVEL_ROUNDS):
        level = (values[values >= level].mean() + background) / 2
    pieces = ndimage.label(ball & (image > level))[0]
    return fill_core(pieces == np.bincount(pieces[pieces > 0]).argmax()) & ~taken


def _outline_peak(
    image: np.ndarray, taken: np.ndarray, summit: tuple[int, ...], fwhm_vox: np.ndarray
) -> np.ndarray | None:
    """The voxels above half of the peak's height, within the smallest ball that encloses them."""
    if taken[summit]:
        return None
    away, peak = _fwhms_from(summit, image.shape, fwhm_vox), image[summit]
    unenclosed = None
    for radius in _RADII:
        rim = (away > radius - 1) & (away <= radius)
        if not (rim & ~taken).any():
            continue
        background = np.median(image[rim & ~taken])
        if peak <= _LEAST_CONTRAST * max(background, 0):
            continue
        pieces = ndimage.label((image > (peak + background) / 2) & (away <= radius) & ~taken)[0]
        piece = pieces == pieces[summit]
        if not (piece & rim).any() and image[piece].max() < 2 * peak:
            return fill_core(piece) & ~taken
        if radius == _RADII[0]:
            unenclosed = piece, rim
    if unenclosed is None:
        return None
    # The peak leans on an organ or a vessel, and keeps what lies on its side of the valley.
    piece, rim = unenclosed
    markers = np.where(rim | (image > peak), 2, 0)
    markers[summit] = 1
    return watershed(-image, markers, mask=piece) == 1
