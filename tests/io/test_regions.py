import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat

import petjoint
from petjoint import Image, PetjointError
from petjoint.io.regions.files import read_regions, regions_of

SHAPE = (20, 22, 18)
AFFINE = from_matvec(np.diag([4.0, 4.0, 3.0]), [-40, -30, 100])
SCAN = Image(np.random.default_rng(0).uniform(1, 5, SHAPE).astype(np.float32), AFFINE, "SUVbw")
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[3:8, 4:9, 2:7] = 1
LABELS[8:15, 6:17, 5:12] = 4
VOLUMES = np.stack([LABELS == 1, LABELS == 4], axis=3).astype(np.float32)


def whole(region):
    return region.fractions.within(tuple(slice(0, side) for side in SHAPE))


def assert_are_the_labels(regions, atol=0):
    assert len(regions) == 2
    np.testing.assert_allclose(np.stack([whole(region) for region in regions], axis=3), VOLUMES, atol=atol)


def save(path, data=LABELS, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(data, affine), path)
    return path


def test_uncovered_background_gives_the_same_rows_as_a_background_region():
    covered = np.concatenate([VOLUMES, 1 - VOLUMES.sum(axis=3, keepdims=True)], axis=3)
    bare, full = (petjoint.measure(SCAN, Image(data, AFFINE)).table for data in (VOLUMES, covered))
    assert bare == full[:2]
    assert bare[0].mean == pytest.approx(SCAN.data[LABELS == 1].mean())


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.floats(-0.01, 0.01))
def test_same_grid_from_another_converter(order, flips, error_mm):
    turned = nibabel.Nifti1Image(LABELS, AFFINE).as_reoriented(np.column_stack([order, flips]))
    affine = turned.affine * from_matvec(np.full((3, 3), 1 + 1e-5), [1, 1, 1])
    affine[:3] += [1e-6, 0, 0, error_mm]
    regions, notes = regions_of(Image(np.asarray(turned.dataobj), affine), SCAN)
    assert_are_the_labels(regions)
    assert [region.label for region in regions] == [1, 4]
    assert notes == ()


def test_finer_grid_with_another_origin_is_resampled_with_a_note():
    fine = np.kron(LABELS, np.ones((4, 4, 2), np.uint8))[5:, :, 1:][::-1]
    to_scan = from_matvec(np.diag([-0.25, 0.25, 0.5]), [SHAPE[0] - 0.625, -0.375, 0.25])
    regions, notes = regions_of(Image(fine, AFFINE @ to_scan), SCAN)
    assert_are_the_labels(regions)
    assert "resampled" in notes[0]


@pytest.mark.parametrize("step_mm", [0.9, 2.3, 5.0])
@pytest.mark.parametrize("turn", [0, 0.5])
def test_volume_and_position_survive_any_grid(step_mm, turn):
    side, centre_mm = round(40 / step_mm), np.array([1.3, 12.1, 126.4])
    matrix = euler2mat(turn, turn / 2, 0) * step_mm
    affine = from_matvec(matrix, centre_mm - matrix @ np.full(3, (side - 1) / 2))
    ball = np.linalg.norm(np.indices((side,) * 3).T - (side - 1) / 2, axis=-1) * step_mm < 15
    (row,) = petjoint.measure(SCAN, Image(ball, affine)).table
    assert row.volume_ml == pytest.approx(ball.sum() * step_mm**3 / 1000, rel=0.01)
    assert (row.x_mm, row.y_mm, row.z_mm) == pytest.approx(centre_mm, abs=0.15)


def test_a_region_smaller_than_a_voxel_is_still_measured():
    affine = from_matvec(np.eye(3), apply_affine(AFFINE, (5, 6, 7)))
    (row,) = petjoint.measure(SCAN, Image(np.ones((1, 1, 1)), affine)).table
    assert row.volume_ml == pytest.approx(0.001, rel=0.01)
    assert row.max == pytest.approx(SCAN.data[5, 6, 7])


def test_volumes_of_a_4d_mask_are_regions_even_if_they_match_the_frames():
    dynamic = replace(SCAN, data=np.stack([SCAN.data] * 2, axis=3))
    assert_are_the_labels(regions_of(Image(VOLUMES, AFFINE), dynamic)[0])
    copies = np.stack([LABELS == 4, np.roll(LABELS == 4, 1, axis=0)], axis=3)
    with pytest.raises(PetjointError, match="like copies"):
        regions_of(Image(copies, AFFINE), dynamic)


@pytest.mark.parametrize(
    "data",
    [
        LABELS + np.random.default_rng(1).uniform(-1e-3, 1e-3, SHAPE),
        VOLUMES + np.random.default_rng(1).uniform(-1e-5, 1e-5, VOLUMES.shape),
        np.where(LABELS, LABELS, np.nan),
        LABELS[..., None],
        np.asfortranarray(LABELS),
        LABELS.astype(np.int32) * 150_000_001,
        (VOLUMES * 255).astype(np.uint8),
    ],
)
def test_labels_and_fractions_as_other_tools_store_them(data):
    assert_are_the_labels(regions_of(Image(data, AFFINE), SCAN)[0], atol=1e-5)


def test_a_3d_probability_map_is_one_weighted_region():
    (row,) = petjoint.measure(SCAN, Image(VOLUMES @ [0.25, 0.75], AFFINE)).table
    assert row.mean == pytest.approx(np.average(SCAN.data, weights=VOLUMES @ [0.25, 0.75]))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SCAN.data, "neither whole labels"),
        ((SCAN.data * 40).astype(np.int16), "not a scan"),
        (-LABELS.astype(int), "neither whole labels"),
        (np.stack([LABELS] * 3, axis=3), "not a time"),
    ],
)
def test_what_is_no_region_image_is_refused(data, cause):
    with pytest.raises(PetjointError, match=cause):
        regions_of(Image(data, AFFINE), SCAN)


def test_regions_that_miss_the_scan_are_refused_and_those_that_leave_it_noted():
    with pytest.raises(PetjointError, match=r"miss the scan.*z 604 to 634.*z 98 to 152"):
        regions_of(Image(LABELS, from_matvec(np.eye(3), [0, 0, 500]) @ AFFINE), SCAN)
    measured = petjoint.measure(SCAN, Image(LABELS, from_matvec(np.eye(3), [0, 0, -24]) @ AFFINE))
    assert [row.volume_ml for row in measured.table] == pytest.approx([0, 7 * 11 * 4 * 0.048])
    assert measured.table[0].mean is None
    assert measured.notes == (
        "Outside the scan: label 1.",
        "Partly outside the scan, and cut at its edge: label 4.",
    )


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("sub-1/sub-1_seg-a_dseg.tsv", "index\tname\n1\tleft node\n4\tFoie é\n"),
        ("seg-a_dseg.tsv", "\ufeffMy regions\r\n\r\nName;Index\r\nleft node;1.0\r\n;\r\nFoie é;4\r\n"),
    ],
)
def test_names_come_from_a_bids_table(tmp_path, table, text):
    path = save(tmp_path / "sub-1/sub-1_seg-a_dseg.nii.gz")
    (tmp_path / "sub-1/seg-b_dseg.tsv").write_text("index\tname\n1\tanother atlas\n")
    (tmp_path / table).write_text(text, encoding="utf-8")
    assert [region.name for region in read_regions(path, SCAN)[0]] == ["left node", "Foie é"]


def test_names_come_from_the_files_themselves(tmp_path):
    extended = nibabel.Nifti1Image(LABELS, AFFINE)
    table = b'<Label Key="1" Red="1"><![CDATA[a]]></Label><Label Key="4" Red="0"><![CDATA[b]]></Label>'
    extended.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table))
    nibabel.save(extended, tmp_path / "organs.nii.gz")
    save(tmp_path / "x_probseg.nii", VOLUMES)
    (tmp_path / "x_probseg.json").write_text(json.dumps({"LabelMap": ["a", "b"]}))
    save(tmp_path / "folder/a.nii.gz", VOLUMES[..., 0])
    save(tmp_path / "folder/b.nii.gz", VOLUMES[..., 1])
    header = (
        "NRRD0004\ntype: uchar\ndimension: 3\nspace: right-anterior-superior\nsizes: 20 22 18\n"
        "space directions: (4,0,0) (0,4,0) (0,0,3)\nencoding: raw\nspace origin: (-40,-30,100)\n"
        "Segment0_LabelValue:=1\nSegment0_Name:=a\nSegment1_LabelValue:=4\nSegment1_Name:=b\n\n"
    )
    (tmp_path / "drawn.seg.nrrd").write_bytes(header.encode() + LABELS.tobytes("F"))
    for name in ("organs.nii.gz", "x_probseg.nii", "folder", "drawn.seg.nrrd"):
        regions, _ = read_regions(tmp_path / name, SCAN)
        assert_are_the_labels(regions)
        assert [region.name for region in regions] == ["a", "b"]


@pytest.mark.parametrize(("name", "dtype"), [("gtmseg.mgz", np.int32), ("gtmseg.MGH", np.float32)])
def test_freesurfer_labels_and_their_colour_table(tmp_path, name, dtype):
    conformed = nibabel.Nifti1Image(LABELS, AFFINE).as_reoriented([[0, -1], [2, 1], [1, -1]])
    nibabel.MGHImage(conformed.get_fdata().astype(dtype), conformed.affine).to_filename(tmp_path / name)
    (tmp_path / "gtmseg.ctab").write_text("# No. Name\n  1  Left-Putamen 236 13 176 0 2\n  4  Pons 0 0 0 0\n")
    regions, notes = read_regions(tmp_path / name, SCAN)
    assert_are_the_labels(regions)
    assert [region.name for region in regions] == ["Left-Putamen", "Pons"] and not notes

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(PetjointError, match="export it again"):
        read_regions(tmp_path / name, SCAN)


def test_a_mask_that_lost_its_header_is_refused_unless_the_scan_has_none_either(tmp_path):
    for name, data in (("mask.hdr", LABELS), ("pet.hdr", SCAN.data)):
        nibabel.save(nibabel.AnalyzeImage(data, AFFINE), tmp_path / name)
    around_origin = replace(SCAN, affine=from_matvec(AFFINE[:3, :3], [-20, -20, -10]))
    for mask in (tmp_path / "mask.hdr", save(tmp_path / "mask.nii", affine=np.eye(4))):
        with pytest.raises(PetjointError, match="states no position"):
            read_regions(mask, around_origin)
    assert_are_the_labels(read_regions(tmp_path / "mask.hdr", petjoint.read(tmp_path / "pet.hdr"))[0])


def test_an_empty_mask_in_a_folder_keeps_its_row_and_number(tmp_path):
    for name, label in (("aorta", 1), ("gallbladder", 2), ("liver", 4)):
        save(tmp_path / f"{name}.nii.gz", (label == LABELS).astype(np.uint8))
    regions, notes = read_regions(tmp_path, SCAN)
    assert [(region.label, region.name) for region in regions[1:]] == [(2, "gallbladder"), (3, "liver")]
    assert notes == ("Empty in the region file: label 2.",)


def test_notes_hold_no_file_name(tmp_path):
    save(tmp_path / "Doe_Jane_empty.nii.gz", 0 * LABELS)
    save(tmp_path / "Doe_Jane_cut.nii.gz", LABELS, from_matvec(np.eye(3), [0, 0, -24]) @ AFFINE)
    _, notes = read_regions(tmp_path, SCAN)
    assert len(notes) == 3 and "Doe" not in str(notes)


@pytest.mark.parametrize(("dtype", "labels"), [("i2", [17, 14175]), ("i2", [42, 2035]), ("u1", [3, 117])])
def test_labels_under_a_scaled_header(tmp_path, dtype, labels):
    nibabel.Nifti1Image(VOLUMES @ labels, AFFINE, dtype=dtype).to_filename(tmp_path / "a.nii")
    regions, _ = read_regions(tmp_path / "a.nii", SCAN)
    assert_are_the_labels(regions)
    assert [region.label for region in regions] == labels


def test_probabilities_that_overlap_or_overshoot():
    maps = np.stack([1.08 * (LABELS == 4) - 0.03, 0.6 * (LABELS > 0)], axis=3)
    volumes_ml = [row.volume_ml for row in petjoint.measure(SCAN, Image(maps, AFFINE)).table]
    assert volumes_ml == pytest.approx([539 * 0.048, 0.6 * 664 * 0.048])


def nrrd(path, data, fields):
    header = f"NRRD0004\ntype: uchar\ndimension: {data.ndim}\nsizes: {' '.join(map(str, data.shape))}\n"
    path.write_bytes(f"{header}encoding: raw\n{fields}\n".encode() + data.astype("u1").tobytes("F"))
    return path


@pytest.mark.parametrize("is_old", [False, True])
def test_slicers_layers(tmp_path, is_old):
    fields = "space: right-anterior-superior\nspace directions: none (4,0,0) (0,4,0) (0,0,3)\n"
    fields += "kinds: list domain domain domain\nspace origin: (-40,-30,100)\n"
    for number, (name, layer, value) in enumerate([("a", 0, 1), ("b", 0, 4), ("both", 1, 1)]):
        fields += f"Segment{number}_Name:={name}\n"
        fields += f"Segment{number}_Layer:={layer}\nSegment{number}_LabelValue:={value}\n" * (not is_old)
    layers = [LABELS == 1, LABELS == 4, LABELS > 0] if is_old else [LABELS, LABELS > 0]
    regions, _ = read_regions(nrrd(tmp_path / "a.seg.nrrd", np.stack(layers), fields), SCAN)
    assert [(region.label, region.name) for region in regions] == [(1, "a"), (2, "b"), (3, "both")]
    assert_are_the_labels(regions[:2])
    assert np.array_equal(whole(regions[2]), LABELS > 0)


def test_nrrd_with_no_orientation(tmp_path):
    path = nrrd(tmp_path / "a.nrrd", LABELS, "spacings: 4 4 3\n")
    assert "left and right" in petjoint.read(path).notes[0]
    with pytest.raises(PetjointError, match="states no position"):
        read_regions(path, SCAN)


def test_names_from_moose(tmp_path):
    organs = {"organ_indices": {"1": {"name": "liver"}, "4": "spleen"}}
    (tmp_path / "clin_CT_organs_organ_indices.json").write_text(json.dumps(organs))
    save(tmp_path / "clin_CT_organs_segmentation_CT_1.nii.gz")
    assert [region.name for region in read_regions(tmp_path, SCAN)[0]] == ["liver", "spleen"]


@pytest.mark.parametrize(
    "move",
    [
        from_matvec(np.eye(3), [8, 0, 6]),
        from_matvec(euler2mat(0.2)),
        from_matvec(np.diag([-1, 1, 1]), [-4, 0, 0]),
    ],
)
def test_masks_of_a_scan_whose_qform_and_sform_differ(tmp_path, move):
    file = nibabel.Nifti1Image(SCAN.data, AFFINE)
    file.set_qform(move @ AFFINE, "scanner")
    file.to_filename(tmp_path / "pet.nii")
    scan, seen = petjoint.read(tmp_path / "pet.nii"), SimpleITK.ReadImage(tmp_path / "pet.nii")
    mask = SimpleITK.GetImageFromArray(LABELS.T)
    mask.CopyInformation(seen)
    SimpleITK.WriteImage(mask, tmp_path / "itk.nii")
    SimpleITK.WriteImage(mask[2:16, 3:18, 1:13], tmp_path / "cropped.nrrd")
    petjoint.write(replace(scan, data=LABELS), tmp_path / "own.nii")
    for name in "itk.nii", "cropped.nrrd", "own.nii", save(tmp_path / "nibabel.nii").name:
        assert_are_the_labels(read_regions(tmp_path / name, scan)[0])
    assert SimpleITK.ReadImage(tmp_path / "own.nii").GetOrigin() == pytest.approx(seen.GetOrigin(), abs=1e-4)

    SimpleITK.WriteImage(SimpleITK.Expand(mask, [2, 2, 2]), tmp_path / "finer.nii")
    with pytest.raises(PetjointError, match="qform and sform"):
        read_regions(tmp_path / "finer.nii", scan)
