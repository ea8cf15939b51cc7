"""What each part of the method is worth, on simulated scans."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import petjoint
from benchmarks.paper.measures import error_left, lesion_scores, noise_left
from benchmarks.paper.variants import variants
from benchmarks.paper.verdicts import MEASURES, Change
from petjoint.phantoms.simulation import Simulation

FULL, ALONE = "Full method", "denoise"
GUIDES = ("organ map", "organ map that also shows the lesions")
NOISY = 0.3
SUBJECTS = {
    "nema": {"shape": (128, 96, 24)},
    "small-spheres": {"shape": (108, 108, 20)},
    "tumours": {"shape": (128, 96, 48), "noise": NOISY},
    "lung": {"shape": (104, 96, 40)},
}
PHANTOMS = ("nema", "small-spheres")
Scores = dict[str, np.ndarray | float]


@dataclass(frozen=True)
class Ablation:
    """`scores[seed][subject][method]` has a value for each measure, or one for each lesion."""

    scores: list[dict[str, dict[str, Scores]]]

    def mean(self, method: str, measure: str, subjects: tuple[str, ...] = tuple(SUBJECTS)) -> float:
        values = [np.nanmean(seed[subject][method][measure]) for seed in self.scores for subject in subjects]
        return float(np.mean(values))

    def by_scan(self, method: str, measure: str) -> list[np.ndarray | float]:
        return [scan[method][measure] for seed in self.scores for scan in seed.values()]

    def change(self, method: str, measure: str, base: str = FULL, base_measure: str | None = None) -> Change:
        """Outlines are compared on the lesions that both methods found."""

        def difference(scan: dict[str, Scores]) -> float:
            return float(np.nanmean(scan[method][measure] - scan[base][base_measure or measure]))

        by_seed = [float(np.mean([difference(scan) for scan in seed.values()])) for seed in self.scores]
        return Change(MEASURES[measure], by_seed)

    def gains(self, variant: str, measures: list[str]) -> list[Change]:
        return [self.change(FULL, measure, variant) for measure in measures]


def ablate(seeds: range, diffusion_setting: dict[str, float]) -> Ablation:
    def scan(kind: str, seed: int) -> dict[str, Scores]:
        truth = petjoint.simulate(kind, seed=seed, threads=1, **SUBJECTS[kind])
        return _variants(truth, alternatives) | _guides(truth)

    alternatives = variants(diffusion_setting)
    ablated = Ablation([{kind: scan(kind, seed) for kind in SUBJECTS} for seed in seeds])
    if idle := [name for name in alternatives if all(ablated.by_scan(name, "same_image"))]:
        raise RuntimeError(f"These variants no longer change the result: {', '.join(idle)}. Update them.")
    return ablated


def _variants(truth: Simulation, alternatives: dict[str, dict[str, Any]]) -> dict[str, Scores]:
    full = petjoint.run(truth.scan, truth.psf, threads=1)

    def scores(result: petjoint.Result) -> Scores:
        return {
            **lesion_scores(result, truth),
            **noise_left(result.denoised.data, truth),
            **error_left(result.corrected.data, truth),
            "iterations": len(result.iterations),
            "same_table": result.table == full.table,
            "same_image": np.array_equal(result.corrected.data, full.corrected.data),
        }

    return {FULL: scores(full)} | {
        name: scores(petjoint.run(truth.scan, truth.psf, threads=1, **options))
        for name, options in alternatives.items()
    }


def _guides(truth: Simulation) -> dict[str, Scores]:
    organs = truth.organs.data
    marked = replace(truth.organs, data=np.where(truth.lesions.data > 0, organs.max() + 1, organs))
    return {
        name: noise_left(petjoint.denoise(truth.scan, anatomy=anatomy, threads=1).data, truth)
        for name, anatomy in zip((ALONE, *GUIDES), (None, truth.organs, marked), strict=True)
    }
