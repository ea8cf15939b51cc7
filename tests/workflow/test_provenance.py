"""Every output records how it was made, and names no file or patient."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import dicom_series
import nibabel
import numpy as np
import pytest
import small_scans

import petjoint
from petjoint.io.checksums import image_checksum
from petjoint.report.methods_text import methods_text

SCAN = petjoint.Image(small_scans.blurred(), small_scans.GRID, "SUVbw")
REGIONS = "--regions", "Rabbit/mask.nii:1"
FWHM = "--fwhm", "Rabbit/phantom.json"
FILES = {"regions": "mask.nii", "within": "mask.nii", "calibration": "phantom.json", "edits": "edits.json"}


def stored(path):
    if path.endswith(".json"):
        record = json.loads(Path(path).read_text())
        return record.get("petjoint", record).get("provenance", record)
    return json.loads(nibabel.load(path).header.extensions[0].content)["petjoint"]["provenance"]


@pytest.mark.parametrize(
    ("name", "options", "where", "expected", "inputs"),
    [
        (
            "run",
            (
                *FWHM,
                "--edits",
                "Rabbit/edits.json",
                "--within",
                "Rabbit/mask.nii",
                "--max-step",
                0.3,
                "-o",
                "out",
            ),
            "out/run.json",
            {"max_step": 0.3, "segmenter": "ap", "within": ["all"]},
            {"calibration", "edits", "within"},
        ),
        ("measure", (*REGIONS, "-o", "a.csv"), "a_provenance.json", {"regions": ["1"]}, {"regions"}),
        (
            "pvc",
            (*REGIONS, *FWHM, "--method", "gtm", "-o", "a.csv"),
            "a_provenance.json",
            {"method": "gtm"},
            {"regions", "calibration"},
        ),
        ("segment", (*REGIONS, "--method", "suv4", "-o", "a.nii"), "a.nii", {"method": "suv4"}, {"regions"}),
        ("denoise", ("-o", "a.nii"), "a.nii", {"anatomy": None}, set()),
        ("convert", ("-o", "a.nrrd"), "a.json", {}, set()),
    ],
)
def test_a_command_records_how(command, tmp_path, monkeypatch, name, options, where, expected, inputs):
    monkeypatch.chdir(tmp_path)
    petjoint.write(SCAN, "Rabbit/pet.nii")
    petjoint.write(petjoint.Image(small_scans.LARGE > 0.5, small_scans.GRID), "Rabbit/mask.nii")
    Path("Rabbit/phantom.json").write_text('{"fwhm_mm": [7, 7, 7]}')
    Path("Rabbit/edits.json").write_text('{"format_version": 1, "edits": []}')

    assert command(name, "Rabbit/pet.nii", "--height-cm", 170, *options)[0] == 0

    record = stored(where)
    assert (record["command"], record["version"]) == (name, petjoint.__version__)
    assert record["options"].items() >= (expected | {"height_cm": 170}).items()
    files = {"scan_file": "pet.nii"} | {role: FILES[role] for role in inputs}
    sums = {
        role: hashlib.sha256(Path("Rabbit", file).read_bytes()).hexdigest() for role, file in files.items()
    }
    assert record["checksums"] == sums | {"scan": image_checksum(SCAN)}
    assert "Rabbit" not in json.dumps(record)


def test_a_comparison_has_the_checksums_of_its_runs(tmp_path):
    runs = [petjoint.run(replace(SCAN, data=small_scans.blurred(seed=seed)), 7) for seed in range(2)]
    runs[0].save(tmp_path / "Rabbit")
    petjoint.compare(tmp_path / "Rabbit", runs[1], aorta_mm=(0, 20, -10)).save(tmp_path / "out")
    record = stored(f"{tmp_path}/out/comparison.json")
    assert record["checksums"]["scans"] == [run.provenance["checksums"]["scan"] for run in runs]
    assert record["options"]["aorta_mm"] == [0, 20, -10] and "Rabbit" not in json.dumps(record)


def test_a_simulation_can_be_made_again_from_its_record(tmp_path):
    petjoint.simulate("nema", voxel_mm=8, seed=3).save(tmp_path / "out")
    again = petjoint.simulate(**stored(f"{tmp_path}/out/simulation.json")["options"])
    assert np.array_equal(again.scan.data, petjoint.read(tmp_path / "out/pet.nii.gz").data)


def test_the_methods_paragraph_says_only_what_was_done():
    result = petjoint.run(SCAN, 7)
    plain, heart = methods_text(result), replace(result.table[0], reason="normal uptake: its place")
    assert "Normal uptake" not in plain and "Normal uptake" in methods_text(
        replace(result, excluded=(heart,))
    )
    assert all(
        words in plain for words in ("SUV by body weight", "of 7.0 mm FWHM.", "not reviewed", "a 1 mL")
    )
    assert "given regions" not in plain and "Settings" not in plain
    within = petjoint.Image(small_scans.BODY > 0.5, small_scans.GRID)
    other = methods_text(petjoint.run(SCAN, (7, 7, 6), within=within, edits=petjoint.Edits(), max_step=0.3))
    assert all(
        words in other for words in ("7.0 × 7.0 × 6.0 mm", "within given", "were reviewed", "max_step = 0.3")
    )


def test_a_series_and_a_date_are_not_recorded(tmp_path):
    dicom_series.save(dicom_series.slices(), tmp_path / "scan")
    given = {"series": "1.2.3.40.2", "injection_time": "2025-03-14T10:00"}
    record = petjoint.convert(tmp_path / "scan", tmp_path / "pet.nii", **given).provenance
    assert record["options"].items() >= dict.fromkeys(given, "given").items()


def test_a_scans_checksum_follows_its_values_and_not_their_order():
    assert image_checksum(SCAN.canonical()) == image_checksum(SCAN)
    other = SCAN.data.copy()
    other[-1, -1, -1] = np.nextafter(other[-1, -1, -1], np.float32(1))
    assert image_checksum(replace(SCAN, data=other)) != image_checksum(SCAN)


def test_a_folder_named_as_the_fwhm_is_no_calibration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").mkdir()
    record = petjoint.pvc(SCAN, method="rl", fwhm_mm="7").provenance
    assert record["options"]["fwhm_mm"] == "7" and "calibration" not in record["checksums"]
