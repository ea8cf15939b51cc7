import gzip
import subprocess
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK
from dicom_series import IDENTIFIERS, assert_same, dynamic_slices, enhanced, save, slices
from hypothesis import given
from hypothesis.extra.numpy import arrays
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from skimage.measure import grid_points_in_poly
from small_scans import FWHM_MM, GRID, blurred

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.export.folder import NO_LESIONS, check_dicom_source, write_dicom
from petjoint.io.export.outlines import outlines
from petjoint.io.regions.files import read_regions

# Long decimal expansions everywhere.
OBLIQUE = from_matvec(Rotation.from_euler("xz", (12, 7), degrees=True).as_matrix(), [-1000 / 3] * 3) @ GRID
ACTIVITY = 3000 * blurred()
SOURCES = {
    "one classic file": lambda: slices(
        ACTIVITY[..., :1],
        OBLIQUE,
        NumberOfFrames=24,
        RescaleSlope=1,
        PixelData=np.rint(ACTIVITY.T).astype("<i2").tobytes(),
    ),
    "classic": lambda: slices(ACTIVITY, OBLIQUE, SpecificCharacterSet="ISO_IR 100", StudyDescription="Größe"),
    "enhanced": lambda: enhanced(slices(ACTIVITY, OBLIQUE)),
}


@pytest.fixture(scope="module", params=SOURCES)
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    result = petjoint.run(petjoint.read(save(SOURCES[request.param](), folder / "Rabbit^Peter")), FWHM_MM)
    first, second = result.table
    labels = np.where(result.lesions.data == 2, 5, result.lesions.data)
    labels[12:15, 15:17, 9:13] = 0  # a cold centre
    table = replace(first, name="Läsion\\links"), replace(second, label=5)
    result = replace(result, table=table, lesions=replace(result.lesions, data=labels))
    assert write_dicom(result, folder / "dicom") == ()
    return result, folder / "dicom"


def four_kinds(folder):
    return [folder / name for name in ("corrected/00012.dcm", "seg.dcm", "rtstruct.dcm", "sr.dcm")]


def validation_errors(program, path):
    printed = subprocess.run(
        [program("dciodvfy"), path], capture_output=True, text=True, errors="replace"
    ).stderr
    return {line for line in printed.splitlines() if line.startswith("Error")}


def test_validator_finds_no_error(exported, program):
    result, folder = exported
    assert validation_errors(program, result.scan.source.files[0]), "the source is incomplete on purpose"
    assert [validation_errors(program, path) for path in four_kinds(folder)] == [set()] * 4


def test_derived_series_read_back_to_the_same_suv(exported):
    result, folder = exported
    for name in ("denoised", "corrected"):
        back = petjoint.read(folder, series=name)
        assert_same(back, getattr(result, name).data, OBLIQUE, tolerance=2e-5)
        assert back.acquisition["suv_per_bqml"] == pytest.approx(result.scan.acquisition["suv_per_bqml"])


@pytest.mark.parametrize("name", ["seg.dcm", "rtstruct.dcm"])
def test_lesions_read_back_to_the_same_voxels_with_their_hole(exported, name):
    result, folder = exported
    regions, _ = read_regions(folder / name, result.scan)
    assert [region.name for region in regions] == ["Läsion/links", "Lesion 5"]
    whole = tuple(slice(0, side) for side in result.scan.data.shape)
    for region, label in zip(regions, (1, 5), strict=True):
        assert region.fractions.within(whole) == pytest.approx(1.0 * (result.lesions.data == label), abs=1e-3)


def test_objects_belong_to_the_study_and_keep_decimals_short(exported):
    for path in four_kinds(exported[1]):
        dataset = pydicom.dcmread(path)
        assert (dataset.PatientName, dataset.StudyInstanceUID) == ("Rabbit^Peter", "1.2.3.40.1")
        assert dataset.SeriesInstanceUID != "1.2.3.40.2"
        assert "derived, for research" in dataset.SeriesDescription
        assert dataset.Modality == "SR" or dataset.FrameOfReferenceUID == "1.2.3.40.3"
        decimals = [
            each.value if each.VM > 1 else [each.value] for each in dataset.iterall() if each.VR == "DS"
        ]
        assert max(len(str(value)) for values in decimals for value in values) <= 16


def test_report_holds_the_table_and_points_to_the_segments(exported):
    result, folder = exported
    segmentation = pydicom.dcmread(folder / "seg.dcm")
    groups = highdicom.sr.srread(folder / "sr.dcm").content.get_volumetric_roi_measurement_groups()
    for group, lesion, segment in zip(groups, result.table, segmentation.SegmentSequence, strict=True):
        assert group.tracking_uid == segment.TrackingUID
        assert group.referenced_segment.referenced_sop_instance_uid == segmentation.SOPInstanceUID
        segment_ml = (result.lesions.data == lesion.label).sum() * result.scan.voxel_ml
        measurements = group.get_measurements()
        # What dcmqi's reader shows of each.
        shown = {
            (each.name.meaning, each.derivation and each.derivation.meaning): each.value
            for each in measurements
        }
        corrected = ", corrected for partial volume"
        assert shown == pytest.approx(
            {
                ("Volume", None): segment_ml,
                ("SUVbw", "Mean"): lesion.mean,
                ("SUVbw", "Maximum"): lesion.max,
                ("SUVbw", "Peak Value Within ROI"): lesion.peak,
                ("Total Lesion Glycolysis", None): lesion.mean * segment_ml,
                (f"Volume{corrected}", None): lesion.volume_ml,
                (f"SUVbw{corrected}", "Mean"): lesion.mean_corrected,
                (f"Total Lesion Glycolysis{corrected}", None): lesion.total_corrected,
            },
            rel=1e-5,
        )
        assert measurements[1].unit.value == "g/ml{SUVbw}"


def test_simpleitk_accepts_the_saved_mask_beside_its_own_reading(exported, tmp_path):
    result, _ = exported
    if len(result.scan.source.files) == 1:
        pytest.skip("SimpleITK misreads the spacing of these multi-frame files")
    result.save(tmp_path)
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(result.scan.source.files[0].parent))
    masked = SimpleITK.Mask(SimpleITK.ReadImage(files), SimpleITK.ReadImage(tmp_path / "lesions.nrrd") > 0)
    assert np.array_equal(SimpleITK.GetArrayFromImage(masked).T > 0, result.lesions.data > 0)


def test_no_other_output_names_the_patient(exported, tmp_path):
    exported[0].save(tmp_path)
    for path in tmp_path.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not [text for text in IDENTIFIERS if text.encode() in content], path.name


@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ({}, {"units": "sul", "sex": "F"}),
        ({"PatientWeight": None}, {"units": "bqml", "weight_kg": 60, "injection_time": "9:40"}),
        ({"AcquisitionTime": "114000", "FrameReferenceTime": 2.4e6, "Manufacturer": "GE"}, {"units": "bqml"}),
        ({"DecayCorrection": "NONE", "CorrectedImage": "ATTN"}, {"units": "bqml"}),
        ({"DecayCorrection": "ADMIN"}, {"units": "bqml"}),
        (
            {"DecayCorrection": "ADMIN", "RadiopharmaceuticalStartTime": "110000"},
            {"units": "bqml", "uptake_time_min": 60},
        ),
    ],
)
def test_any_unit_and_decay_convention_reads_back_to_the_same_suv(
    flat, tmp_path, program, attributes, options
):
    source = save(slices(**attributes), tmp_path / "source")
    scan = petjoint.read(source, **options)
    assert write_dicom(replace(flat, scan=scan, denoised=scan, corrected=scan), tmp_path / "out") == (
        NO_LESIONS,
    )
    expected = petjoint.read(source, **options | {"units": "suv"})
    assert_same(petjoint.read(tmp_path / "out" / "corrected"), expected.data)
    assert not validation_errors(program, tmp_path / "out" / "corrected" / "00001.dcm")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["corrected", "denoised"]


@pytest.fixture(scope="module")
def flat():
    return petjoint.run(Image(blurred(large=1, small=1), GRID), FWHM_MM)


def test_dynamic_scan_exports_its_sum_or_its_frames(tmp_path, program):
    series = dynamic_slices(ACTIVITY[..., None] * [1, 2], GRID, minutes=(1, 2))
    scan = petjoint.read(save(series, tmp_path / "source"))
    frames = petjoint.run(scan, FWHM_MM, frames="2")
    result = frames.of_sum
    write_dicom(replace(result, corrected=frames.corrected), tmp_path / "out")
    summed, corrected = (petjoint.read(tmp_path / "out" / name) for name in ("denoised", "corrected"))
    assert_same(summed, result.denoised.data, GRID)
    assert (summed.acquisition["uptake_time_s"], summed.acquisition["duration_s"]) == (3660, 120)
    assert_same(corrected, frames.corrected.data, GRID)
    assert corrected.frames == scan.frames
    assert not any(validation_errors(program, path) for path in four_kinds(tmp_path / "out"))


def test_command_writes_dicom_only_when_asked(tmp_path, command):
    source = save(dynamic_slices(ACTIVITY[..., None] * [1, 2], GRID, minutes=(1, 2)), tmp_path / "source")
    arguments = "run", source, "--fwhm", FWHM_MM, "-o", tmp_path / "out"
    assert command(*arguments, "--dicom")[0] == 0
    assert all(path.is_file() for path in four_kinds(tmp_path / "out" / "dicom"))
    assert command(*arguments)[0] == 0
    assert not list((tmp_path / "out").rglob("*.dcm"))


def test_scan_from_another_format_is_refused():
    with pytest.raises(PetjointError, match="not read from DICOM"):
        check_dicom_source(Image(ACTIVITY, GRID))


@given(arrays(bool, (9, 8), fill=None) | arrays(np.uint8, (9, 8)).map(lambda values: values % 4 != 1))
def test_outlines_hold_exactly_the_voxels_once(mask):
    polygons = outlines(mask)
    assert np.array_equal(sum((grid_points_in_poly(mask.shape, each) for each in polygons), 0 * mask), mask)
    areas = [
        abs(np.sum(each[:, 0] * np.roll(each[:, 1], 1) - each[:, 1] * np.roll(each[:, 0], 1))) / 2
        for each in polygons
    ]
    assert sum(areas) == mask.sum()
