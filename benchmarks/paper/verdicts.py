"""Verdicts from paired differences over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Measure:
    """`least` is the smallest change that matters, and its sign says which way is better."""

    title: str
    digits: int
    least: float


MEASURES = {
    "found": Measure("lesions found", 1, 1),
    "extra": Measure("extra lesions", 1, -0.2),
    "dice": Measure("Dice", 1, 0.5),
    "hd": Measure("Hausdorff distance", 2, -0.2),
    "volume": Measure("volume", 1, -1),
    "uptake": Measure("mean uptake", 1, -1),
    "uncorrected_uptake": Measure("uncorrected mean uptake", 1, -1),
    "class_dice": Measure("class Dice", 1, 0.5),
    "class_hd": Measure("class Hausdorff distance", 2, -0.2),
    "noise": Measure("noise", 3, -0.01),
    "noise_hot": Measure("noise in lesions", 3, -0.01),
    "error": Measure("error", 3, -0.01),
    "error_hot": Measure("error at lesions", 3, -0.01),
    "snr": Measure("SNR", 1, 1),
    "rc": Measure("RC", 1, 0.5),
    "max_rr": Measure("max RR", 1, -1),
    "mean_rr": Measure("mean RR", 1, -1),
    "mean_miss": Measure("recovery of the mean", 1, -1),
    "max_miss": Measure("recovery of the maximum", 1, -1),
}


@dataclass(frozen=True)
class Change:
    """A measure's difference between two methods, for each seed."""

    measure: Measure
    by_seed: Sequence[float]

    @property
    def half_width(self) -> float:
        """Of the mean's 95% interval."""
        return float(stats.t.ppf(0.975, len(self.by_seed) - 1) * stats.sem(self.by_seed))

    @property
    def direction(self) -> int:
        """1 for better, -1 for worse, and 0 for too small or too unsure."""
        mean = float(np.mean(self.by_seed))
        clear = abs(mean) > self.half_width and abs(mean) >= abs(self.measure.least)
        return int(np.sign(mean * self.measure.least)) if clear else 0

    def __str__(self) -> str:
        digits = self.measure.digits
        text = f"{np.mean(self.by_seed):+z.{digits}f} ± {self.half_width:.{digits}f}"
        return f"**{text}**" if self.direction else text


def changes(
    first: Sequence[Mapping[str, float]], second: Sequence[Mapping[str, float]], names: Iterable[str]
) -> list[Change]:
    """The first method's scores less the second's."""
    return [
        Change(MEASURES[name], [a[name] - b[name] for a, b in zip(first, second, strict=True)])
        for name in names
    ]


def comparison(gains: Sequence[Change]) -> str:
    """The measures that clearly change."""
    sentences = []
    for word, sign in (("Better", 1), ("Worse", -1)):
        if titles := [gain.measure.title for gain in gains if gain.direction == sign]:
            sentences.append(f"{word}: {', '.join(titles)}.")
    return " ".join(sentences) or "No clear change."


def verdict(gains: Sequence[Change]) -> str:
    """What a part is worth, from the changes that it brings."""
    directions = {gain.direction for gain in gains}
    word = "Does not help" if 1 not in directions else "Mixed" if -1 in directions else "Helps"
    return f"**{word}.** {comparison(gains)}"
