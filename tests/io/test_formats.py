import gzip
import json
import tracemalloc
import zlib
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from dicom_series import ACTIVITY, AFFINE, SUV, assert_same
from scipy.spatial.transform import Rotation

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.images.formats import read_image_file
from petjoint.model.image import FrameTimes

VALUES = ACTIVITY.astype(np.float32)
OBLIQUE = nibabel.affines.from_matvec(Rotation.from_euler("xz", (20, 35), degrees=True).as_matrix()) @ AFFINE
BIDS = {
    "Units": "kBq/mL",
    "TracerRadionuclide": "F18",
    "InjectedRadioactivity": 10,
    "InjectedRadioactivityUnits": "mCi",
    "InjectionStart": -3600,
    "ScanStart": 0,
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
}
INTERFILE = """!INTERFILE :=
name of data file := C:\\scans\\scan.i33
imagedata byte order := BIGENDIAN
!number format := short float
!number of bytes per pixel := 4
!Matrix Size [1] := 7 ; columns
!matrix size [2] := 6
!total number of images := 5
scaling factor (mm/pixel) [1] := 3
scaling factor (mm/pixel) [2] := 4
slice thickness (pixels) := 2
quantification units := Bq/cc
!END OF INTERFILE :=
"""


def nifti(path, values=VALUES, affine=AFFINE, sidecar=None):
    nibabel.Nifti1Image(values, affine).to_filename(path)
    if sidecar:
        path.with_suffix(".json").write_text(json.dumps(sidecar))
    return path


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_written_file_alone_brings_everything_back(tmp_path, ending, is_dynamic):
    values = VALUES[..., None] * np.float32([1, 2]) if is_dynamic else VALUES
    frames = FrameTimes((0, 60), (60, 90)) if is_dynamic else None
    image = Image(values, OBLIQUE, "SUVbw", frames, {"weight_kg": 70.0, "scanner": "Ähnlich"})
    petjoint.write(image, tmp_path / f"scan{ending}")
    (path,) = tmp_path.iterdir()
    back = petjoint.read(path)
    assert_same(back, values, OBLIQUE, tolerance=0)
    assert (back.frames, back.acquisition, back.notes) == (frames, image.acquisition, ())


@pytest.mark.parametrize("affine", [OBLIQUE, OBLIQUE @ np.diag([1, -1, 1, 1])])
def test_other_programs_see_the_same_positions(tmp_path, affine):
    petjoint.write(Image(VALUES, affine), tmp_path / "scan.nii.gz")
    header = nibabel.load(tmp_path / "scan.nii.gz").header
    for stated, code in (header.get_qform(coded=True), header.get_sform(coded=True)):
        assert code == 1
        assert stated == pytest.approx(affine, abs=1e-4)
    itk = SimpleITK.ReadImage(tmp_path / "scan.nii.gz")
    lps_mm = itk.TransformIndexToPhysicalPoint((1, 2, 3))
    assert np.multiply(lps_mm, (-1, -1, 1)) == pytest.approx((affine @ [1, 2, 3, 1])[:3], abs=1e-3)
    assert itk[1, 2, 3] == VALUES[1, 2, 3]


def test_large_file_is_one_gzip_member(tmp_path):
    values = np.random.default_rng(0).random((150, 150, 120), np.float32)
    petjoint.write(Image(values, AFFINE), tmp_path / "scan.nii.gz")
    # zlib checks the member's CRC and length.
    first_member = zlib.decompressobj(31).decompress((tmp_path / "scan.nii.gz").read_bytes())
    assert np.array_equal(nibabel.Nifti1Image.from_bytes(first_member).dataobj, values)


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.int64])
def test_labels_stay_whole_numbers(tmp_path, dtype):
    labels = (VALUES // 3000).astype(dtype)
    petjoint.write(Image(labels, AFFINE), tmp_path / "labels.nii.gz")
    back = read_image_file(tmp_path / "labels.nii.gz").data
    assert back.dtype.kind in "iu"
    assert np.array_equal(back, labels)


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nibabel.Nifti2Image, "a.nii"), (nibabel.Nifti1Pair, "a.img"), (nibabel.Nifti1Image, "A.NII.GZ")],
)
def test_scaled_big_endian_integers(tmp_path, kind, name):
    file = kind(VALUES, AFFINE, kind.header_class(endianness=">"), dtype=np.int16)
    file.to_filename(tmp_path / name)
    assert_same(petjoint.read(tmp_path / name), VALUES, unit="unknown")


def test_analyze_is_read_with_a_word_on_its_orientation(tmp_path):
    nibabel.AnalyzeImage(VALUES, AFFINE).to_filename(tmp_path / "a.hdr")
    scan = petjoint.read(tmp_path / "a.hdr")
    assert_same(scan, VALUES, nibabel.load(tmp_path / "a.hdr").affine, "unknown")
    assert "left and right" in scan.notes[0]


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3)])
def test_nifti_length_unit_is_honoured(tmp_path, unit, per_mm):
    file = nibabel.Nifti1Image(VALUES, np.diag([per_mm] * 3 + [1]) @ AFFINE)
    file.header.set_xyzt_units(unit)
    file.to_filename(tmp_path / "a.nii")
    assert_same(petjoint.read(tmp_path / "a.nii"), VALUES, unit="unknown")


def test_nrrd_space_and_length_unit_are_honoured(tmp_path):
    header = (
        "NRRD0004\ntype: float\ndimension: 3\nspace: right-anterior-superior\nsizes: 7 6 5\nendian: little\n"
        'space directions: (-0.3,0,0) (0,-0.4,0) (0,0,0.5)\nspace units: "cm" "cm" "cm"\nencoding: raw\n'
        "space origin: (2,3,-4)\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + VALUES.tobytes("F"))
    assert_same(petjoint.read(tmp_path / "a.nrrd"), VALUES, unit="unknown")


@pytest.mark.parametrize("name", ["scan.h33", "scan.i33"])
def test_interfile_by_either_of_its_files(tmp_path, name):
    (tmp_path / "scan.h33").write_text(INTERFILE, newline="\r\n")
    (tmp_path / "scan.i33").write_bytes(VALUES.astype(">f4").tobytes("F"))
    scan = petjoint.read(tmp_path / name)
    assert np.array_equal(scan.data, VALUES)
    assert (scan.unit, scan.spacing_mm.tolist()) == ("Bq/mL", [3, 4, 6])


def interfile(folder, lines, values=VALUES):
    (folder / "scan.h33").write_text(INTERFILE.replace("!END", f"{lines}\n!END"))
    (folder / "scan.i33").write_bytes(values.astype(">f4").tobytes("F"))
    return petjoint.read(folder / "scan.h33")


@pytest.mark.parametrize("also", ["", "image scaling factor[1] := 2.5"])
def test_interfile_scale_in_place_of_a_unit_is_applied_once(tmp_path, also):
    scan = interfile(tmp_path, f"quantification units := +2.500000e+00\n{also}")
    assert scan.data == pytest.approx(2.5 * VALUES)


def test_interfile_keeps_volumes_that_show_only_in_the_total(tmp_path):
    values = VALUES[..., None] * np.float32([1, 2])
    lines = "number of slices := 5\ntotal number of images := 10\n"
    scan = interfile(tmp_path, f"{lines}image duration (sec)[1] := 30\nimage duration (sec)[2] := 60", values)
    assert np.array_equal(scan.data, values)
    assert scan.frames == FrameTimes((0, 30), (30, 60))


@pytest.mark.parametrize(
    ("orientation", "rotation", "axes"),
    [
        ("head_in", "supine", "LPI"),
        ("feet_in", "Prone", "LAS"),
        ("HFP", "", "RAI"),
        ("unknown", "", None),
        ("head_in", "left", None),
    ],
)
def test_interfile_position_is_followed_or_said_to_be_unknown(tmp_path, orientation, rotation, axes):
    scan = interfile(tmp_path, f"patient orientation := {orientation}\npatient rotation := {rotation}")
    assert "".join(nibabel.aff2axcodes(scan.affine)) == (axes or "LPI")
    assert bool(scan.notes) == (axes is None)


@pytest.mark.parametrize("name", ["mouse.pet.img", "mouse.pet.img.hdr"])
def test_inveon_files_are_named_as_such(tmp_path, name):
    (tmp_path / "mouse.pet.img").write_bytes(VALUES.tobytes())
    (tmp_path / "mouse.pet.img.hdr").write_text("version 001.910\nx_dimension 7\n")
    with pytest.raises(PetjointError, match="Inveon"):
        petjoint.read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "shape", "spacing_mm", "maximum", "mean"),
    [
        ("tinypet.v", (10, 10, 3), (2.2024, 2.2024, 3.125), 2.487507e11, 1.179076e11),
        ("test_image_PM_QP_6.hv", (60, 60, 31), (4.44114, 4.44114, 3.375), 0.223206, 0.022405),
        ("CN_PET_TEMPLATE.nii.gz", (91, 109, 91), (2, 2, 2), 1.690313, 0.203024),
    ],
)
def test_public_samples(shared_data, name, shape, spacing_mm, maximum, mean):
    scan = petjoint.read(shared_data / "formats" / name)
    assert scan.data.shape == shape
    assert [*scan.spacing_mm, scan.data.max(), scan.data.mean()] == pytest.approx(
        [*spacing_mm, maximum, mean], rel=1e-4
    )


def test_single_volume_in_four_dimensions_is_3d(tmp_path):
    assert_same(petjoint.read(nifti(tmp_path / "a.nii", VALUES[..., None])), VALUES, unit="unknown")


def test_rounded_axes_pass_and_real_shear_is_refused(tmp_path):
    rounded = OBLIQUE.round(2)
    assert_same(petjoint.read(nifti(tmp_path / "a.nii", affine=rounded)), VALUES, rounded, "unknown")
    sheared = AFFINE.copy()
    sheared[0, 2] = 0.5
    with pytest.raises(PetjointError, match=r"sheared.* 5\.7°"):
        petjoint.read(nifti(tmp_path / "a.nii", affine=sheared))


def test_bids_scan_keeps_its_values_and_becomes_suv_with_a_weight(tmp_path):
    path = nifti(tmp_path / "sub-1_pet.nii", VALUES / 1000, sidecar=BIDS)
    assert_same(petjoint.read(path), VALUES / 1000, unit="kBq/mL")
    assert_same(petjoint.read(path, units="bqml"), VALUES, unit="Bq/mL")
    assert_same(petjoint.read(path, weight_kg=70), SUV)
    with pytest.raises(PetjointError, match="--weight-kg"):
        petjoint.read(path, units="suv")


CONVERTED = {
    "Units": "BQML",
    "RadionuclideTotalDose": 370e6,
    "TracerRadionuclide": "18Fluorine",
    "DecayCorrection": "START",
}
UNTIMED = {"InjectionStart": 0, "ScanStart": 0, "ImageDecayCorrectionTime": 0}


@pytest.mark.parametrize(
    ("fields", "uptake_min", "decay_min"),
    [
        ({}, 60, 60),
        ({"DecayCorrection": "ADMIN"}, 60, 0),
        ({"ScanStart": 0, "ImageDecayCorrectionTime": 0, "FrameTimesStart": [3000]}, 55, 5),
        (UNTIMED, 60, 60),
        (UNTIMED | {"DecayCorrection": None}, 60, 60),
        (UNTIMED | {"DecayCorrection": None, "ScanStart": 3000}, 60, 0),
    ],
)
def test_given_uptake_time_keeps_the_sidecars_decay_correction(tmp_path, fields, uptake_min, decay_min):
    path = nifti(tmp_path / "a.nii", sidecar=CONVERTED | fields)
    scan = petjoint.read(path, weight_kg=70, uptake_time_min=uptake_min)
    assert_same(scan, VALUES * 70e3 / 370e6 * 2 ** (60 * decay_min / 6586.2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (UNTIMED, "--weight-kg and --uptake-time-min"),
        ({"DecayCorrection": "NONE"}, "not corrected for decay"),
    ],
)
def test_converters_sidecar_that_gives_no_suv(tmp_path, fields, message):
    with pytest.raises(PetjointError, match=message):
        petjoint.read(nifti(tmp_path / "a.nii", sidecar=CONVERTED | fields), units="suv")


def test_converted_gml_is_not_taken_for_suv_by_weight(tmp_path):
    path = nifti(tmp_path / "a.nii", sidecar={"Units": "GML"})
    scan = petjoint.read(path)
    assert scan.unit == "unknown"
    assert "lean mass" in scan.notes[0]
    settled = petjoint.read(path, stored_units="sul")
    assert (settled.unit, settled.notes) == ("SUL", ())


def test_given_uptake_time_moves_the_frames(tmp_path):
    sidecar = CONVERTED | {"FrameTimesStart": [0, 60], "FrameDuration": [60, 120]}
    path = nifti(tmp_path / "a.nii", VALUES[..., None].repeat(2, 3), sidecar=sidecar)
    assert petjoint.read(path, uptake_time_min=50).frames.start_s == (3000, 3060)


def test_dose_with_no_unit_is_not_guessed(tmp_path):
    path = nifti(tmp_path / "a.nii", sidecar=BIDS | {"InjectedRadioactivityUnits": None})
    with pytest.raises(PetjointError, match="--dose-mbq"):
        petjoint.read(path, units="suv", weight_kg=70)


def test_gzipped_zeros_are_refused_without_a_copy(tmp_path, command):
    petjoint.write(Image(np.zeros((300, 300, 300), np.int16), AFFINE), tmp_path / "a.nii.gz")
    command("run", tmp_path / "a.nii.gz", "--fwhm", 6, "-o", tmp_path / "out")  # for its imports
    tracemalloc.start()
    _, _, message = command("run", tmp_path / "a.nii.gz", "--fwhm", 6, "-o", tmp_path / "out")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Every voxel of the image is 0" in message
    assert peak_bytes < 1.2 * 4 * 300**3


def test_damaged_metaimage_gives_one_message(tmp_path, capfd):
    petjoint.write(Image(VALUES, AFFINE), tmp_path / "a.mha")
    (tmp_path / "a.mha").write_bytes((tmp_path / "a.mha").read_bytes()[:-200])
    with pytest.raises(PetjointError, match="cut short"):
        petjoint.read(tmp_path / "a.mha")
    assert capfd.readouterr().err == ""


def test_bare_file_becomes_suv_from_options_alone(tmp_path):
    path = nifti(tmp_path / "a.nii")
    inputs = {"weight_kg": 70, "dose_mbq": 370, "half_life_s": 6586.2, "uptake_time_min": 60}
    assert_same(petjoint.read(path, stored_units="bqml", **inputs))
    with pytest.raises(PetjointError, match="--stored-units"):
        petjoint.read(path, units="suv", **inputs)


def test_sidecar_with_clashing_counts_is_refused(tmp_path):
    sidecar = {"FrameTimesStart": [0, 1, 2, 3], "FrameDuration": [1, 1]}
    with pytest.raises(PetjointError, match=r"4 frame starts and 2 frame durations.* 3 volumes"):
        petjoint.read(nifti(tmp_path / "a.nii", VALUES[..., None].repeat(3, 3), sidecar=sidecar))


def test_records_of_other_values_are_not_believed(tmp_path):
    petjoint.write(Image(VALUES, AFFINE, "SUVbw"), tmp_path / "a.nii.gz", sidecar=True)
    file = nibabel.load(tmp_path / "a.nii.gz")
    nibabel.Nifti1Image(file.get_fdata() * 5, file.affine, file.header).to_filename(tmp_path / "a.nii.gz")
    scan = petjoint.read(tmp_path / "a.nii.gz")
    assert scan.unit == "unknown"
    assert "sidecar" in scan.notes[0]


def test_writing_again_renews_the_sidecar(tmp_path):
    image = Image(VALUES, AFFINE, "SUVbw")
    petjoint.write(image, tmp_path / "a.nii", sidecar=True)
    petjoint.write(replace(image, unit="Bq/mL"), tmp_path / "a.nii")
    assert json.loads((tmp_path / "a.json").read_text())["Units"] == "Bq/mL"


def test_foreign_sidecar_is_neither_replaced_nor_believed_over_the_header(tmp_path):
    path = nifti(tmp_path / "a.nii", sidecar=BIDS)
    with pytest.raises(PetjointError, match=r"a\.json"):
        petjoint.convert(path, tmp_path / "a.nii.gz")
    petjoint.write(Image(VALUES, AFFINE, "SUVbw"), path)
    assert json.loads((tmp_path / "a.json").read_text()) == BIDS
    scan = petjoint.read(path)
    assert (scan.unit, len(scan.notes)) == ("SUVbw", 1)


def test_editing_the_weight_behind_an_suv_is_refused(tmp_path):
    petjoint.write(
        Image(VALUES, AFFINE, "SUVbw", acquisition={"weight_kg": 70.0}), tmp_path / "a.nii", sidecar=True
    )
    sidecar = tmp_path / "a.json"
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | {"BodyWeight": 80}))
    with pytest.raises(PetjointError, match="--weight-kg"):
        petjoint.read(tmp_path / "a.nii")


@pytest.mark.parametrize(("output", "message"), [("a.nii", "is an input"), ("a.png", "End the name")])
def test_convert_refuses_a_bad_output_name(tmp_path, output, message):
    with pytest.raises(PetjointError, match=message):
        petjoint.convert(nifti(tmp_path / "a.nii"), tmp_path / output)


@pytest.mark.parametrize(("shape", "message"), [((30000,) * 3, "the limit is"), ((500,) * 3, "shorter than")])
def test_header_that_claims_too_much_is_refused(tmp_path, shape, message):
    header = nibabel.Nifti1Image(VALUES, AFFINE).header
    header.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    with pytest.raises(PetjointError, match=message):
        petjoint.read(tmp_path / "a.nii.gz")
