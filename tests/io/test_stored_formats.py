"""What users stored with each release still opens. The files were made from a simulated phantom."""

from pathlib import Path

import pytest

import petjoint
from petjoint.io.fwhm import read_fwhm
from petjoint.io.results.stored import read_run

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parents[1] / "stored").iterdir()), ids=lambda path: path.name
)


def test_result_folder(stored):
    run = read_run(stored / "result")
    assert [lesion.name for lesion in run.lesions] == ["Large sphere"]
    assert run.reviewed


def test_edits(stored):
    result = petjoint.run(petjoint.read(stored / "result" / "scan.nii.gz"), 7, edits=stored / "edits.json")
    assert ([row.name for row in result.table], len(result.excluded), result.reviewed) == (
        ["Large sphere"],
        1,
        True,
    )


def test_phantom(stored):
    psf = read_fwhm(str(stored / "phantom.json"))
    assert psf.origin == "phantom"
    assert psf.fwhm_mm == pytest.approx([7] * 3, rel=0.06)
