"""What a command leaves unimported, which is most of its start-up time."""

import subprocess
import sys

import dicom_series
import numpy as np
import pytest

import petjoint

PROGRAM = "import sys; from petjoint.cli import main; main(sys.argv[1:]); print(*sys.modules)"


@pytest.mark.parametrize(
    ("arguments", "used", "unused"),
    [
        ("run --help", "cyclopts", {"numpy"}),
        ("convert pet.nii -o out.nii", "nibabel", {"pydicom", "numba", "scipy.ndimage"}),
        ("convert pet -o out.nii", "pydicom", {"numba", "scipy.ndimage"}),
        ("measure pet.nii --regions mask.nii -o out.csv", "numba", {"pydicom", "petjoint.lesions", "jinja2"}),
        (
            "pvc pet.nii --method vc --fwhm 9 -o out.nii",
            "numba",
            {"pydicom", "petjoint.measures", "scipy.ndimage"},
        ),
    ],
)
def test_a_command_imports_only_what_it_uses(tmp_path, arguments, used, unused):
    dicom_series.save(dicom_series.slices(), tmp_path / "pet")
    for name, data in {"pet": dicom_series.SUV, "mask": np.uint8(dicom_series.ACTIVITY > 5000)}.items():
        petjoint.write(petjoint.Image(data, dicom_series.AFFINE), tmp_path / f"{name}.nii")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments.split()], cwd=tmp_path, capture_output=True, check=True
    )
    modules = set(done.stdout.decode(errors="replace").split())
    assert used in modules
    assert not unused & modules
