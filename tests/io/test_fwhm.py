import json
from dataclasses import replace

import numpy as np
import pytest
from small_scans import blurred

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.fwhm import read_fwhm
from petjoint.model.psf import Psf, Response, Setup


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


SIEMENS = Setup("SIEMENS Biograph64_mCT", "PSF+TOF 2i21s XYZ Gauss2.00", (4.07, 4.07, 3.0))
CALIBRATED = Psf(
    (5.0, 5.0, 4.0), 0.04, "phantom", response=Response(0.9, (0.85, 0.9), 57.2, 9.7), setup=SIEMENS
)


def scan_of(setup):
    facts = {"scanner": setup.scanner, "reconstruction": setup.reconstruction}
    return Image(blurred(), np.diag([*setup.voxel_mm, 1]), acquisition=facts)


def test_a_calibration_is_read_as_it_was_written(tmp_path):
    (tmp_path / "phantom.json").write_text(json.dumps({"format_version": 2, **CALIBRATED.as_record()}))
    assert read_fwhm(tmp_path) == CALIBRATED


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scanner": "GE MEDICAL SYSTEMS Discovery MI"}, "scanner 'SIEMENS Biograph64_mCT'"),
        ({"reconstruction": "PSF 2i21s XYZ Gauss2.00"}, "reconstruction"),
        ({"reconstruction": "PSF+TOF 2i21s XYZ Gauss5.00"}, "reconstruction"),
        ({"voxel_mm": (2.04, 2.04, 3.0)}, "voxels of 4.07 × 4.07 × 3 mm"),
    ],
)
def test_the_calibration_of_another_setup_is_refused(change, cause):
    with pytest.raises(PetjointError, match=f"{cause}.*--force-calibration"):
        petjoint.run(scan_of(replace(SIEMENS, **change)), CALIBRATED)


def test_the_user_may_insist():
    result = petjoint.run(scan_of(replace(SIEMENS, scanner="Philips")), CALIBRATED, force_calibration=True)
    assert result.psf.response == CALIBRATED.response
    assert any("used all the same" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "change",
    [
        {"scanner": "", "reconstruction": ""},
        {"scanner": "Siemens Biograph64 mCT"},
        {"reconstruction": "PSF+TOF 2i21s"},
    ],
)
def test_what_a_converter_drops_or_respells_is_no_difference(change):
    assert CALIBRATED.for_scan(scan_of(replace(SIEMENS, **change))) == (CALIBRATED, ())


def test_a_respelt_origin_does_not_switch_the_check_off(tmp_path):
    path = tmp_path / "phantom.json"
    path.write_text(json.dumps(CALIBRATED.as_record() | {"fwhm_origin": " Phantom"}))
    assert read_fwhm(path) == CALIBRATED
    path.write_text(json.dumps(CALIBRATED.as_record() | {"fwhm_origin": "fantom"}))
    with pytest.raises(PetjointError, match="fwhm_origin 'fantom'"):
        read_fwhm(path)


def test_version_1_has_no_response_and_still_names_its_scanner(tmp_path):
    record = {"format_version": 1, "fwhm_mm": [6, 6, 5], "acquisition": {"scanner": "GE Discovery"}}
    (tmp_path / "phantom.json").write_text(json.dumps(record))
    psf = read_fwhm(tmp_path)
    assert psf.response is None
    with pytest.raises(PetjointError, match="GE Discovery"):
        psf.for_scan(scan_of(SIEMENS))


@pytest.mark.parametrize(
    ("name", "models_psf"), [("QCFX", True), ("VPFXS", True), ("VPFX", False), ("OSEM3D 4i8s", False)]
)
def test_the_header_tells_of_psf_modelling(name, models_psf):
    psf, _ = Psf.of(5).for_scan(scan_of(replace(SIEMENS, reconstruction=name)))
    assert psf.setup.models_psf == models_psf
