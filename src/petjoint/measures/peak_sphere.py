"""The size of the peak's sphere: 1 mL for people, and one that fits in the foci of a small animal."""

from dataclasses import replace

import numpy as np

from petjoint.model.image import Image
from petjoint.model.reading import SMALL_ANIMAL_KG

# Each sphere is about twice as wide as its scanners' FWHM: 12.4 and 2.7 mm.
CLINICAL_PEAK_ML, ANIMAL_PEAK_ML = 1.0, 0.01
_ANIMAL_VOXEL_MM, _ANIMAL_FIELD_MM, _ANIMAL_EDGE_MM = 1.5, 200, 3.5


def peak_ml_of(scan: Image) -> float:
    return scan.acquisition.get("peak_ml", CLINICAL_PEAK_ML)


def with_peak_sphere(scan: Image) -> Image:
    """The scan, with "peak_ml" in its acquisition if it is a small animal's and has none yet."""
    if "peak_ml" in scan.acquisition or not _is_of_small_animal(scan):
        return scan
    note = (
        f"The scan was taken for a small animal's, so the peak's sphere holds {ANIMAL_PEAK_ML:g} mL and not "
        f"{CLINICAL_PEAK_ML:g}. --peak-ml sets another."
    )
    return replace(
        scan, acquisition={**scan.acquisition, "peak_ml": ANIMAL_PEAK_ML}, notes=(*scan.notes, note)
    )


def _is_of_small_animal(scan: Image) -> bool:
    upright = scan.canonical(copy=False)
    spacing_mm = upright.spacing_mm
    if spacing_mm[:2].max() > _ANIMAL_VOXEL_MM:
        return False
    if "weight_kg" in scan.acquisition:
        return scan.acquisition["weight_kg"] < SMALL_ANIMAL_KG
    if (spacing_mm * upright.data.shape[:3])[:2].max() > _ANIMAL_FIELD_MM:
        return False
    # A patient's scan that was cropped and resampled has such a grid too, but no edge as steep.
    volume = np.nan_to_num((upright.data[..., -1] if scan.is_dynamic else upright.data).astype(np.float32))
    slopes = [np.abs(np.diff(volume, axis=axis)).max(initial=0) / spacing_mm[axis] for axis in range(3)]
    return bool(np.ptp(volume) < _ANIMAL_EDGE_MM * max(slopes))
