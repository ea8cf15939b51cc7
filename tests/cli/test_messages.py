"""Messages lead a new user to the next step."""

from pathlib import Path

import numba
import pytest
from small_scans import FWHM_MM, GRID, blurred

import petjoint
import petjoint.kernels.compiling
from petjoint import Image, PetjointError
from petjoint.cli.terminal import progress
from petjoint.io.guards import parsing


@pytest.fixture
def study(tmp_path):
    for patient in ("a", "b"):
        for name in ("CT_image", "PET_image", "PET_mask"):
            petjoint.write(Image(blurred(), GRID), tmp_path / "study" / patient / f"{name}.nii.gz")
    return tmp_path / "study"


def test_a_folder_of_image_files_has_them_listed(study, command, tmp_path):
    assert "CT_image.nii.gz, PET_image.nii.gz" in command("run", study / "a", "-o", tmp_path / "out")[2]


def test_batch_shows_a_pattern_for_image_files(study, command, tmp_path):
    status, _, message = command("batch", study, "-o", tmp_path / "out")
    assert status == 1 and str(study / "*" / "PET_image.nii.gz") in message and "manifest" in message


def test_a_log_is_told_once_of_compiling(capsys):
    def unseen(value):
        return value

    unseen.__module__ = "petjoint.kernels.compiling"
    with progress():
        for value in (1, 1.0):
            numba.njit(unseen)(value)
    assert capsys.readouterr().err.count("Note: Compiling") == 1


def test_a_long_reason_is_not_cut_within_a_word():
    with pytest.raises(PetjointError, match="truncated …"), parsing(Path("slice.dcm")):
        raise ValueError("a " + "truncated " * 30)


def test_scans_with_no_unit_and_no_lesion(command, tmp_path):
    petjoint.write(Image(blurred(large=1, small=1), GRID), tmp_path / "pet.nii")
    printed = command("run", tmp_path / "pet.nii", "--fwhm", FWHM_MM, "-o", tmp_path / "run")[1]
    assert "--stored-units" in printed and "Found 0 lesions. See" in printed
    assert (
        "state no unit" in command("compare", tmp_path / "run", tmp_path / "run", "-o", tmp_path / "out")[2]
    )
