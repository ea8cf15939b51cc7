"""From a candidate to the first outlines of the lesions that it is made of."""

import numpy as np

from petjoint.kernels.blur import blurred
from petjoint.kernels.compiling import kernel
from petjoint.kernels.morphology import labelled
from petjoint.kernels.picking import picked, ranked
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
    seed = candidate.mask.within(box)
    excess, ridge, territory = _territory(
        image[box].copy(), seed, candidate.level, scene.air, scene.soft_tissue, fwhm_vox
    )
    whole = fill_core(above_half_height(excess, ridge, territory, fwhm_vox))
    parts = split_at_necks(excess, territory | whole, whole, seed, scene.spacing_mm)
    if len(parts) < 2:
        return pieces_of(whole, box_start(box))
    # A faint part is traced again, without its hot neighbour's rim.
    masks = (
        fill_core(above_half_height(excess[part.box].copy(), ridge[part.box].copy(), part.values, fwhm_vox))
        for part in parts
    )
    return [
        piece
        for part, mask in zip(parts, masks, strict=True)
        for piece in pieces_of(mask & part.values, box_start(box) + box_start(part.box))
    ]


@kernel
def _territory(
    image: np.ndarray, seed: np.ndarray, level: float, air: float, soft_tissue: float, fwhm_vox: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far the image exceeds the background and its own blur, and all that may belong to the seed."""
    mask, ridge = np.empty_like(seed), blurred(image, fwhm_vox, 0.5)
    for i in range(mask.size):
        mask.flat[i] = (image.flat[i] > air) & (not seed.flat[i])
    around, background, upper = picked(image, mask), np.float32(0), np.float32(0)
    if around.size:
        background, upper = ranked(around, 0.5), ranked(around, 0.75)
    # A small lesion's best edge can lie near its top.
    level = min(level, (ranked(picked(image, seed), 1.0) + upper) / 2)
    rib_level = _RIDGE_LEVEL * np.maximum(background, soft_tissue)
    for i, value in enumerate(image.ravel()):
        ridge.flat[i] = value - ridge.flat[i]
        mask.flat[i] = (value >= level) | (value > rib_level) & (ridge.flat[i] > _RIDGE_HEIGHT * value)
    parts, count = labelled(mask)
    votes = np.zeros(count + 2)
    for i in range(mask.size):
        votes[parts.flat[i]] += seed.flat[i]
    return image - background, ridge, parts == votes[1:].argmax() + 1
