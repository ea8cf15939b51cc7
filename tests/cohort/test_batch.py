"""What a batch takes, writes and does again."""

import json
import re
import shutil
from pathlib import Path

import dicom_series
import numpy as np
import pytest
import small_scans
from cohorts import exclude_first_lesion, run_in_this_process, statuses, table, write_cohort, write_scan

import petjoint
from petjoint.cohort import local
from petjoint.cohort.inputs import gather_jobs
from petjoint.cohort.ledger import claimed
from petjoint.cohort.outcome import BatchResult, ScanOutcome
from petjoint.cohort.overview import write_overview
from petjoint.io.dicom import search
from petjoint.io.images.scan_files import count_voxels, files_of
from petjoint.model.batch_options import BatchOptions
from petjoint.model.reading import ReadOptions

pytestmark = pytest.mark.usefixtures("in_this_process")


def jobs_of(*inputs, **reading):
    return gather_jobs(inputs, Path("out").absolute(), BatchOptions(reading=ReadOptions(**reading)))[0]


def redone(*arguments, **options):
    return [scan.id for scan in petjoint.batch(*arguments, **options).scans if not scan.reused]


def series(folder, number, **attributes):
    identity = {"SeriesInstanceUID": f"1.2.3.40.{number}", "SeriesNumber": number}
    return dicom_series.save(dicom_series.slices(**identity | attributes), folder, f"-{number}.dcm")


def test_a_bad_scan_is_named_and_stops_no_other(command, tmp_path):
    write_scan(tmp_path / "one" / "pet.nii.gz")
    write_scan(tmp_path / "two" / "pet.nii.gz", seed=1)
    (tmp_path / "<b>.nii").write_text("no image")
    inputs = "one/pet.nii.gz", "<b>.nii", "absent.nii", "two/pet.nii.gz"

    status, _, messages = command("batch", *inputs, "-o", "out", "--fwhm", "7")

    assert status == 1
    assert "Failed: <b>.nii" in messages and "Failed: absent.nii" in messages
    scans, lesions = table(tmp_path / "out/scans.csv"), table(tmp_path / "out/lesions.csv")
    assert [row["status"] for row in scans] == ["done", "failed", "failed", "done"]
    own = [
        {"scan": scan["scan"], "input": scan["input"], **row}
        for scan in scans[::3]
        for row in table(tmp_path / "out" / scan["scan"] / "lesions.csv")
    ]
    assert lesions == own and len(own) == 4
    assert own[0]["volume_ml"] != own[2]["volume_ml"]
    page = (tmp_path / "out/index.html").read_text()
    assert "&lt;b&gt;.nii" in page and page.count("data:image/png") == 2
    assert {*re.findall(r'href="(.*?)/report.html"', page)} == {scans[0]["scan"], scans[3]["scan"]}


def test_a_rerun_does_only_what_is_missing_or_changed(tmp_path):
    manifest, output = write_cohort(tmp_path, "ab"), tmp_path / "out"
    assert redone(manifest, output) == ["a", "b"]
    assert redone(manifest, output, threads=2, overwrite=True) == []
    write_scan(tmp_path / "a/pet.nii.gz", seed=9)
    assert redone(manifest, output) == ["a"]
    (output / "b/corrected.nii.gz").unlink()
    assert redone(manifest, output) == ["b"]
    (tmp_path / "a/pet.json").write_text("{}")
    assert redone(manifest, output) == ["a"]

    edits = output / "b/edits.json"
    edits.write_text('{"format_version": 1, "edits": []}')
    manifest.write_text("id,path,fwhm,edits\nb,b/pet.nii.gz,7,out/b/edits.json\na,a/pet.nii.gz,7,\n")
    assert redone(manifest, output) == ["b"]
    exclude_first_lesion(output, edits)
    assert redone(manifest, output) == ["b"]
    assert [row["scan"] for row in table(output / "lesions.csv")] == ["b", "a", "a"]
    assert redone(manifest, output, max_iterations=2) == ["b", "a"]


def test_a_review_in_a_scans_folder_is_never_lost(command, tmp_path):
    manifest, output = write_cohort(tmp_path, "a"), tmp_path / "out"
    petjoint.batch(manifest, output)
    exclude_first_lesion(output, tmp_path / "mine.json")
    assert command("run", "a/pet.nii.gz", "--fwhm", 7, "-o", "out/a", "--edits", "mine.json")[0] == 0
    reviewed = (output / "a/run.json").read_bytes()

    (tmp_path / "older.json").write_text('{"format_version": 1, "edits": []}')
    for edits in (None, "older.json"):
        (scan,) = petjoint.batch(manifest, output, edits=edits).failed
        assert "holds a review" in scan.error and (output / "a/run.json").read_bytes() == reviewed

    (tmp_path / "mine.json").rename(output / "a/edits.json")
    (scan,) = petjoint.batch(manifest, output).scans
    assert (scan.summary["reviewed"], len(scan.lesions)) == (True, 1)
    assert redone(manifest, output) == []

    # The reviewer takes the edit back, and then loses the file.
    (tmp_path / "older.json").replace(output / "a/edits.json")
    assert len(petjoint.batch(manifest, output).scans[0].lesions) == 2
    (output / "a/edits.json").unlink()
    assert petjoint.batch(manifest, output).failed
    assert not petjoint.batch(manifest, output, overwrite=True).scans[0].summary["reviewed"]


def test_a_manifest_is_not_replaced_by_a_table(tmp_path):
    manifest = write_cohort(tmp_path, "a").rename(tmp_path / "scans.csv")
    with pytest.raises(petjoint.PetjointError, match="Rename the manifest"):
        petjoint.batch("scans.csv", ".", overwrite=True)
    assert manifest.read_text().startswith("id,path")


def test_a_weight_that_several_scans_share_gets_a_note(tmp_path):
    (tmp_path / "cohort.csv").write_text("path,weight_kg\na.nii,60\nb.nii,\n")
    assert petjoint.batch("cohort.csv", "out", weight_kg=70).notes == ()
    (note,) = petjoint.batch(["cohort.csv", "c.nii"], "out", weight_kg=70).notes
    assert note.startswith("2 scans were given the same weight_kg")


@pytest.mark.parametrize("name", ["outlines", "organs"])
def test_one_patients_regions_reach_others_only_by_a_manifest(tmp_path, name):
    with pytest.raises(petjoint.PetjointError, match=f"2 scans would get the same {name}"):
        petjoint.batch(["a.nii", "b.nii"], "out", **{name: "mask.nii"})
    assert not (tmp_path / "out").exists()
    (tmp_path / "cohort.csv").write_text(f"path,{name}\na.nii,m.nii\nb.nii,m.nii\nc.nii,own.nii\n")
    (note,) = petjoint.batch("cohort.csv", "out").notes
    assert note.startswith(f"2 scans were given the same {name}")


def test_the_table_never_keeps_stale_rows(tmp_path, monkeypatch):
    manifest, output = write_cohort(tmp_path, "abc"), tmp_path / "out"
    petjoint.batch(manifest, output)
    manifest.write_text(manifest.read_text().replace("c,c/pet.nii.gz,7\n", ""))
    (tmp_path / "a/pet.nii.gz").write_text("damaged")

    def checked_first(*arguments):
        assert {row["scan"] for row in table(output / "lesions.csv")} == {"b"}
        return run_in_this_process(*arguments)

    monkeypatch.setattr(local, "run_locally", checked_first)
    assert [scan.id for scan in petjoint.batch(manifest, output).failed] == ["a"]
    assert {row["scan"] for row in table(output / "lesions.csv")} == {"b"}
    assert statuses(output) == {"a": "failed", "b": "done"}
    assert (output / "c/report.html").exists()


def test_with_ids_no_output_names_a_patient(tmp_path):
    activity = small_scans.blurred() * 3000
    series(tmp_path / "Rabbit_Peter", 2, values=activity, affine=small_scans.GRID)
    manifest = tmp_path / "cohort.csv"
    for number in (2, 3):
        series(tmp_path / "Rabbit_Mopsy", number, SeriesDescription="PET of Rabbit", SeriesNumber=1)
    for name, share in (("GTV", 0.5), ("empty", 2)):
        petjoint.write(petjoint.Image(share < small_scans.LARGE, small_scans.GRID), f"Rabbit_{name}.nii")
    write_scan(tmp_path / "Cottontail/images/Rabbit C.nii")
    manifest.write_text(
        "id,path,weight_kg,within,note\np1,Rabbit_Peter,35,,Rabbit\np2,Rabbit_Flopsy\np3,Rabbit_Mopsy\n"
        "p4,Cottontail\np5,Rabbit_Peter,,Rabbit's GTV.nii\np6,Rabbit_Peter,,Rabbit_GTV.nii|Rabbit_empty.nii\n"
    )

    done, failed, *_, noted = petjoint.batch(manifest, "out", fwhm_mm=(7, 7, 7)).scans

    assert "Rabbit_Flopsy" in failed.error and noted.summary["warnings"]
    page = (tmp_path / "out/index.html").read_text()
    assert all(
        cause in page for cause in ("no file or folder [scan]", "2 PET series", "no PET DICOM", "[within]")
    )
    suv = activity.max() * dicom_series.SUV_PER_BQML / 2
    assert max(row["max"] for row in done.lesions) == pytest.approx(suv, rel=1e-3)
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        for secret in ("Rabbit", "Cottontail", tmp_path.name, *dicom_series.IDENTIFIERS):
            # A date's digits turn up by chance among a number's decimals.
            assert not re.search(rb"(?<![\d.])" + re.escape(secret.encode()), path.read_bytes()), path


@pytest.mark.parametrize("option", ["outlines", "within", "regions"])
def test_with_ids_a_folder_of_masks_keeps_only_plain_names(tmp_path, option):
    write_scan(tmp_path / "pet.nii")
    for name, mask in (("GTV_1", small_scans.LARGE), ("Rabbit_node", small_scans.SMALL)):
        petjoint.write(petjoint.Image(mask > 0.5, small_scans.GRID), f"masks/{name}.nii")
    (tmp_path / "cohort.csv").write_text(f"id,path,{option}\np1,pet.nii,masks\n")
    how = {"command": "measure"} if option == "regions" else {"fwhm_mm": 7}

    (scan,) = petjoint.batch("cohort.csv", "out", **how).scans

    assert [row.get("region") or row["name"] for row in scan.lesions] == ["GTV_1", "2" * (option == "within")]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not [path for path in files if b"Rabbit" in path.read_bytes()]


def test_each_pet_series_under_a_folder_is_one_scan(tmp_path):
    export = tmp_path / "export"
    series(export / "p1", 2)
    series(export / "p1", 3, values=2 * dicom_series.ACTIVITY)
    series(export / "p1/nac", 4, CorrectedImage=["DECY"])
    series(export / "p1/ct", 5, Modality="CT", SOPClassUID="1.2.840.10008.5.1.4.1.1.2")
    # The same UIDs for another scan, as some anonymisers write.
    series(export / "p2", 2, values=3 * dicom_series.ACTIVITY)
    split = dicom_series.slices(4 * dicom_series.ACTIVITY, PatientID="other")
    dicom_series.save(split[:2], export / "p3/part1")
    dicom_series.save(split[2:], export / "p3/part2")
    (series(export / "results/denoised", 6).parent / "run.json").write_text("{}")
    (export / "p4").mkdir()
    (export / "p4/slice.dcm").write_bytes(bytes(128) + b"DICM")

    (*jobs, damaged), notes = gather_jobs([export], tmp_path / "out", BatchOptions())

    scans = [petjoint.read(job.path, series=job.options.reading.series) for job in jobs]
    factors = [scan.data.mean() / dicom_series.SUV.mean() for scan in scans]
    np.testing.assert_allclose(sorted(factors), [1, 2, 3, 4], rtol=1e-3)
    assert [job.voxels for job in jobs] == [dicom_series.SUV.size] * 4
    assert damaged.path == export / "p4"
    assert "1 series without attenuation correction" in notes[0]
    assert [job.id for job in jobs] == ["p1", "p1-2", "p2", "p3"]
    assert [job.id for job in jobs_of(export / "p2", *(export / "p2").iterdir())] == ["p2"]


def test_a_series_in_a_flat_folder_is_read_without_its_siblings(tmp_path, monkeypatch):
    for number in (2, 3, 4):
        series(tmp_path / "export", number)
    (tmp_path / "export/cut.dcm").write_bytes(bytes(128) + b"DICM")
    opened, read_header = [], search.read_header
    monkeypatch.setattr(search, "read_header", lambda path: opened.append(path) or read_header(path))

    scans = petjoint.batch(tmp_path / "export", tmp_path / "out", fwhm_mm=7).scans

    assert [scan.error for scan in scans] == [""] * 3
    # Each reads its five slices, the first of them twice, and the damaged file that may be its own.
    assert len(opened) == 3 * 7
    assert all("could not be read" in scan.summary["warnings"] for scan in scans)


def test_a_named_series_is_chosen_in_each_study(tmp_path):
    for patient in ("p1", "p2"):
        for number in (2, 3):
            series(tmp_path / "export" / patient / str(number), number, PatientID=patient)
    jobs = jobs_of(tmp_path / "export", series="3")
    assert [(job.path.name, job.options.reading.series) for job in jobs] == [("p1", "3"), ("p2", "3")]


def test_bids_gives_derivatives(tmp_path):
    root, output = tmp_path / "study", tmp_path / "study/derivatives/petjoint"
    write_scan(root / "sub-01/ses-1/pet/sub-01_ses-1_trc-FDG_pet.nii.gz", unit="unknown")
    write_scan(root / "sub-01/ses-1/anat/sub-01_ses-1_T1w.nii.gz")
    (root / "dataset_description.json").write_text('{"Name": "study"}')
    (root / "trc-FDG_pet.json").write_text('{"Units": "Bq/mL"}')
    (root / "trc-other_pet.json").write_text('{"Units": "SUV"}')

    (scan,) = petjoint.batch(root, output, fwhm_mm=7).scans

    stem = output / "sub-01/ses-1/pet/sub-01_ses-1_trc-FDG"
    corrected = petjoint.read(f"{stem}_desc-corrected_pet.nii.gz")
    np.testing.assert_array_equal(corrected.data, petjoint.read(output / scan.id / "corrected.nii.gz").data)
    assert corrected.unit == "Bq/mL"
    regions = petjoint.read_regions(f"{stem}_desc-lesions_dseg.nii.gz", corrected)
    assert [region.name for region in regions] == ["lesion 1", "lesion 2"]
    description = json.loads((output / "dataset_description.json").read_text())
    assert (description["DatasetType"], description["DatasetLinks"]) == ("derivative", {"source": "../.."})
    assert redone(root, output, fwhm_mm=7) == []
    shutil.rmtree(output / "sub-01")
    assert redone(root, output, fwhm_mm=7) == [scan.id]
    with pytest.raises(petjoint.PetjointError, match="another BIDS data set"):
        petjoint.batch(root, root, overwrite=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out"], "No scan was given"),
        (["a.nii", "-o", "."], "holds other files"),
        (["a.nii", "-o", "out", "--fwhm", "wide"], "FWHM 'wide'"),
        (["a.nii", "-o", "out", "--processes", "0"], "1 or more"),
        (["a.nii", "-o", "out", "--threads", "0"], "1 or more"),
        (["a.nii", "-o", "out", "--regions", "r.nii"], "give --command measure or pvc"),
        (["a.nii", "-o", "out", "--command", "measure"], "measure needs regions"),
        (["a.nii", "-o", "out", "--command", "pvc", "--method", "rl"], "Give --fwhm"),
        (["a.xlsx", "-o", "out"], "Save it as CSV"),
    ],
)
def test_what_is_wrong_for_all_scans_is_refused_once(command, tmp_path, arguments, message):
    (tmp_path / "a.nii").touch()
    status, _, messages = command("batch", *arguments)
    assert status == 1 and message in messages
    assert [path.name for path in tmp_path.iterdir()] == ["a.nii"]


def test_two_batches_cannot_share_a_folder(tmp_path):
    with claimed(tmp_path / "out"), pytest.raises(petjoint.PetjointError, match="Another batch"):
        petjoint.batch("a.nii", "out")


def test_a_large_index_has_pages_that_go_when_it_shrinks(tmp_path):
    scans = tuple(ScanOutcome(id=f"s{number}", input="", status="waiting") for number in range(700))
    write_overview(BatchResult(tmp_path, scans, ()))
    pages = [page.read_text() for page in tmp_path.glob("*.html")]
    assert sorted(page.count("<h2>s") for page in pages) == [100, 300, 300]
    write_overview(BatchResult(tmp_path, scans[:5], ()))
    assert [page.name for page in tmp_path.glob("*.html")] == ["index.html"]


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_the_size_of_a_scan_comes_from_its_header(tmp_path, ending):
    assert count_voxels(write_scan(tmp_path / f"pet{ending}")) == small_scans.BODY.size


def test_a_scan_includes_the_file_that_its_header_names(tmp_path):
    (tmp_path / "pet.mhd").write_text("NDims = 3\nElementDataFile = voxels.raw\n")
    for name in ("voxels.raw", "other.raw"):
        (tmp_path / name).touch()
    assert [path.name for path in files_of(tmp_path / "pet.mhd")] == ["pet.mhd", "voxels.raw"]
