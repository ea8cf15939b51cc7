"""Figures 5 and 6: profiles through the NEMA spheres, and their recovery."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import petjoint
from benchmarks.paper.measures import error_left
from benchmarks.paper.samples import lesion_masks
from benchmarks.paper.variants import EVEN_WEIGHTS
from petjoint.phantoms.nema import SPHERE_DIAMETERS_MM
from petjoint.phantoms.simulation import Simulation

MEASURED, OURS = "Uncorrected", "petjoint"
_CLASSIC = {"Deconvolution": "rl", "RBV": "rbv", "Iterative Yang": "iy"}
_STYLES = ("0.6", "C0", "C1--", "C2", "C3", "C4:")
_PROFILED_MM = (10, 17, 37)

Images = dict[str, np.ndarray]


def corrections(truth: Simulation) -> Images:
    """The classic methods correct the measured scan, and are handed its true regions."""
    regions = _true_regions(truth)
    images = {MEASURED: truth.scan.data}
    for name, steps in {OURS: None, "petjoint with even weights": EVEN_WEIGHTS}.items():
        images[name] = petjoint.run(truth.scan, truth.psf, steps=steps, threads=1).corrected.data
    for name, method in _CLASSIC.items():
        given = None if method == "rl" else regions
        images[name] = petjoint.pvc(truth.scan, given, method=method, fwhm_mm=truth.psf, threads=1).data
    return images


def _true_regions(truth: Simulation) -> petjoint.Image:
    """The share of each voxel that each sphere and the background fill. The rest has no activity."""
    activity = truth.activity.data / truth.background
    spheres = [
        ndimage.maximum_filter(mask, 5) * np.clip((activity - 1) / (true.mean / truth.background - 1), 0, 1)
        for mask, true in zip(lesion_masks(truth), truth.table, strict=True)
    ]
    background = np.maximum(np.minimum(activity, 1) - sum(spheres), 0)
    return petjoint.Image(np.stack([*spheres, background], axis=-1).astype(np.float32), truth.scan.affine)


def recovery(image: np.ndarray, truth: Simulation) -> dict[str, np.ndarray]:
    """Each sphere's mean and maximum, over those of the true activity in the same voxels."""
    pairs = [(image[mask], truth.activity.data[mask]) for mask in lesion_masks(truth)]
    return {
        "mean": np.array([seen.mean() / true.mean() for seen, true in pairs]),
        "max": np.array([seen.max() / true.max() for seen, true in pairs]),
    }


def recovery_scores(image: np.ndarray, truth: Simulation) -> dict[str, float]:
    ratios = recovery(image, truth)
    misses = {f"{name}_miss": 100 * float(np.abs(values - 1).mean()) for name, values in ratios.items()}
    return misses | error_left(image, truth)


def draw_profiles(truth: Simulation, images: Images, path: Path) -> None:
    figure = Figure((9, 3.2), layout="constrained")
    step_mm = truth.scan.spacing_mm[0]
    masks = dict(zip(SPHERE_DIAMETERS_MM, lesion_masks(truth), strict=True))
    for axes, diameter_mm in zip(figure.subplots(1, 3, sharey=True), _PROFILED_MM, strict=True):
        centre = np.array(ndimage.center_of_mass(masks[diameter_mm]))
        x, y, z = np.round(centre).astype(int)
        reach = round((diameter_mm / 2 + 14) / step_mm)
        line = np.arange(x - reach, x + reach + 1)
        offsets_mm = (line - centre[0]) * step_mm
        true = truth.activity.data[line, y, z] / truth.background
        axes.fill_between(offsets_mm, true, color="0.9", label="Truth")
        for (name, image), style in zip(images.items(), _STYLES, strict=True):
            axes.plot(offsets_mm, image[line, y, z] / truth.background, style, label=name)
        axes.set(title=f"{diameter_mm:g} mm sphere", xlabel="Distance from the centre (mm)")
    figure.axes[0].set(ylabel="Uptake over background", ylim=0)
    _save(figure, path)


def draw_recovery(scans: list[tuple[Simulation, Images]], path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("mean", "max"), strict=True):
        axes.axhline(1, color="k", linewidth=0.6)
        for name, style in zip(scans[0][1], _STYLES, strict=True):
            ratios = np.array([recovery(images[name], truth)[measure] for truth, images in scans])
            spread = ratios.std(axis=0, ddof=1)
            axes.errorbar(SPHERE_DIAMETERS_MM, ratios.mean(axis=0), spread, fmt=style, label=name, capsize=2)
        axes.set(
            xlabel="Sphere diameter (mm)", title=f"Recovery of the {measure}", xticks=SPHERE_DIAMETERS_MM
        )
    figure.axes[0].set(ylabel="Image over truth")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=90)
