import json

import pytest

from petjoint import PetjointError
from petjoint.io.fwhm import read_fwhm


@pytest.mark.parametrize("text", ["6", "6 mm", "6MM", " 6.0 ", "6,6,6"])
def test_one_width_as_typed(text):
    assert read_fwhm(text).fwhm_mm == (6, 6, 6)
    assert read_fwhm(text).origin == "given"


@pytest.mark.parametrize(
    "text",
    [
        "6,6,5.5",
        "6x6x5.5",
        "6 × 6 × 5.5 mm",
        "6, 6,5.5",
        "[6, 6, 5.5]",
        "6;6;5,5",
        "6 6 5,5",
        "6mm,6mm,5.5mm",
    ],
)
def test_three_widths_as_typed(text):
    assert read_fwhm(text).fwhm_mm == (6, 6, 5.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("6,5", "decimal comma"),
        ("6,5 mm", "Write 6.5"),
        ("6x5", "2 numbers"),
        ("6,5,6,5,5,5", "decimal points"),
        ("6,5;6", "Cannot read"),
        ("", "Cannot read"),
        ("0.6 cm", "in mm"),
        ("-6", "makes no sense"),
        ("missing.json", "that exists"),
    ],
)
def test_unclear_widths_are_refused_with_the_cause(text, cause):
    with pytest.raises(PetjointError, match=cause):
        read_fwhm(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_phantom_file_or_its_folder(tmp_path, encoding):
    record = {"format_version": 1, "fwhm_mm": [6, 6, 5], "fwhm_relative_sd": 0.045}
    (tmp_path / "phantom.json").write_text(json.dumps(record), encoding=encoding)
    psf = read_fwhm(str(tmp_path / "phantom.json"))
    assert (psf.fwhm_mm, psf.relative_sd, psf.origin) == ((6, 6, 5), 0.045, "phantom")
    assert read_fwhm(str(tmp_path)) == psf


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[6, 6", "not a JSON file"),
        ("{}", "not a JSON file"),
        ('{"format_version": 3}', "newer"),
        ('{"fwhm_mm": [6, 6]}', "makes no sense"),
        ('{"fwhm_mm": [6, 6, 6], "fwhm_relative_sd": NaN}', "from 0 to 1"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "phantom.json").write_text(content)
    with pytest.raises(PetjointError, match=cause):
        read_fwhm(tmp_path)
