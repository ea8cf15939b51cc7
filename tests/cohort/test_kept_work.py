"""A batch loses no review, and nothing that a user has changed."""

import json
import os
import shutil
from pathlib import Path

import pytest
from cohorts import exclude_first_lesion, table, write_cohort, write_scan

import petjoint
from petjoint import PetjointError
from petjoint.cohort.job import digest
from petjoint.cohort.refresh import refresh_cohort, review_order
from petjoint.io.results.folders import output_folder
from petjoint.workflow.save import write_files

pytestmark = pytest.mark.usefixtures("in_this_process")

NO_EDITS = '{"format_version": 1, "edits": []}'


def add_a_column(path):
    path.write_bytes(mine := path.read_bytes().replace(b"\r\n", b",mine\r\n"))
    return mine


def test_changed_tables_stay(tmp_path):
    manifest, output = write_cohort(tmp_path, "a"), tmp_path / "out"
    petjoint.batch(manifest, output)
    for path in (output / "scans.csv", output / "lesions.csv"):
        mine = add_a_column(path)
        with pytest.raises(PetjointError, match=f"by hand.*{path.name}"):
            petjoint.batch(manifest, output)
        assert path.read_bytes() == mine
        path.unlink()

    mine = add_a_column(output / "a/lesions.csv")
    (scan,) = petjoint.batch(manifest, output).scans
    assert scan.reused and "changed by hand" in scan.summary["warnings"]
    (scan,) = petjoint.batch(manifest, output, max_iterations=2).failed
    assert "by hand" in scan.error and (output / "a/lesions.csv").read_bytes() == mine
    assert not petjoint.batch(manifest, output, overwrite=True).failed
    assert (output / "a/lesions.csv").read_bytes() != mine


def test_a_changed_derivative_stays(tmp_path):
    write_scan(tmp_path / "study/sub-01/pet/sub-01_pet.nii.gz")
    (tmp_path / "study/dataset_description.json").write_text("{}")
    petjoint.batch("study", "out", fwhm_mm=7)
    mask = write_scan(tmp_path / "out/sub-01/pet/sub-01_desc-lesions_dseg.nii.gz")
    mine = mask.read_bytes()
    (scan,) = petjoint.batch("study", "out", fwhm_mm=6).failed
    assert mask.name in scan.error and mask.read_bytes() == mine


def test_the_newest_review_applies_under_the_pages_own_name(tmp_path):
    manifest, output = write_cohort(tmp_path, "a"), tmp_path / "out"
    petjoint.batch(manifest, output)
    (output / "a/edits.json").write_text(NO_EDITS)
    os.utime(output / "a/edits.json", (0, 0))
    exclude_first_lesion(output, output / "a/edits-20250314-103520 (1).json")
    # Moved here last, but saved earlier.
    (output / "a/edits-20250313-170000.json").write_text(NO_EDITS)
    (output / "edits-20250315-090000.json").write_text(NO_EDITS)

    result = petjoint.batch(manifest, output)

    assert (result.table[0].reviewed, result.table[0].count) == (True, 1)
    assert "1 review beside index.html" in result.notes[0]
    # Copying a folder gives its files new times.
    (output / "a/edits.json").touch()
    assert petjoint.batch(manifest, output).table[0].count == 1


def test_reviews_follow_a_renamed_project_and_a_moved_scan(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    scans = [write_scan(old / name / "pet.nii.gz", seed) for seed, name in enumerate(["P01", "P02"])]
    petjoint.batch(scans, old / "out", fwhm_mm=7)
    exclude_first_lesion(old / "out", old / "out/P01/edits.json")
    petjoint.batch(scans, old / "out", fwhm_mm=7)

    old.rename(new)
    assert all(scan.reused for scan in petjoint.batch(sorted(new.glob("P*/*")), new / "out", fwhm_mm=7).scans)
    (new / "P01").rename(new / "Q01")
    another = write_scan(new / "more/P01/pet.nii.gz", 5)
    rows = petjoint.batch([new / "Q01/pet.nii.gz", another], new / "out", fwhm_mm=7).table
    assert [(row.scan, row.reviewed) for row in rows] == [("P01", True), ("more", False)]
    assert (
        petjoint.batch(another, new / "out", fwhm_mm=7).notes[0].startswith("Not applied: the reviews in 1")
    )


@pytest.mark.parametrize("made_in", ["", "elsewhere"])
def test_a_folder_under_a_released_id_is_found(tmp_path, made_in):
    stored, output = Path(__file__).parents[1] / "stored/format-1", tmp_path / "out"
    scan = Path(shutil.copy(stored / "result/scan.nii.gz", tmp_path / "pet.nii.gz"))
    folder = shutil.copytree(stored / "result", output / f"pet-{digest(tmp_path / made_in / scan.name)[:10]}")
    (folder / ".petjoint-files").write_text(json.dumps([path.name for path in folder.iterdir()]))
    versions = {"format_version": 1, "version": "0.1.0"}
    record = {**versions, "fingerprint": "0", "files": [], "state": "", "content": {}}
    (folder / ".petjoint-scan.json").write_text(json.dumps(record))
    (output / ".petjoint-batch").write_text(json.dumps(versions))
    shutil.copy(stored / "edits.json", folder)

    (done,) = petjoint.batch(scan, output, fwhm_mm=7).scans

    assert (done.id, [row["name"] for row in done.lesions]) == (folder.name, ["Large sphere"])


def test_the_cohort_follows_a_review_in_place(tmp_path):
    manifest, output = write_cohort(tmp_path, "ab"), tmp_path / "out"
    petjoint.batch(manifest, output)
    assert review_order(output) == ["a", "b"]
    exclude_first_lesion(output, output / "a/edits.json")
    mine = add_a_column(output / "scans.csv")
    result = petjoint.run(output / "a/scan.nii.gz", 7, edits=output / "a/edits.json")
    with output_folder(output / "a", "run", shared=True) as staging:
        write_files(result, staging, dicom=False, cohort_id="a")

    refresh_cohort(output / "a", result)

    rows = [(row["count"], row["reviewed"]) for row in table(output / "scans.csv")]
    assert rows == [("1", "True"), ("2", "False")]
    assert [row["scan"] for row in table(output / "lesions.csv")] == ["a", "b", "b"]
    assert review_order(output) == ["b", "a"]
    assert (output / "scans-edited-1.csv").read_bytes() == mine
    (tmp_path / "older.json").write_text(NO_EDITS)
    manifest.write_text("id,path,fwhm,edits\na,a/pet.nii.gz,7,older.json\n")
    assert "holds a review" in petjoint.batch(manifest, output).failed[0].error
