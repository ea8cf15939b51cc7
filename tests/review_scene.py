"""A small scan for the tests of the review and the report: three spheres and a capsule in a warm cylinder."""

import csv

import numpy as np
from scipy import ndimage

import petjoint
from petjoint.lesions.detection.finding import find_outlines

FWHM_MM = 7.0
SPACING_MM = np.array([3.0, 3.0, 3.5])
SHAPE = (56, 48, 30)
# Stored from right to left, as DICOM gives it.
AFFINE = np.array([[-3.0, 0, 0, 90], [0, 3.0, 0, -60], [0, 0, 3.5, 200], [0, 0, 0, 1]])
BLADDER, NODE, FAINT = (45.0, 15.0, 250.0), (-30.0, 40.0, 235.0), (5.0, 50.0, 275.0)
CAPSULE_ENDS = (-25.0, -20.0, 265.0), (0.0, -20.0, 265.0)
CAPSULE = (-12.5, -20.0, 265.0)
EMPTY = (-35.0, 15.0, 280.0)
POSITIONS_MM = np.moveaxis(np.indices(SHAPE), 0, -1) @ AFFINE[:3, :3].T + AFFINE[:3, 3]


def ball(centre_mm, radius_mm):
    return np.linalg.norm(POSITIONS_MM - centre_mm, axis=-1) <= radius_mm


def make_scan():
    activity = 1.0 * (np.linalg.norm((POSITIONS_MM[..., :2] - (7, 10)) / (75, 64), axis=-1) < 1)
    activity[ball(BLADDER, 16)] = 12
    activity[ball(NODE, 9)] = 5
    activity[ball(FAINT, 9)] = 1.4
    for centre_mm in np.linspace(*CAPSULE_ENDS, 9):
        activity[ball(centre_mm, 9)] = 6
    blurred = ndimage.gaussian_filter(activity, FWHM_MM / 2.3548 / SPACING_MM)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 0.6)
    return petjoint.Image(np.float32(blurred + 0.15 * np.sqrt(blurred) * noise), AFFINE, "SUVbw")


def strong_outlines(scene, denoised, psf):
    """Misses the faint sphere, however sensitive the automatic outlines are."""
    found = find_outlines(scene, denoised, psf)
    return [outline for outline in found if denoised[outline.box][outline.values].max() > 2]


STEPS = petjoint.Steps(outliner=strong_outlines)


def row_at(rows, point_mm):
    (row,) = (
        row for row in rows if np.linalg.norm(np.subtract((row.x_mm, row.y_mm, row.z_mm), point_mm)) < 8
    )
    return row


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
