import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import small_scans
from scipy import ndimage

import petjoint
from petjoint import Image, PetjointError, Psf
from petjoint.model.earl import EarlFilter

SCAN = Image(small_scans.blurred(), small_scans.GRID, "SUV")
FILTERS = [
    {"standard": "earl1", "fwhm_mm": 6.0, "misses": 0},
    {"standard": "earl2", "fwhm_mm": 0, "misses": 5},
]
PSF = Psf((7, 7, 7), origin="phantom", earl_filters=tuple(EarlFilter(**each) for each in FILTERS))
FILTERED = ndimage.gaussian_filter(SCAN.data, 6 / 2.35482 / 3)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    petjoint.write(SCAN, "pet.nii")
    petjoint.write(Image(small_scans.LARGE > 0.5, SCAN.affine), "mask.nii")
    for name, filters in {"phantom": FILTERS, "old": [], "bad": [{"standard": "earl1"}]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"fwhm_mm": [7] * 3, "earl_filters": filters}))


def test_a_scanned_phantom_is_brought_within_earl_1(shared_data, command, tmp_path):
    scan, filtered = shared_data / "nema-iq" / "pet_recon_1", tmp_path / "earl1.nii"
    printed = command("phantom", scan, "--ratio", 10, "-o", tmp_path / "before")[1]
    assert "EARL 1: 0 of 12" in printed and "EARL 1 is reached with a filter of" in printed
    assert (
        command("convert", scan, "--fwhm", tmp_path / "before", "--harmonise", "earl1", "-o", filtered)[0]
        == 0
    )
    after = petjoint.phantom(petjoint.read(filtered), ratio=10)
    assert after.outside_earl["EARL 1"] == []
    first, second = after.psf.earl_filters
    assert (first.fwhm_mm, first.misses) == (0, 0)
    assert second.verdict.startswith("No filter reaches EARL 2")


def test_run_filters_only_the_uncorrected_measures():
    plain, harmonised = petjoint.run(SCAN, PSF), petjoint.run(SCAN, PSF, harmonise="earl1")
    np.testing.assert_array_equal(harmonised.corrected.data, plain.corrected.data)
    np.testing.assert_array_equal(harmonised.scan.data, SCAN.data)
    for before, row in zip(plain.table, harmonised.table, strict=True):
        inside = FILTERED[harmonised.lesions.data == row.label]
        assert (row.max, row.mean) == pytest.approx((inside.max(), inside.mean()), rel=1e-4)
        assert (row.volume_ml, row.mean_corrected) == (before.volume_ml, before.mean_corrected)
        assert row.volume_suv4_ml < before.volume_suv4_ml
    assert petjoint.run(harmonised.scan, PSF).table == plain.table


def test_measure_and_convert_apply_the_same_filter_once(files, command, tmp_path):
    options = "--fwhm", "phantom.json", "--harmonise", "earl1"
    assert "EARL 1" in command("convert", "pet.nii", *options, "-o", "earl1.nii")[2]
    np.testing.assert_allclose(petjoint.read("earl1.nii").data, FILTERED, atol=1e-5)
    command("measure", "pet.nii", "--regions", "mask.nii", *options, "-o", "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(row["mean"]) == pytest.approx(FILTERED[small_scans.LARGE > 0.5].mean(), rel=1e-5)
    assert "harmonised already" in command("convert", "earl1.nii", *options, "-o", "twice.nii")[2]


def test_another_scanners_filter_is_applied_only_on_request(files, command):
    petjoint.write(replace(SCAN, acquisition={"scanner": "Maker One"}), "pet.nii")
    Path("other.json").write_text(json.dumps(PSF.as_record() | {"setup": {"scanner": "Maker Two"}}))
    options = "pet.nii", "--fwhm", "other.json", "--harmonise", "earl1"
    for given in (("convert", "-o", "out.nii"), ("measure", "--regions", "mask.nii", "-o", "out.csv")):
        status, _, message = command(*given, *options)
        assert status == 1 and "Maker Two" in message
        status, _, message = command(*given, *options, "--force-calibration")
        assert status == 0 and "used all the same" in message


def test_frames_are_filtered_each_and_missing_voxels_darken_nothing():
    data = np.ones((12, 12, 12, 2)) * (1, 3)
    data[:4] = np.nan
    scan, labels = Image(data, SCAN.affine), Image(np.ones((12, 12, 12), np.uint8), SCAN.affine)
    table = petjoint.measure(scan, labels, fwhm_mm=PSF, harmonise="earl1").table
    assert [row.mean for row in table] == pytest.approx([1, 3])
    with pytest.raises(PetjointError, match="only static"):
        petjoint.run(replace(SCAN, data=SCAN.data[..., None] * (1, 2)), PSF, harmonise="earl1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--harmonise earl1", "takes its filter from a phantom"),
        ("--harmonise earl1 --fwhm 7", "takes its filter from a phantom"),
        ("--harmonise earl1 --fwhm old.json", "Run petjoint phantom again, with --ratio"),
        ("--harmonise earl1 --fwhm bad.json", "Give the phantom.json that"),
        ("--harmonise earl2 --fwhm phantom.json", "No filter reaches EARL 2: at best 7 of 12"),
        ("--fwhm phantom.json", "serves only --harmonise"),
    ],
)
def test_what_cannot_be_harmonised_is_refused(files, command, tmp_path, options, cause):
    status, _, message = command("convert", "pet.nii", "-o", "out.nii", *options.split())
    assert status == 1 and cause in message and not (tmp_path / "out.nii").exists()
