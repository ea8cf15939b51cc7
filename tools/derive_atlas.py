"""Derive src/petjoint/anatomy/atlas.npz: how organs are shaped, and how they lie relative to each other.

    python tools/derive_atlas.py ../shared/data/anatomies

The folder holds organ maps in RAS, with organs.tsv to name their labels. Those used are model-labelled maps
of 300 patients, which the German Cancer Research Center's Division of Medical Image Computing published
under Apache-2.0 (github.com/MIC-DKFZ/autopet-3-submission). TotalSegmentator predicted them from the CT of
the autoPET FDG studies (Gatidis et al., Scientific Data 9, 601, 2022). Only means and covariances are kept.
"""

import csv
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import linalg, ndimage, stats

from petjoint.anatomy.atlas import ATLAS_FILE, FRAME_REACH, ORGANS, STRETCH_INDEX

FRAME_SIDE, PROBES, SHELL_MM = 33, 384, 18
# Most scans end inside the brain, so it is placed by its base and given one size.
BRAIN_BASE_MM, BRAIN_CENTRE_ABOVE_BASE_MM, BRAIN_SPREAD_MM = 36, 40, 30
OUTLIER_SDS, SHRINKAGE = 4, 0.1
NAMES = list(ORGANS)


def pieces(mask: np.ndarray) -> list[np.ndarray]:
    """The voxels of each connected piece, largest first."""
    labels = ndimage.label(mask)[0]
    found = ndimage.value_indices(labels, ignore_value=0).values()
    return sorted((np.transpose(each) for each in found), key=len, reverse=True)


def split_organs(labels: np.ndarray, numbers: dict[str, int]) -> dict[str, np.ndarray]:
    """Each organ's voxels. The maps give both sides, and all salivary glands, one label."""
    found = {name: pieces(labels == number) for name, number in numbers.items()}
    found["bladder"] = found.pop("urinary_bladder")
    organs = {name: found[name][0] for name in NAMES if found.get(name)}
    if not found["lung"]:
        return {}
    lungs = np.vstack(found["lung"][:2])
    # The midline is the thinnest plane near the lungs' middle.
    middle = int(lungs[:, 0].mean())
    midline = middle - 8 + np.bincount(lungs[:, 0])[middle - 8 : middle + 9].argmin()
    head = organs["brain"][:, 0].mean() if "brain" in organs else midline
    for side, sign in ("left", -1), ("right", 1):
        organs[f"{side} lung"] = lungs[sign * (lungs[:, 0] - midline) > 0]
        if kidneys := [each for each in found["kidney"][:2] if sign * (each[:, 0].mean() - midline) > 0]:
            organs[f"{side} kidney"] = kidneys[0]
        if glands := [each for each in found["salivary_gland"] if sign * (each[:, 0].mean() - head) > 0][:2]:
            *lower, upper = sorted(glands[: 1 if side == "left" else 2], key=lambda each: each[:, 2].mean())
            organs[f"{side} parotid gland"] = upper
    # The maps lack the left submandibular gland, so it mirrors the right one.
    if "left parotid gland" in organs and "right parotid gland" in organs and lower:
        across = round(organs["left parotid gland"][:, 0].mean() + organs["right parotid gland"][:, 0].mean())
        organs["right submandibular gland"] = lower[0]
        organs["left submandibular gland"] = np.abs(lower[0] - (across, 0, 0))
    return {name: voxels for name, voxels in organs.items() if len(voxels) > 20}


def pose_of(name: str, points_mm: np.ndarray, top_mm: float) -> np.ndarray:
    if name == "brain":
        base = points_mm[points_mm[:, 2] <= points_mm[:, 2].min() + BRAIN_BASE_MM]
        centre = base.mean(axis=0) + np.array([0, 0, BRAIN_CENTRE_ABOVE_BASE_MM])
        stretch, is_cut = BRAIN_SPREAD_MM * np.eye(3), base[:, 2].max() >= top_mm
    else:
        centre, stretch = points_mm.mean(axis=0), linalg.sqrtm(np.cov(points_mm.T)).real
        is_cut = points_mm[:, 2].max() >= top_mm or points_mm[:, 2].min() == 0
    return np.full(9, np.nan) if is_cut else np.r_[centre, stretch[np.triu_indices(3)]]


def gaussian_of(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance, by expectation maximisation over what is missing or a mistake."""
    spread = stats.median_abs_deviation(samples, scale="normal", nan_policy="omit") + 0.5
    known = np.abs(samples - np.nanmedian(samples, axis=0)) < OUTLIER_SDS * spread
    mean, covariance = np.nanmedian(samples, axis=0), np.diag(spread**2)
    for _ in range(15):
        filled, doubt = samples.copy(), np.zeros_like(covariance)
        for row, seen in zip(filled, known, strict=True):
            gain = linalg.solve(covariance[seen][:, seen], covariance[seen][:, ~seen]).T
            row[~seen] = mean[~seen] + gain @ (row[seen] - mean[seen])
            doubt[np.ix_(~seen, ~seen)] += covariance[~seen][:, ~seen] - gain @ covariance[seen][:, ~seen]
        mean, covariance = filled.mean(axis=0), np.cov(filled.T) + doubt / len(samples)
        covariance += 0.01 * np.eye(len(mean))
    return mean, (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(np.diag(covariance))


def main(folder: Path) -> None:
    with (folder / "organs.tsv").open() as file:
        numbers = {row["name"]: int(row["index"]) for row in csv.DictReader(file, delimiter="\t")}
    frame = (np.indices((FRAME_SIDE,) * 3).reshape(3, -1).T / (FRAME_SIDE - 1) * 2 - 1) * FRAME_REACH
    # How often each point of each organ's frame lies in no organ (0), or in each of them.
    counts = np.zeros((len(NAMES), len(frame), len(NAMES) + 1))
    poses = []
    for path in sorted(folder.glob("*.nii.gz")):
        image = nib.load(path)
        voxel_mm = float(image.header.get_zooms()[0])
        organs = split_organs(np.asarray(image.dataobj), numbers)
        labels, pose = np.zeros(image.shape, np.uint8), np.full((len(NAMES), 9), np.nan)
        for name, voxels in organs.items():
            labels[tuple(voxels.T)] = NAMES.index(name) + 1
            pose[NAMES.index(name)] = pose_of(name, voxels * voxel_mm, (image.shape[2] - 1) * voxel_mm)
        for index in np.flatnonzero(np.isfinite(pose[:, 0])):
            voxels = (pose[index, :3] + frame @ pose[index, STRETCH_INDEX]) / voxel_mm
            seen = np.flatnonzero((voxels[:, 2] >= 0) & (voxels[:, 2] <= image.shape[2] - 1))
            counts[index, seen, ndimage.map_coordinates(labels, voxels[seen].T, order=0)] += 1
        origin = pose[[NAMES.index(name) for name in ("left lung", "right lung", "liver", "heart")], :3]
        if np.isfinite(origin).all():
            pose[:, :3] -= origin.mean(axis=0)
            poses.append(pose.ravel())
    mean, covariance = gaussian_of(np.array(poses))
    shares = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)

    distances, probes, probe_shares = [], [], []
    for index, pose in enumerate(mean.reshape(-1, 9)):
        own = shares[index, :, index + 1]
        # The mean shape has the mean volume.
        inside = (own >= np.sort(own)[-round(own.sum())]).reshape((FRAME_SIDE,) * 3)
        step_mm = np.diag(pose[STRETCH_INDEX]) * 2 * FRAME_REACH / (FRAME_SIDE - 1)
        outward, inward = (ndimage.distance_transform_edt(each, step_mm) for each in (~inside, inside))
        distances.append(ndimage.gaussian_filter(outward - inward, 0.7))
        near = np.flatnonzero(distances[-1] < SHELL_MM)
        # Any first few of these are spread evenly.
        even = stats.qmc.Halton(3, seed=0).integers(FRAME_SIDE, n=40 * PROBES)
        even = np.ravel_multi_index(even.T, inside.shape)
        chosen = even[np.isin(even, near)][:PROBES]
        probes.append(frame[chosen])
        probe_shares.append(shares[index, chosen])
    np.savez_compressed(
        ATLAS_FILE,
        mean=mean.reshape(-1, 9).astype(np.float32),
        covariance=covariance.astype(np.float32),
        distance_mm=np.clip(np.round(distances), -127, 127).astype(np.int8),
        probes=np.array(probes, np.float32),
        probe_percents=np.round(100 * np.array(probe_shares)).astype(np.uint8),
    )
    print(f"{len(poses)} maps gave {ATLAS_FILE}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
