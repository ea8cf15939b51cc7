"""The paper's measures of an image and of an outline."""

import numpy as np
from scipy import ndimage, stats

from benchmarks.paper.samples import Sample
from petjoint import Result
from petjoint.model.patch import box_around, grow_box
from petjoint.phantoms.simulation import Simulation

LEAST_DICE = 0.2


def error_ratio(image: np.ndarray, measured: np.ndarray, truth: np.ndarray, where: np.ndarray) -> float:
    """The RMS error of an image over that of the measured one."""
    wanted = truth[where]
    return float(np.sqrt(np.mean((image[where] - wanted) ** 2) / np.mean((measured[where] - wanted) ** 2)))


def noise_left(image: np.ndarray, truth: Simulation, within: np.ndarray | bool = True) -> dict[str, float]:
    regions = {"noise": truth.activity.data > 0, "noise_hot": truth.lesions.data > 0}
    return {
        name: error_ratio(image, truth.scan.data, truth.noiseless.data, region & within)
        for name, region in regions.items()
    }


def error_left(image: np.ndarray, truth: Simulation) -> dict[str, float]:
    near = ndimage.maximum_filter(truth.lesions.data > 0, 5)
    return {
        name: error_ratio(image, truth.scan.data, truth.activity.data, region)
        for name, region in {"error": truth.activity.data > 0, "error_hot": near}.items()
    }


def quality(image: np.ndarray, sample: Sample) -> dict[str, float]:
    """The columns of the paper's tables 1 and 2, each averaged over the regions."""
    hot, uniform = ([image[mask].astype(float) for mask in masks] for masks in (sample.hot, sample.uniform))
    pairs = list(zip(hot, (sample.scan.data[mask] for mask in sample.hot), strict=True))
    columns = {
        "snr": [low.mean() / low.std() for low in uniform],
        "rc": [abs(a.mean() - b.mean()) / np.sqrt(a.std() * b.std()) for a in hot for b in uniform],
        "max_rr": [100 * (1 - after.max() / before.max()) for after, before in pairs],
        "mean_rr": [100 * (1 - after.mean() / before.mean()) for after, before in pairs],
        "kurtosis": [stats.kurtosis(low, fisher=False) for low in uniform],
    }
    if truth := sample.truth:
        columns["or"] = [100 * a.mean() / true.mean for a, true in zip(hot, truth.table, strict=True)]
        columns["br"] = [100 * low.mean() / truth.background for low in uniform]
    means = {name: float(np.mean(values)) for name, values in columns.items()}
    return means | (noise_left(image, truth, sample.scored) if truth else {})


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def hausdorff_mm(first: np.ndarray, second: np.ndarray, spacing_mm: np.ndarray) -> float:
    box = box_around(first | second)
    pairs = ((first[box], second[box]), (second[box], first[box]))
    return max(float(ndimage.distance_transform_edt(~a, spacing_mm)[b].max()) for a, b in pairs)


def lesion_scores(result: Result, truth: Simulation) -> dict[str, np.ndarray]:
    """A value for each true lesion, NaN where it was missed, and the count of other lesions."""
    spacing_mm, labels = truth.scan.spacing_mm, result.lesions.data
    reach_vox = np.ceil(2 * truth.psf.mean_fwhm_mm / spacing_mm).astype(int)
    rows, matched = [], set()
    true_rows, reported_rows = ({row.label: row for row in each.table} for each in (truth, result))
    for label, box in enumerate(ndimage.find_objects(truth.lesions.data), 1):
        if box is None:
            continue
        box = grow_box(box, reach_vox, labels.shape)
        true = truth.lesions.data[box] == label
        others = set(np.unique(labels[box][true]).tolist()) - matched - {0}
        best = max(others, key=lambda other: dice(true, labels[box] == other), default=-1)
        fitted = labels[box].astype(int) == best
        if dice(true, fitted) < LEAST_DICE:
            rows.append([0, *[np.nan] * 7])
            continue
        matched.add(best)
        masks = fitted, _best_classes(result.classes.data[box], true)
        outlines = [x for m in masks for x in (100 * dice(true, m), hausdorff_mm(true, m, spacing_mm))]
        row, wanted = reported_rows[best], true_rows[label]
        ratios = row.volume_ml / wanted.volume_ml, row.mean_corrected / wanted.mean, row.mean / wanted.mean
        rows.append([100, *outlines, *(100 * abs(ratio - 1) for ratio in ratios)])
    names = ("found", "dice", "hd", "class_dice", "class_hd", "volume", "uptake", "uncorrected_uptake")
    extra = np.array([len(result.table) - len(matched)])
    return dict(zip(names, np.array(rows).T, strict=True)) | {"extra": extra}


def _best_classes(classes: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The connected region, of one class and all above it, that fits the truth best."""
    candidates = []
    for level in np.unique(classes):
        parts = ndimage.label(classes >= level)[0]
        candidates += [parts == part for part in np.unique(parts[true]) if part]
    return max(candidates, key=lambda mask: dice(true, mask))
