import json

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

import petjoint
from petjoint.phantoms.lesions import tumour
from petjoint.phantoms.simulation import acquire
from petjoint.phantoms.solids import Cylinder, Ellipsoid
from petjoint.phantoms.subject import Grid, Part, Subject

DIAMETERS_MM = np.array([37, 28, 22, 17, 13, 10])


@pytest.fixture(scope="module")
def nema():
    return petjoint.simulate("nema", fwhm_mm=(6, 7, 8))


def test_spheres_have_their_nominal_volumes_and_contrast(nema):
    assert [row.volume_ml for row in nema.table] == pytest.approx(np.pi * DIAMETERS_MM**3 / 6000, rel=0.01)
    assert [row.mean / nema.background for row in nema.table] == pytest.approx([4] * 6)
    assert np.sum(nema.lesions.data == 1) * nema.scan.voxel_ml == pytest.approx(26.52, rel=0.03)


def test_body_holds_nearly_ten_litres():
    whole = petjoint.simulate("nema", shape=(80, 80, 50), voxel_mm=4, noise=0)
    assert np.count_nonzero(whole.organs.data) * whole.scan.voxel_ml == pytest.approx(9700, rel=0.03)
    assert np.array_equal(whole.scan.data, whole.noiseless.data)


def test_fwhm_is_the_gaussian_from_voxel_averages_to_the_image(nema):
    expected = ndimage.gaussian_filter(nema.activity.data, np.array([6, 7, 8]) / 2.3548 / (2.73, 2.73, 3.27))
    assert np.abs(nema.noiseless.data - expected).max() < 1e-3 * nema.background


def test_noise_is_unbiased_correlated_and_follows_the_mean():
    halves = [Part(Cylinder((0, 0, 0), 200, 400), 2.0), Part(Cylinder((0, 0, 100), 200, 200), 8.0)]
    scan = acquire(Subject(halves), Grid(64, 3), fwhm_mm=6, noise=0.2).scan.data
    low, high = scan[..., :26], scan[..., 38:]
    assert (low.mean(), high.mean()) == pytest.approx((2, 8), rel=0.005)
    assert (low.std(), high.std()) == pytest.approx((0.4, 0.8), rel=0.03)
    assert scan.min() > 0
    for axis in range(3):
        along = np.moveaxis(low, axis, 0)
        assert 0.3 < np.corrcoef(along[1:].ravel(), along[:-1].ravel())[0, 1] < 0.6


def test_flat_mask_holds_only_background(nema):
    flat = nema.flat.data > 0
    assert flat.sum() > 100_000
    assert np.abs(nema.noiseless.data[flat] / nema.background - 1).max() < 0.003
    assert nema.scan.data[flat].mean() / nema.scan.data[flat].std() == pytest.approx(11.7, rel=0.03)


def test_rotation_and_shift_move_the_truth_and_the_image_alike():
    moved = petjoint.simulate("nema", rotation_deg=90, shift_mm=(5, -7, 11), noise=0)
    assert moved.table[0].centre_mm == pytest.approx((5, 57.2 - 7, 11), abs=0.05)
    centre = apply_affine(moved.scan.affine, ndimage.center_of_mass(moved.lesions.data == 1))
    assert centre == pytest.approx(moved.table[0].centre_mm, abs=0.3)


def test_true_totals_add_up_to_the_activity_of_an_uneven_lesion():
    organs, grid = [Part(Ellipsoid((0, 0, 0), 200), 1.0)], Grid(32, 2.5)
    made = acquire(Subject(organs, [tumour((1, 2, 3), 20, 6.0, necrosis=0.5)]), grid, fwhm_mm=6)
    (row,) = made.table
    excess = (made.activity.data - 1).sum(dtype=float) * made.scan.voxel_ml
    assert excess == pytest.approx(row.volume_ml * (row.mean - 1), rel=1e-3)
    assert made.activity.data[16, 16, 17] < 0.2 * row.mean


@pytest.mark.parametrize("kind", ["tumours", "lung", "whole-body"])
def test_seeds_repeat_whatever_the_threads_and_lesions_stay_apart(kind):
    first = petjoint.simulate(kind, seed=3, threads=1)
    again, rescan = petjoint.simulate(kind, seed=3, threads=2), petjoint.simulate(kind, seed=3, noise_seed=9)
    assert np.array_equal(first.scan.data, again.scan.data)
    assert rescan.table == first.table and not np.array_equal(rescan.scan.data, first.scan.data)
    assert ndimage.label(first.lesions.data)[1] == len(first.table) >= 10
    assert first.organs.data[first.lesions.data > 0].all()
    assert first.scan.acquisition["uptake_time_s"] > 0 and first.scan.acquisition["sul_per_suv"] > 0


def test_touching_tumours_are_a_few_millimetres_apart():
    made = petjoint.simulate("tumours", seed=1, noise=0)
    one, other = (np.argwhere(made.lesions.data == row.label) for row in made.table if row.name == "touching")
    assert 3 < 3 * np.linalg.norm(one[:, None] - other, axis=2).min() < 10


def test_overshoot_exceeds_the_truth_and_reports_the_nearest_gaussian():
    made = petjoint.simulate("nema", overshoot=True, noise=0.1)
    assert 1.05 < made.noiseless.data.max() / made.activity.data.max() < 1.4
    assert made.scan.data[made.flat.data > 0].std() / made.background == pytest.approx(0.1, rel=0.15)
    near = ndimage.binary_dilation(made.lesions.data, iterations=4)

    def misfit(factor):
        blurred = ndimage.gaussian_filter(
            made.activity.data, factor * made.psf.sigma_vox(made.scan.spacing_mm)
        )
        return np.sum((blurred - made.noiseless.data)[near] ** 2)

    assert misfit(1) < min(misfit(0.93), misfit(1.07))


def test_command_writes_the_scan_and_its_truth(command, tmp_path):
    options = "--shape", "64x64x20", "--voxel", "5", "--shift", "-3,0,2", "--fwhm", "9 mm"
    assert command("simulate", "nema", "-o", tmp_path, *options)[0] == 0
    truth = json.loads((tmp_path / "simulation.json").read_text())
    assert truth["fwhm_mm"] == [9, 9, 9]
    assert truth["lesions"][0]["centre_mm"] == pytest.approx([54.2, 0, 2], abs=0.1)
    expected = petjoint.simulate(shape=(64, 64, 20), voxel_mm=5, shift_mm=(-3, 0, 2), fwhm_mm=9).scan
    assert np.array_equal(petjoint.read(tmp_path / "pet.nii.gz").data, expected.data)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "brain"}, "Choose from"),
        ({"noise": 10}, "0.1 for 10%"),
        ({"shape": (2000, 2000, 2000)}, "at most"),
        ({"shape": (64, 64)}, "shape"),
        ({"voxel_mm": 0}, "voxel size"),
        ({"shift_mm": 900}, "outside the image"),
        ({"seed": -1}, "seed"),
        ({"contrast": float("nan")}, "contrast"),
    ],
)
def test_senseless_options_are_refused(options, cause):
    with pytest.raises(petjoint.PetjointError, match=cause):
        petjoint.simulate(**options)


def test_a_penalised_reconstruction_keeps_the_total_and_has_the_noise_asked_for():
    made = petjoint.simulate("masses", voxel_mm=5, fwhm_mm=10, noise=0.1, reconstruction="penalised")
    assert made.noiseless.data.sum() == pytest.approx(made.activity.data.sum(), rel=0.01)
    assert made.scan.data[made.flat.data > 0].std() == pytest.approx(0.1, rel=0.2)
    assert made.psf.mean_fwhm_mm < 8
    assert made.scan.acquisition["reconstruction"] == "BSREM TOF"
