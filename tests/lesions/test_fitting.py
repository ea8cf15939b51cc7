"""The lesion model on reconstructed scans, and how little its first outlines matter."""

from dataclasses import replace
from functools import cache

import nibabel
import numpy as np
import pytest
import small_scans
from scipy import ndimage

import petjoint
from petjoint.lesions.estimates import UNSURE, estimate_lesions
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.model.patch import Patch, box_around
from petjoint.phantoms.lesions import tumour
from petjoint.phantoms.simulation import acquire
from petjoint.phantoms.solids import Ellipsoid
from petjoint.phantoms.subject import Grid, Part, Subject
from petjoint.restoration.scene import Scene

GRID = Grid((100, 100, 20), 3.2)
TRUNK = Part(Ellipsoid((0, 0, 0), (155, 105, 400), squareness=8), 1.0)
# From 11 to 30 mm across, and up to 125 mm from the axis.
SPOTS = [((-125, 0), 9, 6), ((-60, 45), 15, 5), ((-40, -50), 5.5, 10), ((10, 10), 7, 8), ((60, -55), 11, 4)]
SPOTS += [((70, 50), 6, 12), ((120, -5), 8, 7)]
PATIENT = Subject(
    [TRUNK], [tumour((*at, 0), size, uptake, seed=seed) for seed, (at, size, uptake) in enumerate(SPOTS)]
)


@cache
def calibration(reconstruction):
    options = {"shape": GRID.shape, "voxel_mm": GRID.voxel_mm, "reconstruction": reconstruction}
    return petjoint.phantom(petjoint.simulate("nema", contrast=10, **options).scan).psf


def fitted(simulation, psf, masks=None, fixed=False):
    """Fits that start from given masks, by default the true ones."""
    scene, labels = Scene.of(simulation.scan), simulation.lesions.data
    masks = [mask[scene.body.box] for mask in masks or [labels == true.label for true in simulation.table]]
    outlines = [Patch(box_around(mask), mask[box_around(mask)]) for mask in masks]
    denoised = (petjoint.denoise(simulation.scan).data[scene.body.box] / scene.body.level).astype(np.float32)
    lesions = Lesions.from_outlines(scene, denoised, outlines, psf, outlines if fixed else ())
    return estimate_lesions(scene, lesions.refined(scene, denoised))


def ratios(simulation, estimates):
    """Of the volumes and of the means, to the true ones."""
    pairs = zip(simulation.table, estimates, strict=True)
    return np.transpose(
        [(each.volume_ml.value / true.volume_ml, each.mean.value / true.mean) for true, each in pairs]
    )


def test_a_lesion_gets_the_same_numbers_from_any_reconstruction():
    means, maxima = [], []
    for reconstruction in ("osem", "psf"):
        simulation = acquire(PATIENT, GRID, fwhm_mm=7, noise=0.12, reconstruction=reconstruction)
        estimates = fitted(simulation, calibration(reconstruction))
        volume, mean = ratios(simulation, estimates)
        assert np.abs(mean - 1).mean() < 0.055
        assert np.abs(volume - 1).mean() < 0.08
        sds = np.array([each.mean.log_sd for each in estimates])
        assert np.count_nonzero(np.abs(np.log(mean)) > 1.96 * sds) <= 1
        assert np.median(1.96 * sds) < 0.14
        means.append(mean)
        maxima.append(
            ndimage.maximum(simulation.scan.data, simulation.lesions.data, range(1, len(SPOTS) + 1))
        )
    assert np.mean(np.max(means, 0) / np.min(means, 0)) < 1.06
    assert np.mean(np.max(maxima, 0) / np.min(maxima, 0)) > 1.25


def test_the_phantom_shows_the_overshoot():
    assert calibration("osem").response.ringing < 0.35
    assert calibration("psf").response.ringing > 0.6


@pytest.fixture(scope="module")
def masses():
    return petjoint.simulate("masses", seed=1, shape=(100, 100, 28), voxel_mm=3.2, reconstruction="psf")


def test_irregular_masses(masses):
    estimates = fitted(masses, calibration("psf"))
    volume_error, mean_error = np.abs(ratios(masses, estimates) - 1).mean(axis=1)
    assert volume_error < 0.055
    assert mean_error < 0.04
    for true, each in zip(masses.table, estimates, strict=True):
        inside = masses.lesions.data == true.label
        assert (
            2 * inside[each.mask.box][each.mask.values].sum() / (inside.sum() + each.mask.values.sum()) > 0.92
        )
        assert each.active_volume_share < 0.85 if true.name == "rim" else each.active_volume_share > 0.97


def test_the_first_outline_is_forgotten(masses):
    blurred = [
        ndimage.gaussian_filter(1.0 * (masses.lesions.data == true.label), 0.8) for true in masses.table
    ]
    wide, narrow = ([each > level for each in blurred] for level in (0.3, 0.6))
    assert all(first.sum() > 1.12 * second.sum() for first, second in zip(wide, narrow, strict=True))
    from_wide, from_narrow = (
        ratios(masses, fitted(masses, calibration("psf"), masks)) for masks in (wide, narrow)
    )
    assert from_wide == pytest.approx(from_narrow, abs=0.07)


def test_a_fixed_outline_stays_and_its_uptake_is_still_corrected():
    simulation = acquire(PATIENT, GRID, fwhm_mm=7)
    for true, each in zip(simulation.table, fitted(simulation, simulation.psf, fixed=True), strict=True):
        inside = simulation.lesions.data == true.label
        np.testing.assert_array_equal(each.fractions.values, inside[each.mask.box])
        assert each.volume_ml.interval == pytest.approx([inside.sum() * 3.2**3 / 1000] * 2)
        assert each.total.value == pytest.approx(true.mean * true.volume_ml, rel=0.12)


def test_a_lesion_is_not_changed_by_a_far_one():
    first, *others = PATIENT.lesions
    weaker = replace(PATIENT, lesions=[replace(first, uptake=2.5), *others])
    before, after = (fitted(acquire(each, GRID, fwhm_mm=7), petjoint.Psf.of(7)) for each in (PATIENT, weaker))
    assert [each.mean.value for each in after[3:]] == pytest.approx(
        [each.mean.value for each in before[3:]], rel=0.01
    )


def test_an_interval_too_wide_to_use_is_flagged():
    subject = Subject([TRUNK], [Part(Ellipsoid((0, 0, 0), 4), 12.0), Part(Ellipsoid((70, 0, 0), 14), 6.0)])
    simulation = acquire(subject, GRID, fwhm_mm=8, noise=0.2)
    assert [UNSURE in each.flags for each in fitted(simulation, simulation.psf)] == [True, False]


def test_the_exact_fwhm_is_not_questioned_among_soft_and_tiny_lesions():
    lung = petjoint.simulate("lung", seed=11)
    assert not any("FWHM" in warning for warning in petjoint.run(lung.scan, lung.psf).warnings)


def test_the_table_follows_from_the_saved_images(tmp_path):
    result = petjoint.run(petjoint.Image(small_scans.blurred(), small_scans.GRID), small_scans.FWHM_MM)
    result.save(tmp_path / "out")
    labels, fractions, activity = (
        nibabel.load(tmp_path / "out" / f"{name}.nii.gz").get_fdata()
        for name in ("fraction_labels", "fractions", "fraction_activity")
    )
    assert len(result.table) == 2
    for row in result.table:
        voxels = fractions[labels == row.label].sum()
        assert 0.027 * voxels == pytest.approx(row.volume_ml, rel=1e-4)
        assert activity[labels == row.label].sum() / voxels == pytest.approx(row.mean_corrected, rel=1e-4)
