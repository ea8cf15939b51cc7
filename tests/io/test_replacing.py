"""A result is replaced unasked only if no work is lost."""

import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from small_scans import FWHM_MM, GRID, LARGE, blurred

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.results.earlier import Rerun
from petjoint.io.results.folders import output_folder
from petjoint.io.results.listing import changed_files
from petjoint.workflow import run_file


@pytest.fixture
def run(command, tmp_path):
    def run(voxels, *options):
        petjoint.write(Image(voxels, GRID, "Bq/mL"), tmp_path / "pet.nii")
        return command("run", tmp_path / "pet.nii", "--fwhm", FWHM_MM, "-o", tmp_path / "out", *options)

    return run


def test_only_the_same_scan_replaces_a_result(run, tmp_path):
    assert run(blurred())[0] == 0
    assert (
        run(blurred(), "--weight-kg", 70, "--dose-mbq", 300, "--half-life-s", 6586, "--uptake-time-min", 60)[
            0
        ]
        == 0
    )
    stored = (tmp_path / "out/scan.nii.gz").read_bytes()
    for other in (blurred(seed=1), blurred()[1:]):
        status, _, message = run(other)
        assert status == 1 and "another scan" in message
    with pytest.raises(PetjointError, match="another scan"):
        petjoint.run(Image(blurred(seed=1), GRID), FWHM_MM).save(tmp_path / "out")
    assert (tmp_path / "out/scan.nii.gz").read_bytes() == stored
    assert run(blurred(seed=1), "--overwrite")[0] == 0


def test_other_frames_are_the_same_scan(tmp_path):
    frames = np.stack([blurred(seed=seed) for seed in range(4)], axis=-1)
    Rerun(Image(frames, GRID), has_edits=False).save(tmp_path)
    petjoint.write(Image(frames[..., 1:3].mean(axis=-1), GRID), tmp_path / "scan.nii.gz")
    for same in (3 * frames, frames[..., 1:3].mean(axis=-1)):
        Rerun(Image(same, GRID), has_edits=False).check(tmp_path)
    with pytest.raises(PetjointError, match="another scan"):
        Rerun(Image(frames[..., 2:], GRID), has_edits=False).check(tmp_path)


def add_a_column(folder):
    table = folder / "lesions.csv"
    table.write_bytes(table.read_bytes().replace(b"\r\n", b",mine\r\n"))
    return table


def drop_a_row(folder):
    table = folder / "lesions.csv"
    table.write_bytes(b"".join(table.read_bytes().splitlines(keepends=True)[:-1]))
    return table


def mend_the_mask(folder):
    mask = nibabel.load(folder / "lesions.nii.gz")
    voxels = np.roll(np.asarray(mask.dataobj), 1, axis=0)
    nibabel.save(nibabel.Nifti1Image(voxels, mask.affine, mask.header), folder / "lesions.nii.gz")
    return folder / "lesions.nii.gz"


@pytest.mark.parametrize("change", [drop_a_row, mend_the_mask])
def test_a_change_by_hand_is_replaced_only_on_request(run, tmp_path, change):
    run(blurred())
    mine = (path := change(tmp_path / "out")).read_bytes()
    within = "--within", tmp_path / "out/lesions.nii.gz"
    status, _, message = run(blurred(), *within)
    assert (status, path.name in message, path.read_bytes()) == (1, True, mine)
    assert run(blurred(), *within, "--overwrite")[0] == 0
    assert path.read_bytes() != mine


@pytest.fixture
def released(tmp_path):
    """A result as the first release wrote it, copied so that its files' times tell nothing."""
    stored = Path(__file__).parents[1] / "stored/format-1/result"
    folder = shutil.copytree(stored, tmp_path / "released", copy_function=shutil.copy)
    (folder / ".petjoint-files").write_text(json.dumps([path.name for path in folder.iterdir()]))
    return folder


@pytest.mark.parametrize("change", [add_a_column, drop_a_row, mend_the_mask])
def test_a_change_to_a_released_folder_is_noticed(released, change):
    assert changed_files(released) == []
    changed = change(released)
    assert changed_files(released) == [changed.name]


def test_a_released_folder_knows_its_scan_and_a_later_save(released):
    scan = petjoint.read(released / "scan.nii.gz")
    Rerun(Image(2 * scan.data, scan.affine), has_edits=True).check(released)
    with pytest.raises(PetjointError, match="another scan"):
        Rerun(Image(scan.data[::-1], scan.affine), has_edits=True).check(released)
    os.utime(released / "run.json", (0, (released / "run.json").stat().st_mtime + 60))
    assert changed_files(released) == ["run.json"]


def test_a_users_file_in_a_shared_folder_is_not_replaced(tmp_path):
    (tmp_path / "excluded.csv").write_text("mine")
    with (
        pytest.raises(PetjointError, match=r"excluded\.csv"),
        output_folder(tmp_path, shared=True) as staging,
    ):
        (staging / "excluded.csv").write_text("new")
    assert (tmp_path / "excluded.csv").read_text() == "mine"


def test_a_review_is_not_replaced_by_a_run_without_edits(run, tmp_path):
    (tmp_path / "edits.json").write_text('{"format_version": 1, "edits": []}')
    for _ in range(2):
        assert run(blurred(), "--edits", tmp_path / "edits.json")[0] == 0
    status, _, message = run(blurred())
    assert status == 1 and "--edits" in message
    assert run(blurred(), "--overwrite")[0] == 0


@pytest.mark.parametrize("kind", ["phantom", "simulation", "comparison"])
def test_commands_do_not_replace_each_other(run, tmp_path, kind):
    with output_folder(tmp_path / "out", kind) as staging:
        (staging / f"{kind}.json").write_text("{}")
    assert f"output of a {kind}" in run(blurred())[2]
    assert run(blurred(), "--overwrite")[0] == 0
    with pytest.raises(PetjointError, match="output of a run"), output_folder(tmp_path / "out", kind):
        pass


def test_of_two_scans_at_once_the_later_is_refused(run, tmp_path, monkeypatch):
    write_files = run_file.write_files

    def overtaken(*arguments, **options):
        petjoint.run(Image(blurred(seed=1), GRID), FWHM_MM).save(tmp_path / "out")
        return write_files(*arguments, **options)

    monkeypatch.setattr(run_file, "write_files", overtaken)
    assert "another scan" in run(blurred())[2]
    assert np.array_equal(petjoint.read(tmp_path / "out/scan.nii.gz").data, blurred(seed=1))


def test_no_empty_folder_is_left(tmp_path):
    with output_folder(tmp_path / "out") as staging:
        (staging / "dicom/denoised").mkdir(parents=True)
        (staging / "dicom/denoised/1.dcm").touch()
    with output_folder(tmp_path / "out"):
        pass
    assert not (tmp_path / "out/dicom").exists()


def test_a_mask_is_no_scan(run):
    status, _, message = run((LARGE > 0.5).astype(np.uint8))
    assert status == 1 and "only two values, 0 and 1, so it is a mask" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weight_kg": 7, "dose_mbq": 10.5}, ["71 kg. Check which", "389 MBq. If yours is in mCi"]),
        ({"weight_kg": 157}, ["pounds"]),
        ({"weight_kg": 80, "dose_mbq": 300}, []),
    ],
)
def test_a_value_far_from_the_headers_gets_a_note(tmp_path, options, words):
    facts = {"weight_kg": 71, "dose_mbq": 389, "decay_time_s": 0}
    petjoint.write(Image(blurred(), GRID, "Bq/mL", acquisition=facts), tmp_path / "pet.nii")
    notes = petjoint.read(tmp_path / "pet.nii", **options).notes
    assert all(word in note for word, note in zip(words, notes, strict=True))
