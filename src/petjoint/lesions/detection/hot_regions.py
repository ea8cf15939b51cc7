"""Finding the regions that may hold lesions: those that are hot and have an edge all around.

Every connected region above every level is a candidate. Its sharpness is how steeply uptake falls
across its surface, relative to the uptake there. That peaks where an uneven tumour's rim meets the
background, however hot its hottest part.
"""

import numpy as np
from scipy import ndimage

from petjoint.kernels.component_tree import best_below, build_tree, measure_nodes, outermost, sum_below
from petjoint.model.patch import Patch
from petjoint.model.sphere import sphere_radius_mm
from petjoint.restoration.body import LEAST_PEAK
from petjoint.restoration.scene import Scene

# Uptakes are in multiples of typical tissue.
_LOWEST_LEVEL, _LEAST_MEAN = 0.7, 1.15
_LEVEL_RATIO = 1.06
# Sharpness is the relative fall over one FWHM. A step from 1.5 down to 1 gives 0.25.
_LEAST_SHARPNESS = 0.22
_STEEPEST_SHARPNESS = 1.5
_EDGE_PER_RADIUS = 0.25
# A region stands for the sharper ones inside it if its own edge is nearly as good.
_NEARLY = 0.8
# An organ does not hide the lesions inside it, and is listed itself only if it is very hot.
_ORGAN_ML, _MILD_ORGAN_ML, _LARGEST_ML = 1000.0, 400.0, 5000.0
_MILD_UPTAKE, _LISTED_ORGAN_UPTAKE, _LISTED_ORGAN_SHARPNESS = 3.0, 4.0, 0.45
_WHOLE_SHARE = 0.2
# Vessels, marrow and noise make nothing this large.
MASS_ML = 50.0
# In a small body a mild organ is told by its share of the volume. So fine a FWHM means an animal.
_ORGAN_SHARE, _ANIMAL_ORGAN_SHARE, _ANIMAL_FWHM_MM = 0.2, 0.04, 2.5


def find_hot_regions(scene: Scene, denoised: np.ndarray, fwhm_mm: float) -> list[Patch]:
    image = np.pad(np.maximum(denoised, 0, order="C"), 1, constant_values=-1)
    strides = np.array(image.strides) // image.itemsize
    flat = image.ravel()
    warm = np.flatnonzero(flat > _LOWEST_LEVEL).astype(np.int32)
    levels = np.zeros(flat.size, np.uint8)
    levels[warm] = np.minimum(np.log(flat[warm] / _LOWEST_LEVEL) / np.log(_LEVEL_RATIO) + 1, 255)
    nodes, parents = build_tree(levels, warm[np.argsort(~levels[warm], kind="stable")], strides)
    if not parents.size:
        return []
    voxels, total, surface, slope, peak = measure_nodes(
        flat, nodes, parents, strides, scene.spacing_mm, _STEEPEST_SHARPNESS / fwhm_mm
    )
    sharpness = fwhm_mm * slope / np.maximum(surface, 1e-6)
    volume_ml, mean = voxels * scene.voxel_ml, total / voxels

    # A large tumour's edge is soft in itself, however fine the scanner's resolution.
    leeway = np.maximum(_EDGE_PER_RADIUS * sphere_radius_mm(volume_ml) / fwhm_mm, 1)

    body_ml = np.count_nonzero(scene.inside) * scene.voxel_ml
    organ_share = _ANIMAL_ORGAN_SHARE if fwhm_mm < _ANIMAL_FWHM_MM else _ORGAN_SHARE
    mild_organ_ml = min(_MILD_ORGAN_ML, organ_share * body_ml)
    organ = volume_ml > np.where(mean < _MILD_UPTAKE, mild_organ_ml, _ORGAN_ML)
    hot = (peak > LEAST_PEAK) & (mean > _LEAST_MEAN) & (sharpness * leeway > _LEAST_SHARPNESS)
    lesion = hot & ~organ
    hot_organ = organ & (mean > _LISTED_ORGAN_UPTAKE) & (sharpness > _LISTED_ORGAN_SHARPNESS)
    hot_organ &= volume_ml < _LARGEST_ML

    def best_of(kind: np.ndarray, rivals: np.ndarray, edge: np.ndarray = sharpness) -> np.ndarray:
        return outermost(parents, kind & (edge >= _NEARLY * best_below(parents, edge * rivals)))

    # With all of its leeway, a clump of neighbours would pass for one lesion.
    lesions = best_of(lesion, lesion, sharpness * np.sqrt(leeway))
    made_of_lesions = sum_below(parents, total * (lesions == np.arange(parents.size))) > _WHOLE_SHARE * total
    # A mass is not lost to a small, sharper spot inside it: like a hot organ, it is listed around that.
    mass = lesion & (lesions < 0) & ~made_of_lesions & (volume_ml > MASS_ML)
    organs = best_of(hot_organ, hot_organ | lesion)
    # What is mostly made of its hot parts is a very large tumour, or a brain, and stays whole.
    lesions[(organs >= 0) & made_of_lesions[organs]] = -1
    organs = np.where(organs >= 0, organs, best_of(mass, mass))

    regions = []
    for holders in (lesions, organs):
        if holders.max() >= 0:
            numbers = np.unique(np.append(holders, -1), return_inverse=True)[1]
            labels = numbers.astype(np.int32)[nodes].reshape(image.shape)[1:-1, 1:-1, 1:-1]
            regions += [
                Patch(box, labels[box] == number)
                for number, box in enumerate(ndimage.find_objects(labels), 1)
            ]
    return regions
