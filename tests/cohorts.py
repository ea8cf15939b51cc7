"""Small cohorts, and the tables of a batch."""

import csv
import json

import small_scans

import petjoint


def write_scan(path, seed=0, unit="SUVbw"):
    petjoint.write(petjoint.Image(small_scans.blurred(seed=seed), small_scans.GRID, unit), path)
    return path


def write_cohort(folder, ids):
    """A manifest of scans that differ in their noise."""
    for seed, name in enumerate(ids):
        write_scan(folder / name / "pet.nii.gz", seed)
    manifest = folder / "cohort.csv"
    manifest.write_text("id,path,fwhm\n" + "".join(f"{name},{name}/pet.nii.gz,7\n" for name in ids))
    return manifest


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def statuses(output):
    return {row["scan"]: row["status"] for row in table(output / "scans.csv")}


def exclude_first_lesion(output, path):
    row = table(output / "lesions.csv")[0]
    exclusion = {"action": "exclude", "points_mm": [[float(row[f"{axis}_mm"]) for axis in "xyz"]]}
    path.write_text(json.dumps({"format_version": 1, "edits": [exclusion]}))


def run_in_this_process(tasks, *_):
    """Stands in for the pool, which takes seconds to start."""
    yield from (task.run(1) for task in tasks)
