"""Accuracy of `petjoint.run` on simulated scans, over several seeds of each kind.

A true lesion is found if a reported one overlaps it with a Dice of 0.2 or more. The errors are means over
the found lesions, and "covered" is the share of them whose true value lies in the 95% interval.
"""

import argparse

import numpy as np

import petjoint

CASES = {
    "NEMA, 4:1": ("nema", {}),
    "NEMA, 8:1, 25% noise": ("nema", {"contrast": 8, "noise": 0.25}),
    "NEMA, 8:1, overshoot": ("nema", {"contrast": 8, "overshoot": True}),
    "Spheres of 4 to 10 mm": ("small-spheres", {}),
    "Tumours": ("tumours", {}),
    "Infected lung": ("lung", {}),
}
COLUMNS = "Found", "Other", "Dice", "Uptake error", "Volume error", "Uptake covered", "Volume covered"


def score(simulation, result):
    """A row for each found lesion, and how many others were reported, the heart in a lung scan among them."""
    true, found = simulation.lesions.data.astype(int), result.lesions.data.astype(int)
    used = (true > 0) | (found > 0)
    overlaps = np.zeros((true.max() + 1, found.max() + 2))
    np.add.at(overlaps, (true[used], found[used]), 1)
    dice = 2 * overlaps / np.maximum(overlaps.sum(axis=0) + overlaps.sum(axis=1)[:, None], 1)
    dice[:, 0] = 0
    rows = []
    for lesion in simulation.table:
        label = dice[lesion.label].argmax()
        if dice[lesion.label, label] >= 0.2:
            row = result.table[label - 1]
            rows.append(
                [
                    dice[lesion.label, label],
                    abs(row.mean_corrected / lesion.mean - 1),
                    abs(row.volume_ml / lesion.volume_ml - 1),
                    row.mean_corrected_low <= lesion.mean <= row.mean_corrected_high,
                    row.volume_ml_low <= lesion.volume_ml <= row.volume_ml_high,
                ]
            )
            dice[:, label] = 0
    return rows, len(result.table) - len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(1000, 1000 + parser.parse_args().seeds)
    print("| Scans |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, (kind, options) in CASES.items():
        rows, lesions, others = [], 0, 0
        for seed in seeds:
            simulation = petjoint.simulate(kind, seed=seed, **options)
            found, extra = score(simulation, petjoint.run(simulation.scan, simulation.psf))
            rows, lesions, others = rows + found, lesions + len(simulation.table), others + extra
        dice, uptake, volume, *covered = np.mean(rows, axis=0)
        cells = [f"{len(rows)} of {lesions}", str(others), f"{dice:.2f}", f"{uptake:.1%}", f"{volume:.1%}"]
        print(f"| {name} |", " | ".join(cells + [f"{share:.0%}" for share in covered]), "|", flush=True)


if __name__ == "__main__":
    main()
