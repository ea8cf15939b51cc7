import json
import shutil
import subprocess

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from dicom_series import (
    ACTIVITY,
    AFFINE,
    IDENTIFIERS,
    SUV,
    assert_same,
    change,
    dynamic_slices,
    enhanced,
    save,
    slices,
)
from highdicom.legacy import LegacyConvertedEnhancedPETImage
from pydicom import uid
from scipy.spatial.transform import Rotation

import petjoint
from petjoint import PetjointError
from petjoint.io.dicom.search import find_pet
from petjoint.io.dicom.stack import stack_of
from petjoint.workflow.read import read_anatomy

CT = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "SeriesInstanceUID": "1.2.3.41"}
FRAMES = ACTIVITY[..., None] * [1, 3, 2]


def at_heights(heights_mm):
    return slices(ImagePositionPatient=lambda index: [-20, -30, heights_mm[index]])


@pytest.mark.parametrize("angles_deg", [(90, 0, 0), (0, 90, 0), (180, 0, 0), (0, 0, 180), (10, 20, 30)])
@pytest.mark.parametrize("direction", [1, -1])
def test_any_orientation_keeps_world_positions(tmp_path, angles_deg, direction):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix())
    affine = turn @ AFFINE @ np.diag([1, 1, direction, 1])
    assert_same(petjoint.read(save(slices(affine=affine), tmp_path)), affine=affine)


@pytest.mark.parametrize("angles_deg", [(0, 0, 0), (10, 20, 30)])
def test_simpleitk_accepts_a_saved_mask_beside_its_own_reading(tmp_path, angles_deg):
    turn = Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix()
    series = slices(affine=nibabel.affines.from_matvec(turn, [0.1, 297.6, -881.3]) @ AFFINE)
    for dataset in series:
        dataset.ImagePositionPatient = [f"{value:.3f}" for value in dataset.ImagePositionPatient]
    scan = petjoint.read(save(series, tmp_path / "pet"))
    petjoint.write(petjoint.Image(scan.data > 1, scan.affine), tmp_path / "mask.nrrd")
    theirs = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "pet")))
    masked = SimpleITK.Mask(theirs, SimpleITK.ReadImage(tmp_path / "mask.nrrd"))
    assert np.array_equal(SimpleITK.GetArrayFromImage(masked).T > 0, scan.data > 1)


def test_whole_number_slope_first_and_an_intercept(tmp_path):
    series = slices()
    change(series[0], RescaleSlope=1, PixelData=np.rint(ACTIVITY[..., 0].T - 100).astype("<i2").tobytes())
    change(series[0], RescaleIntercept=100)
    assert_same(petjoint.read(save(series, tmp_path)))


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_compressed_pixels(tmp_path, syntax):
    series = slices(np.tile(ACTIVITY, (5, 5, 1)))
    for dataset in series:
        dataset.compress(syntax)
    assert_same(petjoint.read(save(series, tmp_path)), np.tile(SUV, (5, 5, 1)))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEG2000Lossless"])
def test_pixels_compressed_by_another_library(tmp_path, syntax):
    import gdcm

    for path in save(slices(np.tile(ACTIVITY, (5, 6, 1))), tmp_path).iterdir():
        reader, packer, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        packer.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        packer.SetInput(reader.GetImage())
        assert packer.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(packer.GetOutput())
        assert writer.Write()
    assert_same(petjoint.read(tmp_path), np.tile(SUV, (5, 6, 1)))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, None])
def test_other_encodings_and_no_preamble(tmp_path, syntax):
    for index, dataset in enumerate(slices(np.tile(ACTIVITY, (5, 5, 1)))):
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
        else:
            del dataset.file_meta
        dataset.save_as(
            tmp_path / str(index), implicit_vr=None if syntax else True, enforce_file_format=bool(syntax)
        )
    assert_same(petjoint.read(tmp_path), np.tile(SUV, (5, 5, 1)))


def test_enhanced_file_with_shuffled_frames(tmp_path):
    assert_same(petjoint.read(save(enhanced(slices()), tmp_path) / "0.dcm"))


def test_volume_in_one_classic_file(tmp_path):
    first = slices(RescaleSlope=1)[0]
    change(first, NumberOfFrames=5, PixelData=np.rint(ACTIVITY.T).astype("<i2").tobytes())
    assert_same(petjoint.read(save([first], tmp_path)))


def test_archive_with_ct_strays_copies_and_no_endings(tmp_path):
    pet = save(slices(), tmp_path / "study" / "2" / "images", ending="")
    save(slices(ACTIVITY / 10, **CT), pet)
    shutil.copytree(pet, tmp_path / "copy")
    save(slices(SeriesInstanceUID="1.2.3.42", SeriesType=["STATIC", "REPROJECTION"]), tmp_path / "mip")
    (pet / "notes.txt").write_text("not an image")
    (pet / "empty").touch()
    (pet / "loop").symlink_to(tmp_path)
    assert_same(petjoint.read(tmp_path))
    assert_same(petjoint.read(pet / "3"))
    assert_same(read_anatomy(tmp_path), ACTIVITY / 10, unit="HU")
    with pytest.raises(PetjointError, match="modality CT"):
        petjoint.read(pet / "3.dcm")


def test_several_series_are_listed_and_never_merged(tmp_path, command):
    save(slices(), tmp_path / "in")
    other = {"SeriesInstanceUID": "1.2.3.43", "SeriesNumber": 7, "SeriesDescription": "PET with PSF"}
    save(slices(2 * ACTIVITY, **other), tmp_path / "in", ending=".ima")
    status, _, message = command("convert", tmp_path / "in", "-o", tmp_path / "out.nii")
    assert status == 1
    assert all(part in message for part in ("--series", '3 ("PET AC"', '7 ("PET with PSF"'))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    for choice in (7, "psf", "1.2.3.43"):
        assert_same(petjoint.read(tmp_path / "in", series=choice), 2 * SUV)
    assert_same(petjoint.read(tmp_path / "in" / "0.dcm"))
    with pytest.raises(PetjointError, match="no PET series that match '9'"):
        petjoint.read(tmp_path / "in", series="9")


def test_results_saved_beside_the_scan_are_passed_over(tmp_path):
    save(slices(), tmp_path)
    save(slices(2 * ACTIVITY, SeriesInstanceUID="1.2.3.43", Manufacturer="petjoint"), tmp_path / "result")
    assert_same(petjoint.read(tmp_path))
    assert_same(petjoint.read(tmp_path / "result"), 2 * SUV)


@pytest.mark.parametrize("keyword", ["PatientID", "FrameOfReferenceUID"])
def test_anatomy_must_be_the_scans_own(tmp_path, command, keyword):
    scan = petjoint.read(save(slices(), tmp_path / "pet"))
    save(slices(ACTIVITY / 10, **CT), tmp_path / "own")
    save(slices(**CT | {"SeriesInstanceUID": "1.2.3.44", keyword: "1.9"}), tmp_path / "other")
    assert_same(read_anatomy(tmp_path, scan), ACTIVITY / 10, unit="HU")
    for name, output in (("run", "result"), ("denoise", "denoised.nii")):
        status, _, message = command(
            name, tmp_path / "pet", "--anatomy", tmp_path / "other", "-o", tmp_path / output
        )
        assert (status, f"another {keyword}" in message) == (1, True)
    with pytest.raises(PetjointError, match=r"2 CT or MR series.*other.0\.dcm.*own.0\.dcm"):
        read_anatomy(tmp_path)


@pytest.mark.filterwarnings("ignore:.*person name")
def test_real_scan_reads_the_same_as_one_legacy_enhanced_file(shared_data, tmp_path):
    folder = shared_data / "sarcoma-wholebody" / "image"
    series = [pydicom.dcmread(path) for path in folder.iterdir()]
    file = LegacyConvertedEnhancedPETImage(series, uid.generate_uid(), 2, uid.generate_uid(), 1)
    file.save_as(tmp_path / "pet.dcm")
    expected = petjoint.read(folder)
    assert_same(petjoint.read(tmp_path), expected.data, expected.affine, tolerance=0)


def test_two_reconstructions_under_one_uid_are_refused(tmp_path):
    with pytest.raises(PetjointError, match="different slices at one place"):
        petjoint.read(save(slices() + slices(2 * ACTIVITY), tmp_path))


def test_slices_near_a_regular_grid_are_accepted(tmp_path):
    assert_same(petjoint.read(save(at_heights([-40, -35.45, -30, -24.55, -20]), tmp_path)))


@pytest.mark.parametrize(
    ("heights_mm", "message"),
    [
        ([-40, -35, -25, -20, -15], "gap of 10 mm between the slices at -35 and -25 mm"),
        ([-40, -35, -30, -23, -18], "gap of 7 mm between the slices at -30 and -23 mm"),
    ],
)
def test_missing_slice_or_uneven_spacing_is_refused(tmp_path, heights_mm, message):
    with pytest.raises(PetjointError, match=message):
        petjoint.read(save(at_heights(heights_mm), tmp_path))


def test_tilted_stack_is_refused(tmp_path):
    series = slices(ImagePositionPatient=lambda index: [-20, index, 5 * index])
    with pytest.raises(PetjointError, match="sheared"):
        petjoint.read(save(series, tmp_path))


@pytest.mark.parametrize("length", [140, 300, 700, -20])
def test_truncated_end_slice_is_never_dropped_silently(tmp_path, length):
    *whole, last = slices()
    path = save([last], save(whole, tmp_path), ending=".cut") / "0.cut"
    path.write_bytes(path.read_bytes()[:length])
    if length > 0:
        assert "could not be read" in petjoint.read(tmp_path).notes[0]
    else:
        with pytest.raises(PetjointError, match=r"0\.cut"):
            petjoint.read(tmp_path)


@pytest.mark.parametrize(
    "series",
    [
        dynamic_slices(FRAMES),
        enhanced(dynamic_slices(FRAMES)),
        dynamic_slices(FRAMES, AcquisitionTime="110000"),
    ],
    ids=["classic", "enhanced", "one acquisition time"],
)
def test_dynamic_series_is_4d_with_its_times(tmp_path, series):
    scan = petjoint.read(save(series, tmp_path))
    assert_same(scan, SUV[..., None] * [1, 3, 2])
    assert (scan.frames.start_s, scan.frames.duration_s) == ((3600, 3660, 3780), (60, 120, 300))


def test_incomplete_frame_is_refused(tmp_path):
    with pytest.raises(PetjointError, match="2 slices at -20 mm and 3"):
        petjoint.read(save(dynamic_slices(FRAMES)[:-1], tmp_path))


@pytest.mark.parametrize("units", ["suv", "sul", "bqml"])
def test_converted_file_reads_as_its_dicom_and_names_no_one(tmp_path, command, units):
    folder = save(dynamic_slices(FRAMES), tmp_path / "Rabbit^Peter")
    status, shown, _ = command("convert", folder, "-o", tmp_path / "pet.nii", "--units", units)
    assert status == 0
    assert "70 kg" in shown and "370 MBq" in shown
    for wanted in (units, "suv", "sul", "bqml"):
        converted, original = (petjoint.read(path, units=wanted) for path in (tmp_path / "pet.nii", folder))
        assert_same(converted, original.data, unit=original.unit, tolerance=1e-6)
        assert (converted.frames, converted.acquisition) == (original.frames, original.acquisition)
    assert json.loads((tmp_path / "pet.json").read_text())["FrameDuration"] == [60, 120, 300]
    written = (
        (tmp_path / "pet.nii").read_bytes() + (tmp_path / "pet.json").read_bytes() + repr(original).encode()
    )
    assert not [text for text in IDENTIFIERS if text.encode() in written]


def test_geometry_and_values_agree_with_dcm2niix(shared_data, program, tmp_path):
    folders = [*shared_data.glob("suv-reference/*/PT"), *shared_data.glob("nema-iq/pet_*")]
    folders.append(shared_data / "sarcoma-wholebody" / "image")
    assert len(folders) == 20
    for index, folder in enumerate(folders):
        arguments = "-b", "n", "-z", "n", "-p", "n", "-f", str(index), "-o", tmp_path, folder
        subprocess.run([program("dcm2niix"), *arguments], check=True, capture_output=True)
        (path,) = tmp_path.glob("*.nii")
        theirs = nibabel.load(path)
        stack = stack_of(find_pet(folder, None)[0].files)
        ours = petjoint.Image(stack.load()[..., 0], stack.affine)
        assert_same(ours, theirs.get_fdata(dtype=np.float32), theirs.affine, "unknown", tolerance=1e-6)
        path.unlink()
