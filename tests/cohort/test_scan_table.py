"""One row a patient."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import small_scans
from cohorts import table, write_scan

import petjoint
from petjoint.cohort.summary import summarise
from petjoint.model.psf import Psf
from petjoint.server.app import Shelf

pytestmark = pytest.mark.usefixtures("in_this_process")


def test_a_row_has_the_totals_the_facts_and_the_covariates(tmp_path):
    facts = {"weight_kg": 70, "dose_mbq": 300, "uptake_time_s": 3690, "scanner": "Maker One"}
    scan = petjoint.Image(small_scans.blurred(), small_scans.GRID, "SUVbw", acquisition=facts)
    petjoint.write(scan, "a.nii")
    petjoint.write(replace(scan, unit="unknown", data=small_scans.blurred(seed=1)), "b.nii")
    (tmp_path / "cohort.csv").write_text(
        "id;path;Covariate: age (y);covariate_z;note_name\na;a.nii;007;-1,5;Peter\nb;b.nii;=A1\n"
    )

    result = petjoint.batch("cohort.csv", "out", fwhm_mm=Psf((7, 7, 7), 0.01, "phantom"))

    first, second = table(tmp_path / "out/scans.csv")
    assert list(first) == list(result.table[0])
    assert (first["age_y"], first["z"], second["age_y"], second["z"]) == ("007", "-1.5", "'=A1", "")
    assert "Peter" not in first.values()
    shown = [first[name] for name in ("weight_kg", "dose_mbq", "uptake_time_min", "scanner", "fwhm_origin")]
    assert shown == ["70", "300", "61.5", "Maker One", "phantom"]
    assert float(first["max"]) == pytest.approx(scan.data.max(), rel=1e-5)
    assert float(first["volume_suv4_ml"]) == pytest.approx((scan.data >= 4).sum() * scan.voxel_ml, rel=1e-5)
    assert float(first["peak"]) == max(float(row["peak"]) for row in table(tmp_path / "out/a/lesions.csv"))
    assert float(first["mean"]) == pytest.approx(float(first["tlg"]) / float(first["volume_ml"]), rel=1e-4)
    assert second["volume_suv4_ml"] == "" and float(second["volume_41max_ml"]) > 0


def test_a_total_by_threshold_is_whole_or_empty():
    def total(volumes, volume_ml, unit="SUVbw"):
        record = {"totals": {"volume_ml": volume_ml}, "unit": unit, "acquisition": {}, "warnings": []}
        blank = dict.fromkeys(summarise(record, []))
        return summarise(record, [blank | {"volume_ml": 1, "volume_suv4_ml": each} for each in volumes])

    assert total([1, 2], 2)["volume_suv4_ml"] == 3
    assert total([], 0)["volume_suv4_ml"] == 0
    for unknown in (total([1, None], 2), total([1, 2], 1.5), total([], 0, "Bq/mL")):
        assert unknown["volume_suv4_ml"] is None


@pytest.mark.parametrize("name", ["measure", "pvc"])
def test_regions_are_measured_as_the_command_alone_does(command, tmp_path, name):
    labels = petjoint.Image(
        np.uint8(small_scans.LARGE > 0.5) + 2 * np.uint8(small_scans.SMALL > 0.5), small_scans.GRID
    )
    for seed, patient in enumerate(["P1", "P2"]):
        write_scan(tmp_path / patient / "pet.nii", seed)
        petjoint.write(labels, f"{patient}/{patient}.nii")
    more = ["--reference", 2] + ["--fwhm", 7, "--method", "rbv"] * (name == "pvc")
    assert command(name, "P2/pet.nii", "--regions", "P2/P2.nii", "-o", "alone.csv", *more)[0] == 0
    batch = "batch", "P1/pet.nii", "P2/pet.nii", "-o", "out", "--command", name, *more

    assert command(*batch, "--regions", "{folder}/{id}.nii")[0] == 0

    rows = [
        row for row in table(tmp_path / "out/regions.csv") if row.pop("scan") == "P2" and row.pop("input")
    ]
    assert rows == table(tmp_path / "alone.csv")
    assert "2 from before" in command(*batch, "--regions", "{folder}/{id}.nii")[1]
    with pytest.raises(petjoint.PetjointError, match="no result of run"):
        Shelf(tmp_path / "out")
    assert f"a batch of {name}" in command("batch", "P1/pet.nii", "-o", "out")[2]


def test_doubtful_scans_come_first_and_a_repeated_image_is_marked(tmp_path):
    shutil.copy(write_scan(tmp_path / "plain.nii"), "copy.nii")
    result = petjoint.batch(["plain.nii", "copy.nii", "absent.nii"], "out", fwhm_mm=7)
    assert [row.same_image_as for row in result.table] == ["", "plain", ""]
    page = (tmp_path / "out/index.html").read_text()
    assert page.index('id="absent"') < page.index('id="copy"') < page.index('id="plain"')
