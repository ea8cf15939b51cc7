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
RECONSTRUCTIONS = "osem", "psf", "penalised"
# Square slices, so that the scanner's axis is known.
GRID = {"shape": (120, 120, 96), "voxel_mm": 3.0}
COLUMNS = (
    "Found",
    "Other",
    "Dice",
    "Uptake error",
    "Volume error",
    "Uptake covered",
    "Volume covered",
    "Total covered",
)
COLUMNS += ("Uptake's interval, ±",)


def score(simulation, result):
    """A row for each found lesion by its label, and how many others were reported."""
    true, found = simulation.lesions.data.astype(int), result.lesions.data.astype(int)
    used = (true > 0) | (found > 0)
    overlaps = np.zeros((true.max() + 1, max(found.max(), 1) + 1))
    np.add.at(overlaps, (true[used], found[used]), 1)
    dice = 2 * overlaps / np.maximum(overlaps.sum(axis=0) + overlaps.sum(axis=1)[:, None], 1)
    dice[:, 0] = 0
    rows, by_label = {}, {row.label: row for row in result.table}
    for lesion in simulation.table:
        label = dice[lesion.label].argmax()
        if dice[lesion.label, label] >= 0.2:
            row = by_label[label]
            rows[lesion.label] = [
                dice[lesion.label, label],
                abs(row.mean_corrected / lesion.mean - 1),
                abs(row.volume_ml / lesion.volume_ml - 1),
                row.mean_corrected_low <= lesion.mean <= row.mean_corrected_high,
                row.volume_ml_low <= lesion.volume_ml <= row.volume_ml_high,
                row.total_corrected_low <= lesion.volume_ml * lesion.mean <= row.total_corrected_high,
                (row.mean_corrected_high - row.mean_corrected_low) / (2 * lesion.mean),
                row.mean_corrected,
                row.max,
            ]
            dice[:, label] = 0
    return rows, len(result.table) - len(rows)


def report(name, scans):
    """Print a line for pairs of a simulation and its PSF, and return each one's rows."""
    scored = [(len(made.table), *score(made, petjoint.run(made.scan, psf))) for made, psf in scans]
    lesions, found, others = zip(*scored, strict=True)
    rows = np.array([row for each in found for row in each.values()])
    dice, uptake, volume, *covered = rows[:, :6].mean(axis=0)
    cells = [
        f"{len(rows)} of {sum(lesions)}",
        str(sum(others)),
        f"{dice:.2f}",
        f"{uptake:.1%}",
        f"{volume:.1%}",
    ]
    cells += [f"{share:.0%}" for share in (*covered, np.median(rows[:, 6]))]
    print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(3000, 3000 + parser.parse_args().seeds)
    print("| Scans |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, (kind, options) in CASES.items():
        simulations = (petjoint.simulate(kind, seed=seed, **options) for seed in seeds)
        report(name, ((made, made.psf) for made in simulations))

    tumours = []
    for way in RECONSTRUCTIONS:
        thin = {**GRID, "shape": (120, 120, 32), "reconstruction": way}
        psf = petjoint.phantom(petjoint.simulate("nema", seed=seeds[0], contrast=10, **thin).scan).psf
        scans = ((petjoint.simulate("tumours", seed=seed, reconstruction=way, **GRID), psf) for seed in seeds)
        tumours.append(report(f"Tumours, `{way}`, calibrated", scans))
        report(
            f"Masses, `{way}`, calibrated",
            ((petjoint.simulate("masses", seed=seed, **thin), psf) for seed in seeds),
        )
    in_all = [
        [rows[label][-2:] for rows in ways]
        for ways in zip(*tumours, strict=True)
        for label in set.intersection(*map(set, ways))
    ]
    mean, maximum = np.mean(np.max(in_all, axis=1) / np.min(in_all, axis=1) - 1, axis=0)
    print(f"\nA tumour's highest value over its lowest: corrected mean +{mean:.0%}, maximum +{maximum:.0%}.")


if __name__ == "__main__":
    main()
