import csv
from contextlib import suppress

import dicom_series
import highdicom
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from pydicom import Dataset

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.regions.files import read_regions

# In LPS, voxel (i, j, k) is at (2i, 2j, 3k).
SCAN = Image(np.ones((40, 40, 24), np.float32), np.diag([-2.0, -2.0, 3.0, 1]))
WHOLE = tuple(slice(0, side) for side in SCAN.data.shape)


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def save(path, dataset):
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.481.3", "1.2.3"
    dataset.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return path


def structure_set(contours):
    sequence = [
        item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.round(points, 3).ravel().tolist())
        for points in contours
    ]
    marker = [item(ContourGeometricType="POINT", ContourData=[1, 2, 3])]
    return item(
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=7, ROIName="ring"), item(ROINumber=8, ROIName="marker")],
        ROIContourSequence=[
            item(ReferencedROINumber=8, ContourSequence=marker),
            item(ReferencedROINumber=7, ContourSequence=sequence),
        ],
    )


def square(low, high, z):
    return np.array([[low, low, z], [high, low, z], [high, high, z], [low, high, z]], float)


@pytest.mark.parametrize("style", ["nested", "keyhole", "repeated"])
def test_a_hole_survives(tmp_path, style):
    contours = []
    for z in (9, 12, 15, 30):
        outer, inner = square(9, 41, z), square(19, 31, z)
        keyhole = np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])
        contours += {"nested": [outer, inner], "keyhole": [keyhole], "repeated": [outer, inner, outer]}[style]
    (ring, marker), notes = read_regions(save(tmp_path / "RS", structure_set(contours)), SCAN)
    expected = np.zeros(SCAN.data.shape)
    expected[5:21, 5:21, [3, 4, 5, 10]] = 1
    expected[10:16, 10:16] = 0
    np.testing.assert_array_equal(ring.fractions.within(WHOLE), expected)
    assert (ring.label, ring.name, marker.is_empty) == (7, "ring", True)
    assert notes == ("Empty in the region file: label 8.",)


@pytest.mark.parametrize(("gap_mm", "tilt"), [(1.25, 0), (5, 0), (6, 0), (2, 0.4), (2, np.pi / 2)])
def test_contours_drawn_on_another_image_keep_their_volume(tmp_path, gap_mm, tilt):
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    circles = [
        np.column_stack([12 * np.cos(angles), 12 * np.sin(angles), np.full(90, plane * gap_mm)])
        for plane in range(-2, 3)
    ]
    contours = [circle @ euler2mat(0, tilt, 0) + [40.7, 41, 36] for circle in circles]
    row = petjoint.measure(SCAN, save(tmp_path / "rs.dcm", structure_set(contours))).table[0]
    assert row.volume_ml == pytest.approx(np.pi * 144 * 5 * gap_mm / 1000, rel=0.02)
    assert (row.x_mm, row.y_mm, row.z_mm) == pytest.approx((-40.7, -41, 36), abs=0.2)


@pytest.mark.parametrize(
    ("heights_mm", "length_mm"),
    [
        ([7, 10, 13, 16, 22, 28, 34], 31.5),
        ([7, 8, 9, 10, 13, 18, 23], 19),
        ([7, 9, 12, 17, 19.5], 14.75),
        ([7, 9, 11, 17, 19, 41], 12),
        ([7, 22, 37, 52], 60),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_slice_reaches_halfway_to_its_neighbours(tmp_path, heights_mm, length_mm):
    heights_mm = np.add(heights_mm, 0.4)
    contours = save(tmp_path / "rs.dcm", structure_set([square(9, 29, z) for z in heights_mm]))
    frames = frames_at(tmp_path / "seg.dcm", heights_mm, SliceThickness=1)
    for path in contours, frames:
        assert petjoint.measure(SCAN, path).table[0].volume_ml == pytest.approx(0.4 * length_mm, rel=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "stated", [{"SliceThickness": 1.5}, {"SliceThickness": 6}, {"SpacingBetweenSlices": 1}]
)
@pytest.mark.parametrize("heights_mm", [[9], [9, 12], [10, 13, 16, 19]])
def test_a_segmentations_stated_thickness_yields_to_its_slices(tmp_path, stated, heights_mm):
    (row, _) = petjoint.measure(SCAN, frames_at(tmp_path / "seg.dcm", heights_mm, **stated)).table
    assert (row.volume_ml, row.z_mm) == pytest.approx((1.2 * len(heights_mm), np.mean(heights_mm)), rel=1e-3)


def frames_at(path, heights_mm, **stated):
    masks = np.zeros((len(heights_mm), 40, 40, 2), np.uint8)
    masks[:, 5:15, 5:15, 0] = 1
    file = segmentation(masks, "BINARY")
    file.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence = [item(PixelSpacing=[2, 2], **stated)]
    for frame, z in zip(file.PerFrameFunctionalGroupsSequence, heights_mm, strict=True):
        frame.PlanePositionSequence = [item(ImagePositionPatient=[0, 0, z])]
    file.save_as(path)
    return path


def test_contours_through_voxel_centres_keep_those_voxels(tmp_path):
    diamond_hole = [[14, 16, 9], [16, 14, 9], [18, 16, 9], [16, 18, 9]]
    line, point = [[10, 10, 12], [16, 10, 12]], [[30, 30, 12]]
    path = save(tmp_path / "rs.dcm", structure_set([square(10, 22, 9), diamond_hole, line, point]))
    expected = np.zeros(SCAN.data.shape)
    expected[5:12, 5:12, 3] = expected[5:9, 5, 4] = expected[15, 15, 4] = 1
    expected[8, 8, 3] = 0
    np.testing.assert_array_equal(read_regions(path, SCAN)[0][0].fractions.within(WHOLE), expected)


def test_contours_that_cross_are_joined(tmp_path):
    path = save(tmp_path / "rs.dcm", structure_set([square(9, 29, 9), square(19, 39, 9)]))
    assert read_regions(path, SCAN)[0][0].fractions.values.sum() == 175


def test_contours_that_miss_the_scan_are_refused(tmp_path):
    with pytest.raises(PetjointError, match="miss the scan"):
        read_regions(save(tmp_path / "rs.dcm", structure_set([square(9, 41, -600)])), SCAN)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("modality", ["RTSTRUCT", "SEG"])
@pytest.mark.parametrize(
    ("patient", "frame", "cause"),
    [
        ("ID-90210", "1.2.3.40.3", None),
        ("", "", None),
        ("ID-4711", "1.2.3.40.3", "another patient"),
        ("ID-90210", "1.2.3.40.4", "frame of reference"),
    ],
)
def test_regions_must_be_of_the_dicom_scan(tmp_path, modality, patient, frame, cause):
    dicom_series.save(dicom_series.slices(1000 * SCAN.data, SCAN.affine), tmp_path / "pet")
    if modality == "SEG":
        masks = np.zeros((24, 40, 40, 2), np.uint8)
        masks[5, 5:9, 5:9] = 1
        file = segmentation(masks, "BINARY")
        file.FrameOfReferenceUID = frame
    else:
        file = structure_set([square(9, 41, 9)])
        file.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = frame
    file.PatientID = patient
    path = tmp_path / "regions.dcm"
    file.save_as(path) if modality == "SEG" else save(path, file)
    scan = petjoint.read(tmp_path / "pet")
    if cause:
        with pytest.raises(PetjointError, match=f"{cause}.*NIfTI") as refusal:
            petjoint.measure(scan, path)
        assert "ID-" not in str(refusal.value) and "1.2.3.40" not in str(refusal.value)
        petjoint.write(scan, tmp_path / "pet.nii")
        scan = petjoint.read(tmp_path / "pet.nii")
    assert petjoint.measure(scan, path).table[0].volume_ml > 0


def segmentation(masks, kind):
    """Written by highdicom, from masks in the order slice, row, column, segment."""
    source = pydicom.examples.ct
    code = pydicom.sr.codedict.codes.SCT.Tissue
    volume = highdicom.Volume(
        masks,
        from_matvec(np.array([[0, 0, 2.0], [0, 2, 0], [-3, 0, 0]]), [0, 0, 69]),
        "PATIENT",
        source.FrameOfReferenceUID,
        channels={"SegmentNumber": [1, 2]},
    )
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL")
        for number, name in enumerate(("ring", "node"), 1)
    ]
    uids = highdicom.UID(), 1, highdicom.UID(), 1
    return highdicom.seg.Segmentation([source], volume, kind, descriptions, *uids, "a", "b", "c", "d")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segmentations_read_back_to_their_voxels(tmp_path, kind):
    masks = np.zeros((*SCAN.data.shape, 2), np.float32 if kind == "FRACTIONAL" else np.uint8)
    masks[5:20, 8:17, [3, 4, 5, 11], 0] = 1
    masks[9:12, 10:13, :, 0] = 0
    masks[30:33, 2:4, 20, 1] = 0.4 if kind == "FRACTIONAL" else 1
    segmentation(masks.transpose(2, 1, 0, 3)[::-1].copy(), kind).save_as(tmp_path / "seg.dcm")
    regions, notes = read_regions(tmp_path / "seg.dcm", SCAN)
    assert ([region.name for region in regions], notes) == (["ring", "node"], ())
    for index, region in enumerate(regions):
        np.testing.assert_allclose(region.fractions.within(WHOLE), masks[..., index], atol=0.004)


@given(st.integers(132, 700), st.integers(0, 255), st.booleans())
def test_a_damaged_structure_set_is_read_or_refused(tmp_path_factory, at, byte, cut):
    path = tmp_path_factory.mktemp("damaged") / "rs.dcm"
    content = bytearray(save(path, structure_set([square(9, 41, z) for z in (9, 12)])).read_bytes())
    content[at % len(content)] = byte
    path.write_bytes(content[:at] if cut else content)
    with suppress(PetjointError):
        assert all(np.isfinite(region.fractions.values).all() for region in read_regions(path, SCAN)[0])


def test_a_clinical_structure_set_gives_the_published_values(shared_data, command, tmp_path):
    folder = shared_data / "sarcoma-wholebody"
    status, _, _ = command(
        "measure", folder / "image", "--regions", folder / "mask", "-o", tmp_path / "a.csv"
    )
    mass, edema = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (status, mass["name"], mass["unit"]) == (0, "GTV_Mass", "SUVbw")
    assert [float(row["volume_ml"]) for row in (mass, edema)] == pytest.approx([366.1, 579.0], abs=0.05)
    assert [float(mass["max"]), float(mass["mean"])] == pytest.approx([7.911, 2.555], abs=0.0005)
