"""Accuracy and speed of `petjoint.pvc` with 100 regions on a 172 × 172 × 200 scan.

The scan is exactly blurred and piecewise constant, so each method should give back every region's uptake.
Time is CPU time on one thread, from a label image in memory to the corrected image and its table, in
multiples of one `scipy.ndimage.gaussian_filter` of the scan. The exit status says whether the targets hold.
"""

import argparse
import sys
import time

import numpy as np
from scipy import ndimage, spatial

import petjoint

SHAPE, USUAL_COUNT = (172, 172, 200), 100
MOST_RBV_FILTERS = 10
METHODS = ("gtm", "labbe", "rbv", "iy", "mtc", "mg", "stc", "rbv+vc", "rl", "vc")


def parcels(points, count):
    """Cells around random ones of the points, numbered from 1."""
    seeds = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    return spatial.KDTree(seeds).query(points)[1] + 1


def compact(position, count):
    """Solid parcels that fill an ellipsoid as large as the image."""
    inside = np.linalg.norm(position, axis=-1) < 0.98
    labels = np.zeros(SHAPE, np.uint16)
    labels[inside] = parcels(position[inside], count)
    return labels


def cortex(position, count):
    """A folded sheet three voxels thick around white matter. Each parcel lies in both hemispheres."""
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 4)
    brain = np.linalg.norm(position, axis=-1) + 0.08 * folds / folds.std() < 0.8
    labels = count * ndimage.binary_erosion(brain, iterations=3).astype(np.uint16)
    sheet = brain & (labels == 0)
    mirrored = position[sheet]
    mirrored[:, 0] = np.abs(mirrored[:, 0])
    labels[sheet] = parcels(mirrored, count - 1)
    return labels


def scattered(position, count):
    """Networks: each region is eight parcels from anywhere in the cortex, so its box is most of the brain."""
    labels = cortex(position, count)
    sheet = (labels > 0) & (labels < count)
    labels[sheet] = parcels(position[sheet], 8 * (count - 1)) % (count - 1) + 1
    return labels


LAYOUTS = {"compact": compact, "cortex": cortex, "scattered": scattered}


def cpu_seconds(function, *arguments, repeats, **options):
    """The shortest of several runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--layouts", nargs="+", default=list(LAYOUTS), choices=LAYOUTS)
    parser.add_argument("--regions", type=int, default=USUAL_COUNT)
    parser.add_argument("--voxel-mm", type=float, default=2.0)
    parser.add_argument("--fwhm-mm", type=float, default=6.0)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    affine = np.diag([options.voxel_mm] * 3 + [1])
    sigma_vox = options.fwhm_mm / np.sqrt(8 * np.log(2)) / options.voxel_mm
    position = np.stack(np.meshgrid(*[np.linspace(-1, 1, size) for size in SHAPE], indexing="ij"), axis=-1)
    uptakes = np.random.default_rng(0).uniform(1, 8, options.regions + 1).astype(np.float32)
    misses = []
    print("| Regions | Method | CPU s | In filters | Worst region's error |\n|---|---|---|---|---|")
    for layout in options.layouts:
        labels = LAYOUTS[layout](position, options.regions)
        filter_s, blurred = cpu_seconds(ndimage.gaussian_filter, uptakes[labels], sigma_vox, repeats=5)
        images = petjoint.Image(blurred, affine), petjoint.Image(labels, affine)
        for method in options.methods:
            seconds, corrected = cpu_seconds(
                petjoint.pvc,
                *images,
                method=method,
                fwhm_mm=options.fwhm_mm,
                threads=1,
                repeats=options.repeats,
            )
            error = max(abs(row["mean_corrected"] / uptakes[row["label"]] - 1) for row in corrected.table)
            print(
                f"| {layout} | {method} | {seconds:.2f} | {seconds / filter_s:.1f} | {error:.4%} |",
                flush=True,
            )
            if method not in ("rl", "vc") and error > (0.001 if method == "gtm" else 0.02):
                misses.append(f"the error of {method} on {layout}")
            if method == "rbv" and options.regions <= USUAL_COUNT and seconds > MOST_RBV_FILTERS * filter_s:
                misses.append(f"the time of rbv on {layout}")
    sys.exit(f"Missed: {', '.join(misses)}." if misses else 0)


if __name__ == "__main__":
    main()
