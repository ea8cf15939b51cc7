"""How many faint tumours are counted when they are added to real scans, in and beside the warm organs.

    python benchmarks/faint_tumours.py ../shared/data/bodies/real-*/pet.nii.gz

The scans must be FDG in SUV. Each tumour is an ellipsoid of 1.5 to 16 mL with a true SUV of 3.5 to 6.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import petjoint

FWHM_MM, PER_SCAN, APART_MM = 7.5, 12, 60
WARM_SUV, NEAR_MM = 1.6, 15


def places_in(scan: petjoint.Image, smooth: np.ndarray) -> np.ndarray:
    """Voxels in or near warm tissue that is cooler than the tumours, and far from the scan's own lesions."""

    def within_mm(mask: np.ndarray, reach_mm: float) -> np.ndarray:
        return ndimage.distance_transform_edt(~mask, scan.spacing_mm) < reach_mm

    body = ndimage.binary_erosion(ndimage.binary_fill_holes(smooth > 0.3), iterations=2)
    body[:, :, :6] = body[:, :, -6:] = False
    own = petjoint.run(scan, FWHM_MM).lesions.data > 0
    return np.argwhere(body & within_mm(smooth > WARM_SUV, NEAR_MM) & (smooth < 3) & ~within_mm(own, 45))


def with_tumours(
    scan: petjoint.Image, smooth: np.ndarray, places: np.ndarray, seed: int
) -> tuple[petjoint.Image, list[np.ndarray]]:
    random, voxels = np.random.default_rng(seed), np.moveaxis(np.indices(smooth.shape, np.float32), 0, -1)
    added, masks = np.zeros_like(smooth), []
    while len(masks) < PER_SCAN and len(places):
        centre, stretch = random.choice(places), random.normal(0, 0.15, 3)
        places = places[np.linalg.norm((places - centre) * scan.spacing_mm, axis=1) > APART_MM]
        scale = (scan.spacing_mm / np.exp(stretch - stretch.mean())).astype(np.float32)
        away_mm = np.linalg.norm((voxels - centre.astype(np.float32)) * scale, axis=-1)
        shares = np.clip((random.uniform(7, 15.5) - away_mm) / 4 + 0.5, 0, 1)
        added += shares * np.maximum(random.uniform(3.5, 6) - smooth, 0)
        masks.append(shares >= 0.5)
    added = ndimage.gaussian_filter(added, FWHM_MM / 2.355 / scan.spacing_mm)
    noise = ndimage.gaussian_filter(random.standard_normal(added.shape, np.float32), 0.6)
    return replace(scan, data=scan.data + added + np.sqrt(0.03 * added) * noise / noise.std()), masks


def fate(tumour: np.ndarray, result: petjoint.Result) -> str:
    if (result.lesions.data[tumour] > 0).mean() > 0.3:
        return "counted"
    return (
        "left out with an organ" if (result.excluded_lesions.data[tumour] > 0).mean() > 0.3 else "not found"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    arguments, fates = parser.parse_args(), Counter[str]()
    for path in arguments.scans:
        scan = replace(petjoint.read(path), unit="SUVbw")
        smooth = ndimage.gaussian_filter(scan.data, 1.2)
        places = places_in(scan, smooth)
        for seed in range(arguments.seeds):
            changed, tumours = with_tumours(scan, smooth, places, seed)
            result = petjoint.run(changed, FWHM_MM)
            fates.update(fate(tumour, result) for tumour in tumours)
    print(f"Of {fates.total()} tumours:", ", ".join(f"{count} {name}" for name, count in fates.most_common()))


if __name__ == "__main__":
    main()
