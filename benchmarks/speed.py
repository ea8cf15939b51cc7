"""Time every feature in Python and as a command, beside one masked pass of dipy's non-local means.

    python benchmarks/speed.py [--data ../shared/data] [--total-body]

Run it alone on an idle machine. Each figure is the least of several wall times, taken in turn with the
others. The exit status says whether the targets hold.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from dipy.denoise.nlmeans import nlmeans
from scipy import ndimage

import petjoint
from petjoint.server.desk import Desk

THREADS = 2
TOTAL_BODY, TENTH_OF_IT = (440, 440, 645), (204, 204, 299)
PETJOINT = [sys.executable, "-m", "petjoint"]
Tasks = dict[str, Callable[[], object]]


def least_seconds(tasks: Tasks, repeats: int) -> dict[str, float]:
    seconds = dict.fromkeys(tasks, np.inf)
    for _ in range(repeats):
        for name, task in tasks.items():
            start = time.perf_counter()
            task()
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds


def shell(*arguments: object) -> None:
    subprocess.run([str(argument) for argument in arguments], check=True, capture_output=True)


def peak_bytes(*arguments: object) -> int:
    # A child's own record of its peak starts from its parent's size, so a small process stands between.
    report = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True)"
    )
    report += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-c", report, *map(str, arguments)])
    return int(kilobytes) * (1 if sys.platform == "darwin" else 1024)


def dipy_passes(scan: petjoint.Image) -> Tasks:
    root = np.sqrt(np.maximum(scan.data, 0), dtype=float)
    sigma = root[root > root.mean()].mean() / 10
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(root, 1.5) > root.mean())
    options = {"patch_radius": 1, "block_radius": 3, "rician": False, "num_threads": THREADS}
    return {"dipy": lambda: nlmeans(root, sigma, mask=body, **options)}


def with_foci(scan: petjoint.Image, fwhm_mm: float, count: int) -> petjoint.Image:
    """Small, hot foci at the points of a lattice that lie in soft tissue."""
    smooth, steps = ndimage.gaussian_filter(scan.data, 1.5), np.round(24 / scan.spacing_mm).astype(int)
    tissue = np.median(smooth[smooth > smooth.mean()])
    places = np.argwhere((smooth > tissue / 2)[:: steps[0], :: steps[1], :: steps[2]]) * steps
    added = np.zeros_like(scan.data)
    added[tuple(np.random.default_rng(0).permutation(places)[:count].T)] = 20 * tissue / scan.voxel_ml
    return replace(
        scan, data=scan.data + ndimage.gaussian_filter(added, 1.3 * fwhm_mm / 2.355 / scan.spacing_mm)
    )


def review_edits(folder: Path, lesion: petjoint.Lesion, repeats: int) -> dict[str, float]:
    """Seconds from an edit to its answer in `review`, for one that needs a new fit and one that does not."""
    desk, point_mm, seconds = Desk(folder), [(lesion.x_mm, lesion.y_mm, lesion.z_mm)], {}
    desk.html()
    kinds = {
        "edit: name": lambda turn: petjoint.Edit("name", point_mm, f"Node {turn}"),
        "edit: resize": lambda turn: petjoint.Edit(
            "resize", point_mm, volume_ml=(0.9 - turn / 50) * lesion.volume_ml
        ),
    }
    before, fit = petjoint.Edits(), ""
    for (name, make), turn in product(kinds.items(), range(repeats + 1)):
        after, start = petjoint.Edits((make(turn),), confirmed=False), time.perf_counter()
        answer = desk.change(before, after, fit)
        seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - start)
        if answer["refusal"]:
            sys.exit(answer["refusal"])
        before, fit = after, answer["report"]["served"]["fit"]
    desk.close()
    return seconds


def features(path: Path, fwhm_mm: float, folder: Path, is_phantom: bool) -> tuple[Tasks, Tasks]:
    """Each feature in Python, and the same as a command."""
    scan, first, regions = petjoint.read(path), folder / "first", folder / "first" / "lesions.nii.gz"
    result = petjoint.run(scan, fwhm_mm)
    result.save(first)
    fwhm, image, table, out = ["--fwhm", fwhm_mm], folder / "out.nii.gz", folder / "out.csv", folder / "out"
    both = {
        "run": (lambda: petjoint.run(scan, fwhm_mm), [path, *fwhm, "-o", folder / "run"]),
        "denoise": (lambda: petjoint.denoise(scan), [path, "-o", image]),
        "segment": (
            lambda: petjoint.segment(scan, "41max", fwhm_mm=fwhm_mm),
            [path, "--method", "41max", *fwhm, "-o", image],
        ),
        "pvc": (
            lambda: petjoint.pvc(scan, result.lesions, method="rbv", fwhm_mm=fwhm_mm),
            [path, "--method", "rbv", "--regions", regions, *fwhm, "-o", image],
        ),
        "measure": (
            lambda: petjoint.measure(scan, result.lesions),
            [path, "--regions", regions, "-o", table],
        ),
        "convert": (
            lambda: petjoint.convert(path, folder / "converted.nii.gz"),
            [path, "-o", folder / "converted.nii.gz"],
        ),
        "compare": (lambda: petjoint.compare(result, result), [first, folder / "run", "-o", out]),
    }
    if is_phantom:
        both["phantom"] = (lambda: petjoint.phantom(scan), [path, "-o", folder / "phantom"])
    python = {name: task for name, (task, _) in both.items()} | {
        "run, one thread": lambda: petjoint.run(scan, fwhm_mm, threads=1),
        "read": lambda: petjoint.read(path),
        "save": lambda: result.save(first),
    }
    commands = {
        name: lambda line=(name, *words): shell(*PETJOINT, *line) for name, (_, words) in both.items()
    }
    batch = [*PETJOINT, "batch", path, *fwhm, "-o"]
    commands["batch"] = lambda: shell(*batch, tempfile.mkdtemp(dir=folder))
    return python, commands


def time_scan(
    name: str, path: Path, fwhm_mm: float, folder: Path, repeats: int, peers: bool
) -> dict[str, float]:
    folder.mkdir()
    python, commands = features(path, fwhm_mm, folder, "phantom" in name)
    scan = petjoint.read(path)
    tasks = (
        (dipy_passes(scan) if peers else {}) | python | {f"$ {key}": task for key, task in commands.items()}
    )
    if peers and "body" in name:
        tasks["run, 1,500 foci"] = partial(petjoint.run, with_foci(scan, fwhm_mm, 1500), fwhm_mm)
    # A total body has no peers, and only the figures that its targets need are worth repeating.
    seconds = least_seconds(tasks, repeats if peers else 1)
    if not peers:
        seconds |= least_seconds({key: tasks[key] for key in ("run", "run, one thread")}, repeats)
    if peers and "body" in name:
        seconds |= review_edits(folder / "first", petjoint.run(scan, fwhm_mm).table[0], repeats)
    names = dict.fromkeys(key.removeprefix("$ ") for key in seconds)
    seconds["memory"] = peak_bytes(*PETJOINT, "run", path, "--fwhm", fwhm_mm, "-o", folder / "run") / 1e6
    seconds["allowance"] = 12 * 4 * scan.data.size / 1e6 + 400
    print(f"\n{name}, {' × '.join(map(str, scan.data.shape))}\n{'':18}{'Python, s':>10}{'command, s':>12}")
    for key in names:
        cells = (f"{seconds[each]:.2f}" if each in seconds else "" for each in (key, f"$ {key}"))
        print("{:18}{:>10}{:>12}".format(key, *cells), flush=True)
    print(f"peak memory of run: {seconds['memory']:.0f} MB")
    return seconds


def simulated(folder: Path, kind: str, **options: object) -> tuple[Path, float]:
    simulation = petjoint.simulate(kind, seed=77, **options)
    path = Path(tempfile.mkdtemp(dir=folder)) / "pet.nii.gz"
    petjoint.write(simulation.scan, path)
    return path, round(simulation.psf.mean_fwhm_mm, 2)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--data", type=Path, help="the reference scans, to time on in place of simulated ones"
    )
    parser.add_argument("--total-body", action="store_true", help="also 440 × 440 × 645, which takes minutes")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    # As pip does on installing. Otherwise each command may compile the source anew.
    compileall.compile_dir(Path(petjoint.__file__).parent, quiet=1)

    # Each is a name, a value, and the bound that it should stay within.
    most: list[tuple[str, float, float]] = []
    least: list[tuple[str, float, float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scans = {
            "simulated phantom": simulated(folder, "nema"),
            "simulated body": simulated(folder, "whole-body"),
        }
        if arguments.data:
            scans = {
                "reference phantom": (arguments.data / "cases/nema-4to1/pet.nii.gz", 7.0),
                "real body": (arguments.data / "bodies/real-sarcoma/pet.nii.gz", 7.5),
                "real chest": (arguments.data / "bodies/real-lung/pet.nii.gz", 7.5),
                "2 mm scan": (arguments.data / "modern/b-patient-psf-smooth/pet.nii.gz", 5.7),
            }
        for name, (path, fwhm_mm) in scans.items():
            took = time_scan(name, path, fwhm_mm, folder / name, arguments.repeats, peers=True)
            most += [
                (f"{name}: run / dipy", took["run"] / took["dipy"], 0.5),
                (f"{name}: memory / allowance", took["memory"] / took["allowance"], 1),
            ]
            if "body" in name:
                most.append((f"{name}: run command / dipy", took["$ run"] / took["dipy"], 1.7))
                least.append((f"{name}: one thread / two", took["run, one thread"] / took["run"], 1.6))
                most.append((f"{name}: 1,500 foci / none", took["run, 1,500 foci"] / took["run"], 4))
                most += [
                    (f"{name}: {key} / run", took[key] / took["run"], 0.5) for key in took if "edit" in key
                ]
        if arguments.total_body:
            path, fwhm_mm = simulated(folder, "whole-body", shape=TENTH_OF_IT)
            tenth = petjoint.read(path)
            small = least_seconds({"run": lambda: petjoint.run(tenth, fwhm_mm)}, arguments.repeats)["run"]
            took = time_scan(
                "total body",
                *simulated(folder, "whole-body", shape=TOTAL_BODY),
                folder / "total",
                arguments.repeats,
                peers=False,
            )
            most.append(("ten times the voxels: time", took["run"] / small, 12))
            most.append(("total body: memory / allowance", took["memory"] / took["allowance"], 1))
            least.append(("total body: one thread / two", took["run, one thread"] / took["run"], 1.6))
        start = least_seconds(
            {
                "help": lambda: shell(*PETJOINT, "--help"),
                "numpy": lambda: shell(sys.executable, "-c", "import numpy"),
                "demo": lambda: shell(*PETJOINT, "demo", "-o", folder / "demo"),
                "simulate": lambda: shell(*PETJOINT, "simulate", "nema", "-o", folder / "simulation"),
            },
            arguments.repeats,
        )
    print("\n" + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in start.items()) + "\n")
    most.append(("--help / import numpy", start["help"] / start["numpy"], 3))
    verdicts = [(name, value, "≤", bound, value <= bound) for name, value, bound in most]
    verdicts += [(name, value, "≥", bound, value >= bound) for name, value, bound in least]
    for name, value, sign, bound, met in verdicts:
        print(f"{name:42}{value:6.2f}  {sign} {bound:<4} {'met' if met else 'MISSED'}")
    return 0 if all(met for *_, met in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
