"""One trunk, scanned with whatever lesions a comparison needs."""

from dataclasses import replace
from functools import cache

import numpy as np
from nibabel.affines import from_matvec

import petjoint
from petjoint.phantoms.simulation import acquire
from petjoint.phantoms.solids import Ellipsoid
from petjoint.phantoms.subject import Grid, Part, Subject

LIVER_MM = (45, 0, -50)
ORGANS = [
    Part(Ellipsoid((0, 0, 0), (125, 85, 400), squareness=6), 1.0, "trunk"),
    Part(Ellipsoid((55, 0, 70), (45, 55, 70)), 0.35, "lung"),
    Part(Ellipsoid((-60, 0, 70), (40, 50, 70)), 0.35, "lung"),
    Part(Ellipsoid(LIVER_MM, (65, 60, 50)), 2.3, "liver"),
]
FACTS = {"scanner": "A", "reconstruction": "OSEM", "sul_per_suv": 0.75, "uptake_time_s": 3600.0}
FACTS |= {"sex": "F", "height_cm": 165}
# Each lesion is its centre, radius and uptake.
HOT, WARM = ((-70, 20, -60), 13, 10.0), ((-45, -45, -20), 10, 6.0)
FOLLOW_UPS = {
    "gone": ("CMR", ()),
    "faint, but below the liver": ("PMR", ((*HOT[:2], 2.0),)),
    "faded": ("PMR", ((HOT[0], 11, 5.0), (*WARM[:2], 4.0))),
    "same": ("SMD", ((*HOT[:2], 9.0), WARM)),
    "hotter": ("PMD", ((*HOT[:2], 15.0), WARM)),
    "larger": ("PMD", ((HOT[0], 20, 10.3), WARM)),
    "spread": ("PMD", ((*HOT[:2], 5.0), ((-20, 50, -85), 9, 6.0))),
    "mixed": ("PMD", ((HOT[0], 13, 4.0), (WARM[0], 10, 8.5))),
}


@cache
def scanned(lesions, moved=True):
    subject = Subject(
        ORGANS, [Part(Ellipsoid(at, size), uptake) for at, size, uptake in lesions], "SUVbw", FACTS
    )
    if not moved:
        return petjoint.run(acquire(subject, Grid((72, 56, 64), 4), fwhm_mm=7).scan, 7)
    grid = Grid((80, 60, 70), (4.2, 4.2, 3.6))
    scan = acquire(subject, grid, fwhm_mm=7, seed=1, shift_mm=(18, -12, 21), rotation_deg=(2, -3, 6)).scan
    # Another day has another table position, and here another axis order.
    affine = from_matvec(np.eye(3), (0, 150, -700)) @ scan.affine[:, [1, 0, 2, 3]]
    return petjoint.run(replace(scan, data=scan.data.swapaxes(0, 1), affine=affine), 7)


def first():
    return scanned((HOT, WARM), moved=False)


def followup(name):
    return scanned(FOLLOW_UPS[name][1])


def statuses(comparison):
    return [lesion.status for lesion in comparison.lesions]


def with_facts(result, **facts):
    return replace(result, scan=replace(result.scan, acquisition=FACTS | facts))


def upper_part(result):
    """The run of a follow-up that stops short of HOT."""
    scan = result.scan
    affine = scan.affine @ from_matvec(np.eye(3), (0, 0, 31))
    return petjoint.run(replace(scan, data=scan.data[:, :, 31:], affine=affine), 7)
