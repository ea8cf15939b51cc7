"""From a candidate to the first outlines of the lesions that it is made of."""

import numpy as np
from scipy import ndimage

from petjoint.kernels.blur import blur
from petjoint.lesions.detection.candidates import Candidate
from petjoint.lesions.detection.outlines import above_half_height, fill_core, pieces_of
from petjoint.lesions.detection.splitting import split_at_necks
from petjoint.model.patch import Patch, box_start, grow_box
from petjoint.restoration.scene import Scene

_SURROUNDINGS_FWHMS = 1.6
# A rib or a faint stretch of rim belongs to a region though it is below its level, if it is hotter against
# the background than vessels are, and stands this much above its own blur.
_RIDGE_LEVEL, _RIDGE_HEIGHT = 2.3, 0.04


def trace(candidate: Candidate, scene: Scene, image: np.ndarray, fwhm_vox: np.ndarray) -> list[Patch]:
    box = grow_box(candidate.mask.box, np.ceil(_SURROUNDINGS_FWHMS * fwhm_vox).astype(int), scene.shape)
    image, seed = image[box], candidate.mask.within(box)
    around = np.sort(image[~seed & (image > scene.air)])
    background, upper = around[[around.size // 2, 3 * around.size // 4]] if around.size else (0, 0)
    # A small lesion's best edge can lie near its top.
    level = min(candidate.level, (image[seed].max() + upper) / 2)
    ridge = image - blur(image, 0.5 * fwhm_vox)
    ribs = (image > _RIDGE_LEVEL * max(background, scene.soft_tissue)) & (ridge > _RIDGE_HEIGHT * image)
    above = ndimage.label((image >= level) | ribs)[0]
    territory = above == np.bincount(above[seed], minlength=2)[1:].argmax() + 1
    excess = image - background
    whole = fill_core(above_half_height(excess, ridge, territory, fwhm_vox))
    parts = split_at_necks(excess, territory | whole, whole, seed, scene.spacing_mm)
    if len(parts) < 2:
        return pieces_of(whole, box_start(box))
    # A faint part is traced again, without its hot neighbour's rim.
    masks = (
        fill_core(above_half_height(excess[part.box], ridge[part.box], part.values, fwhm_vox))
        for part in parts
    )
    return [
        piece
        for part, mask in zip(parts, masks, strict=True)
        for piece in pieces_of(mask & part.values, box_start(box) + box_start(part.box))
    ]
