import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import petjoint
from petjoint.calibration.image_quality import disc_means
from petjoint.calibration.resolution import measure_resolution
from petjoint.io.suv.conversion import NO_SUV
from petjoint.phantoms.nema import NemaBody
from petjoint.phantoms.simulation import acquire
from petjoint.phantoms.solids import Cylinder, Ellipsoid
from petjoint.phantoms.subject import Grid, Part, Subject

DIAMETERS_MM = (37, 28, 22, 17, 13, 10)
GRID = Grid((100, 84, 28), 3.3)


def phantom_scan(
    uptakes=(8,) * 6, places=range(6), diameters=DIAMETERS_MM, background=1.0, grid=GRID, **options
):
    organs = [Part(NemaBody(), background), Part(Cylinder((0, 0, 0), 25, 200), 0.1 * background)]
    spheres = [
        Part(
            Ellipsoid((57.2 * np.cos(place * np.pi / 3), 57.2 * np.sin(place * np.pi / 3), 0), size / 2),
            uptake,
        )
        for place, size, uptake in zip(places, diameters, uptakes, strict=True)
    ]
    return acquire(Subject(organs, spheres), grid, **{"fwhm_mm": (7, 7, 6), **options})


def centres_of(result):
    return np.array([(sphere.x_mm, sphere.y_mm, sphere.z_mm) for sphere in result.spheres])


@pytest.fixture(scope="module")
def made():
    return phantom_scan(places=(2, 5, 0, 3, 1, 4), rotation_deg=(2, -1, 17), shift_mm=(6, -4, 3), noise=0.05)


@pytest.fixture(scope="module")
def result(made):
    return petjoint.phantom(made.scan, ratio=8)


def test_spheres_are_found_in_any_order_and_give_the_fwhm(made, result):
    assert np.abs(centres_of(result) - [row.centre_mm for row in made.table]).max() < 0.3
    assert result.psf.fwhm_mm == pytest.approx((7, 7, 6), rel=0.02)
    assert result.psf.origin == "phantom" and 0.02 <= result.psf.relative_sd < 0.04
    assert result.fitted_ratio == pytest.approx(8, rel=0.02)
    assert result.tilt_deg == pytest.approx(np.hypot(2, 1), abs=0.3)


def test_recovery_matches_a_plain_computation_and_correction_raises_it(made, result):
    for sphere, truth in zip(result.spheres, made.table, strict=True):
        offsets = (
            np.moveaxis(np.indices(GRID.counts), 0, -1) * 3.3 + made.scan.affine[:3, 3] - truth.centre_mm
        )
        near = made.scan.data[np.linalg.norm(offsets, axis=-1) < sphere.diameter_mm / 2 + 5]
        assert sphere.recovery_max == pytest.approx(near.max() / 8, rel=0.01)
        assert sphere.recovery_mean == pytest.approx(near[near > (near.max() + 1) / 2].mean() / 8, rel=0.015)
        assert sphere.recovery_mean_corrected > sphere.recovery_mean
        assert sphere.contrast_recovery_corrected_percent > sphere.contrast_recovery_percent
    assert result.spheres[0].recovery_peak == pytest.approx(1, abs=0.03)
    assert result.lung_residual_percent == pytest.approx(10, abs=0.5)


def test_background_regions_keep_their_distance(made, result):
    rois = np.array(result.background_rois_mm)
    assert rois.shape == (12, 3)
    for sphere, centre in zip(result.spheres, centres_of(result), strict=True):
        assert np.linalg.norm(rois - centre, axis=1).min() > sphere.diameter_mm / 2 + 15 + 18.4
    assert result.background == pytest.approx(1, rel=0.005)
    variability = [sphere.background_variability_percent for sphere in result.spheres]
    assert variability == sorted(variability) and variability[0] > 0.5 and variability[-1] < 5


def test_circular_regions_count_partial_pixels():
    data = np.zeros((20, 20, 2))
    data[10, 10] = 1
    means = disc_means(petjoint.Image(data, np.diag([2, 2, 2, 1])), np.array([20.7, 19.6]), 10)
    assert means == pytest.approx(4 / (np.pi * 25), rel=0.01)


def test_earl_misses_are_named(result):
    def with_recoveries(highest, means):
        pairs = zip(result.spheres, highest, means, strict=True)
        spheres = tuple(replace(sphere, recovery_max=a, recovery_mean=b) for sphere, a, b in pairs)
        return replace(result, spheres=spheres).outside_earl

    misses = with_recoveries((1.06, 1.02, 1.0, 0.9, 0.7, 0.5), (0.86, 0.8, 0.7, 0.6, 0.5, 0.45))
    assert misses["EARL 1"] == ["mean of 10 mm"]
    assert len(misses["EARL 2"]) == 8


@pytest.mark.parametrize("ratio", [4, 10])
def test_earl_is_applied_only_to_its_own_fill(result, ratio, tmp_path):
    filled = replace(result, ratio=ratio)
    filled.save(tmp_path)
    assert (filled.outside_earl is not None) == (ratio == 10)
    assert ("EARL 1" in (tmp_path / "report.html").read_text(encoding="utf-8")) == (ratio == 10)


@pytest.mark.parametrize(
    ("fill", "cause"), [({"activity": 0.008}, "--units"), ({"ratio": 3}, "Check the fill")]
)
def test_a_fill_in_another_unit_or_of_another_scan_is_refused(made, fill, cause):
    with pytest.raises(petjoint.PetjointError, match=f"hold about [78].*{cause}"):
        petjoint.phantom(made.scan, **fill)


def test_a_phantom_is_not_asked_for_a_body_weight(made):
    notes = (f"{NO_SUV}: PatientWeight (0010,1030) is absent.", "Another note.")
    warnings = petjoint.phantom(replace(made.scan, notes=notes), ratio=8).warnings
    assert notes[0] not in warnings and notes[1] in warnings


def test_axis_order_and_scale_do_not_matter_and_recovery_waits_for_the_fill(made, result):
    affine = made.scan.affine[:, [2, 0, 1, 3]]
    other = petjoint.phantom(petjoint.Image(made.scan.data.transpose(2, 0, 1) * 1e-6, affine))
    assert other.psf.fwhm_mm == pytest.approx(result.psf.fwhm_mm, rel=2e-3)
    assert centres_of(other) == pytest.approx(centres_of(result), abs=0.02)
    assert other.outside_earl is None and any("--ratio" in warning for warning in other.warnings)
    assert {(sphere.recovery_max, sphere.contrast_recovery_percent) for sphere in other.spheres} == {
        (None, None)
    }


def test_cold_large_spheres_of_earlier_editions(tmp_path):
    found = petjoint.phantom(phantom_scan(uptakes=(0, 0, 4, 4, 4, 4), noise=0.04).scan, ratio=4)
    assert [sphere.fill for sphere in found.spheres] == ["cold"] * 2 + ["hot"] * 4
    assert found.psf.fwhm_mm == pytest.approx((7, 7, 6), rel=0.05)
    assert 80 < found.spheres[0].contrast_recovery_percent < 95
    found.save(tmp_path)
    assert "(cold)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_spheres_in_plain_water_give_recovery_from_their_activity(tmp_path):
    found = petjoint.phantom(phantom_scan(background=1e-4, noise=1).scan, activity=8)
    assert found.psf.fwhm_mm == pytest.approx((7, 7, 6), rel=0.03)
    assert found.spheres[0].recovery_max == pytest.approx(1, abs=0.03)
    assert found.lung_residual_percent is None and found.ratio is None
    found.save(tmp_path)
    assert "holds no activity" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_unfilled_smallest_sphere_and_hot_spots_elsewhere_are_tolerated():
    scan = phantom_scan(uptakes=(8, 8, 8, 8, 8, 1)).scan
    scan.data[15:17, 30:32, -1] = scan.data[80:83, 20:23, 20:23] = 300
    found = measure_resolution(scan)
    assert found.fills == ["hot"] * 5 + ["not seen"]
    assert found.psf.fwhm_mm == pytest.approx((7, 7, 6), rel=0.04)


def test_spheres_that_disagree_widen_the_uncertainty():
    sharp, soft = (phantom_scan(fwhm_mm=width, noise=0.03).scan for width in (6, 8))
    mixed = replace(sharp, data=np.concatenate([sharp.data[:50], soft.data[50:]]))
    assert measure_resolution(sharp).psf.relative_sd < 0.03
    assert measure_resolution(mixed).psf.relative_sd > 0.1


@pytest.mark.parametrize(
    "scan",
    [
        lambda: phantom_scan(uptakes=(1,) * 6).scan,
        lambda: phantom_scan(uptakes=(8, 8, 8, 1, 1, 1)).scan,
        lambda: phantom_scan(diameters=(22,) * 6).scan,
        lambda: phantom_scan(diameters=(28, 22, 17, 13, 10, 8)).scan,
        lambda: petjoint.Image(phantom_scan().scan.data, np.eye(4)),
        lambda: petjoint.simulate("tumours").scan,
        lambda: petjoint.simulate("lung").scan,
        lambda: petjoint.Image(np.random.default_rng(0).random((60, 60, 30)), np.diag([4, 4, 4, 1])),
        lambda: petjoint.Image(np.random.default_rng(0).random((60, 60, 1)), np.diag([4, 4, 4, 1])),
    ],
)
def test_other_scans_are_refused(scan):
    with pytest.raises(petjoint.PetjointError, match="does not look like a NEMA"):
        petjoint.phantom(scan())


def test_command_writes_a_calibration_that_run_uses(made, result, command, tmp_path):
    scan, folder = tmp_path / "pet.nii.gz", tmp_path / "phantom"
    petjoint.write(made.scan, scan)
    status, printed, _ = command("phantom", scan, "-o", folder, "--ratio", "8:1")
    assert status == 0 and "transaxial" in printed
    record = json.loads((folder / "phantom.json").read_text())
    assert record["provenance"]["command"] == "phantom"
    assert record["format_version"] == 2
    assert record["fwhm_mm"] == pytest.approx(result.psf.fwhm_mm, rel=1e-3)
    rows = list(csv.DictReader((folder / "spheres.csv").read_text().splitlines()))
    assert [float(row["recovery_max"]) for row in rows] == pytest.approx(
        [sphere.recovery_max for sphere in result.spheres], rel=1e-3
    )
    assert f"{record['fwhm_mm'][0]:.2f} ±" in (folder / "report.html").read_text(encoding="utf-8")

    assert command("run", scan, "--fwhm", folder / "phantom.json", "-o", tmp_path / "run")[0] == 0
    run = json.loads((tmp_path / "run" / "run.json").read_text())
    assert (run["fwhm_origin"], run["fwhm_mm"]) == ("phantom", record["fwhm_mm"])
    assert run["fwhm_relative_sd"] == record["fwhm_relative_sd"]


@pytest.mark.parametrize(("ratio", "cause"), [("0.25", "above 1"), ("1:4", "9.7:1")])
def test_a_ratio_the_wrong_way_round_is_refused(made, command, tmp_path, ratio, cause):
    petjoint.write(made.scan, tmp_path / "pet.nii")
    status, _, message = command("phantom", tmp_path / "pet.nii", "-o", tmp_path / "out", "--ratio", ratio)
    assert status == 1 and cause in message and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [("nema-4to1", 0.06), ("nema-8to1-noisy", 0.06), ("scanned-nema-1", 0.12), ("scanned-nema-2", 0.12)],
)
def test_fwhm_of_reference_scans(shared_data, case, tolerance):
    folder = shared_data / "cases" / case
    found = measure_resolution(petjoint.read(folder / "pet.nii.gz").canonical())
    expected = json.loads((folder / "case.json").read_text())["fwhm_mm"]
    assert found.psf.fwhm_mm == pytest.approx(expected, rel=tolerance)


def test_a_scanned_phantom_cropped_to_its_spheres_keeps_its_background(shared_data):
    scan = petjoint.read(shared_data / "cases/scanned-nema-2/pet.nii.gz")
    found = petjoint.phantom(replace(scan, data=scan.data[50:140, 50:140, 32:53]), ratio=10)
    # The mean of the whole phantom's background, as the data's description gives it.
    assert not found.background_rois_mm and found.background == pytest.approx(1654, rel=0.03)
