"""The organ layout and normal uptake, on the reference bodies."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

import petjoint
from petjoint.anatomy.form import form_at, form_of
from petjoint.anatomy.overview import Volume
from petjoint.anatomy.scan_anatomy import Anatomy
from petjoint.io.user_tables import read_rows
from petjoint.model.patch import Patch, box_around
from petjoint.model.region import Region

SPLEEN, KIDNEYS, LIVER, BLADDER, LUNGS, BRAIN = range(1, 7)


@cache
def load(path, unit="SUVbw"):
    return replace(petjoint.read(path), unit=unit).canonical()


@pytest.fixture(scope="module")
def real(shared_data):
    return Anatomy.of(load(shared_data / "bodies/real-sarcoma/pet.nii.gz"))


@pytest.fixture(scope="module")
def simulated(shared_data):
    """A body without tumours, and its true organs."""
    folder = shared_data / "bodies/body-14"
    return Anatomy.of(load(folder / "pet.nii.gz")), load(folder / "organs.nii.gz", "label").data


def patch(mask):
    return Patch(box_around(mask), mask[box_around(mask)])


def hot_part(scan, point_mm, threshold):
    """What is connected to a point above a threshold."""
    pieces = ndimage.label(ndimage.gaussian_filter(scan.data, 0.6) > threshold)[0]
    near = ball(scan, point_mm, 25) & (pieces > 0)
    return patch(pieces == np.bincount(pieces[near]).argmax())


def ball(scan, centre_mm, radius_mm):
    axes = np.ogrid[tuple(map(slice, scan.data.shape))]
    squares = ((axis * mm - at) ** 2 for axis, mm, at in zip(axes, scan.spacing_mm, centre_mm, strict=True))
    return sum(squares) < radius_mm**2


def with_tumours(scan, tumours):
    masks = [ball(scan, centre_mm, radius_mm) for centre_mm, radius_mm, _ in tumours]
    added = sum(mask * np.float32(suv) for mask, (*_, suv) in zip(masks, tumours, strict=True))
    data = scan.data + ndimage.gaussian_filter(added, 3.2 / scan.spacing_mm)
    return replace(scan, data=data), [patch(mask) for mask in masks]


def test_the_fit_finds_the_true_organs(simulated):
    anatomy, organs = simulated
    for name, label in {"liver": LIVER, "spleen": SPLEEN, "bladder": BLADDER}.items():
        true_mm = ndimage.center_of_mass(organs == label) * anatomy.scan.spacing_mm
        assert np.linalg.norm(anatomy.layout.centres_mm[name] - true_mm) < 15, name


def test_a_patients_organs_are_named_and_the_tumour_is_not(real):
    centres = real.layout.centres_mm
    organs = {"bladder": 15, "heart": 4, "left kidney": 2.8, "right kidney": 2.8}
    masks = [hot_part(real.scan, centres[name], threshold) for name, threshold in organs.items()]
    *normal, tumour = real.judge([*masks, hot_part(real.scan, (230, 284, 91), 2.5)])
    assert [each.organ for each in normal if each.reason] == list(organs)
    assert not tumour.reason


def test_tumours_in_and_beside_organs_stay_counted(real):
    centres = real.layout.centres_mm
    tumours = {
        "liver": (centres["liver"] + (20, 0, 10), 9, 3),
        "spleen": (centres["spleen"], 8, 4),
        "spine": (real.layout.points_mm["spine"][9], 8, 4),
        "right lung": (centres["right lung"] + (10, 0, 20), 8, 1.5),
        "beside a ureter": (centres["right kidney"] + (-28, 30, -100), 7, 4),
        "tiny, in the abdomen": (centres["left kidney"] + (20, 70, -70), 5.5, 10),
        "beside the heart": (centres["heart"] + (-30, -30, 68), 28, 9),
        "pelvis": (centres["bladder"] + (75, 0, 10), 25, 45),
        "in the neck": (centres["right submandibular gland"] + (15, -25, -10), 8, 4),
    }
    scan, masks = with_tumours(real.scan, tumours.values())
    anatomy = Anatomy.of(scan)
    assert [name for name, each in zip(tumours, anatomy.judge(masks), strict=True) if each.reason] == []
    points_mm = [apply_affine(scan.affine, each[0] / scan.spacing_mm) for each in tumours.values()]
    sites = dict(zip(tumours, anatomy.sites(points_mm), strict=True))
    assert all(sites[name] == name for name in ("liver", "spleen", "spine", "right lung", "pelvis"))


def test_a_mild_mass_with_a_cold_core_is_no_loop_of_bowel(real):
    centre_mm = real.layout.centres_mm["left kidney"] + (20, 70, -70)
    scan, (mass, _) = with_tumours(real.scan, [(centre_mm, 28, 2.6), (centre_mm, 17, -2.6)])
    (judged,) = Anatomy.of(scan).judge([mass])
    assert judged.organ == "bowel" and not judged.reason


@pytest.mark.parametrize("aside_mm", [40, 75])
def test_a_mass_beside_an_empty_bladder_is_not_taken_for_it(real, aside_mm):
    bladder_mm = real.layout.centres_mm["bladder"]
    emptied = np.where(ball(real.scan, bladder_mm, 60), np.minimum(real.scan.data, 1), real.scan.data)
    scan, masks = with_tumours(
        replace(real.scan, data=emptied), [(np.add(bladder_mm, (aside_mm, 0, 0)), 26, 20)]
    )
    assert not Anatomy.of(scan).judge(masks)[0].reason


def test_a_hotter_mass_behind_the_bladder_is_not_taken_for_it(real):
    scan, masks = with_tumours(real.scan, [(real.layout.centres_mm["bladder"] + (0, -52, 0), 22, 70)])
    bladder = hot_part(real.scan, real.layout.centres_mm["bladder"], 15)
    assert not Anatomy.of(scan).judge([*masks, bladder])[0].reason


@pytest.mark.parametrize("half, organ, threshold", [(np.s_[:133], "bladder", 15), (np.s_[133:], "heart", 4)])
def test_half_a_body_is_enough(real, half, organ, threshold):
    scan = replace(real.scan, data=np.ascontiguousarray(real.scan.data[:, :, half]))
    point_mm = real.layout.centres_mm[organ] - (0, 0, (half.start or 0) * scan.spacing_mm[2])
    (judged,) = Anatomy.of(scan).judge([hot_part(scan, point_mm, threshold)])
    assert judged.organ == organ and judged.reason


@pytest.mark.parametrize("part", [np.s_[:, :, :64], np.s_[::-1], np.s_[:, :, ::-1], np.s_[40:80, 40:80]])
def test_no_layout_fits_thighs_a_flipped_scan_or_a_crop(real, part):
    assert Anatomy.of(replace(real.scan, data=np.ascontiguousarray(real.scan.data[part]))).layout is None


def test_one_mass_as_large_as_a_brain_is_no_body(real):
    empty = replace(real.scan, data=np.pad(np.ones((60, 50, 267), "f4"), ((34, 34), (39, 39), (0, 0))))
    assert Anatomy.of(with_tumours(empty, [((300, 300, 780), 65, 8)])[0]).layout is None


@pytest.mark.parametrize("facts", [{"tracer": "Ga68-PSMA"}, {"half_life_s": 4062}])
def test_with_another_tracer_the_heart_and_bladder_count(real, facts):
    anatomy, centres = Anatomy.of(replace(real.scan, acquisition=facts)), real.layout.centres_mm
    organs = {"bladder": 15, "heart": 4, "left kidney": 2.8}
    judged = anatomy.judge([hot_part(real.scan, centres[name], level) for name, level in organs.items()])
    assert [each.organ for each in judged if each.reason] == ["left kidney"]
    assert "not FDG" in anatomy.warnings(None, leaves_out=True)[0]


def test_the_liver_reference_avoids_a_lesion_and_checks_the_suv(real):
    liver = real.liver([])
    assert 1.8 < liver.mean < 2.4 and 0.05 < liver.sd < 0.5
    assert real.sites([liver.centre_mm]) == ["liver"]
    assert real.warnings(liver, leaves_out=True) == ()
    assert "Check the weight" in real.warnings(replace(liver, mean=6.3), leaves_out=True)[0]
    there_mm = apply_affine(np.linalg.inv(real.scan.affine), liver.centre_mm) * real.scan.spacing_mm
    moved = real.liver([patch(ball(real.scan, there_mm, 6))])
    assert np.linalg.norm(np.subtract(moved.centre_mm, liver.centre_mm)) > 15


def test_scans_without_attenuation_correction_are_caught(real, simulated):
    anatomy, organs = simulated
    hot_lungs = replace(anatomy.scan, data=anatomy.scan.data * np.where(organs == LUNGS, 3, 1).astype("f4"))
    body = ndimage.gaussian_filter(real.scan.data, 1) > 0.2
    depths_mm = ndimage.distance_transform_edt(body[:, :, ::9], (4.7, 4.7, 30)).repeat(9, axis=2)[:, :, :267]
    cold_core = replace(real.scan, data=real.scan.data * np.exp(-0.02 * depths_mm).astype("f4"))
    for scan in hot_lungs, cold_core:
        assert "attenuation" in Anatomy.of(scan).warnings(None, leaves_out=True)[0]


def test_an_organ_map_serves_where_no_layout_fits(simulated):
    anatomy, organs = simulated
    pelvis = np.s_[:, :, : ndimage.find_objects(organs.astype(int))[BLADDER - 1][2].stop + 5]
    scan = replace(anatomy.scan, data=np.ascontiguousarray(anatomy.scan.data[pelvis]))
    bladder = patch(organs[pelvis] == BLADDER)
    assert not Anatomy.of(scan).judge([bladder])[0].reason
    assert Anatomy.of(scan, [Region(1, "urinary_bladder", bladder)]).judge([bladder])[0].reason
    with pytest.raises(petjoint.PetjointError, match="names no organ"):
        Anatomy.of(scan, [Region(1, "bladder_tumor", bladder), Region(2, "", bladder)])


def test_a_run_leaves_organs_out_by_name_unless_told_to_keep_them(shared_data, real, command, tmp_path):
    path = tmp_path / "pet.nii.gz"
    petjoint.write(replace(real.scan, data=real.scan.data[24:104, 36:100, :150]), path)
    for options in [], ["--keep-normal"]:
        assert command("run", path, "--fwhm", 7.5, "-o", tmp_path / f"run{len(options)}", *options)[0] == 0

    def rows(name):
        return list(read_rows(tmp_path / name, ("name", "site", "reason")))

    names = [row.text("name") for row in rows("run0/excluded.csv") if "normal" in row.text("reason")]
    assert {"bladder", "left kidney", "right kidney"} <= set(names) and len(set(names)) == len(names)
    assert "leg" in [row.text("site") for row in rows("run0/lesions.csv")]
    assert "bladder" in [row.text("site") for row in rows("run1/lesions.csv")]
    record = json.loads((tmp_path / "run0/run.json").read_text())
    assert not record["reviewed"] and "liver" in record


def test_the_spleen_is_not_fitted_onto_the_kidney(shared_data):
    scan = load(shared_data / "bodies/body-04/pet.nii.gz")
    organs = load(shared_data / "bodies/body-04/organs.nii.gz", "label").data
    true_mm = ndimage.center_of_mass(organs == SPLEEN) * scan.spacing_mm
    assert np.linalg.norm(Anatomy.of(scan).layout.centres_mm["spleen"] - true_mm) < 15


def test_a_thin_line_that_runs_into_a_far_hotter_ball_keeps_its_own_form():
    grid = petjoint.Image(np.ones((40, 40, 50), "f4"), np.diag([4.0, 4, 4, 1]))
    values = np.where(ball(grid, (80, 80, 60), 30), 40, grid.data)
    values[20, 20, 22:40] = np.linspace(5, 6, 18)[::-1]
    voxels = np.argwhere((values > 1) & (values < 40))[:1:-1]
    uptake = Volume(values, grid.spacing_mm, np.zeros(3))
    form = form_at(uptake, voxels * 4.0, form_of(voxels, grid.spacing_mm), 0)
    assert form.width_mm < 8 and not form.is_round


def test_a_small_round_vertebra_is_normal_unless_it_is_hotter_than_the_others(simulated):
    anatomy, _ = simulated
    centre_mm = anatomy.layout.points_mm["spine"][8]
    cleared = np.where(ball(anatomy.scan, centre_mm, 26), anatomy.overview.tissue, anatomy.scan.data)
    rise = anatomy.layout.level("spine") - anatomy.overview.tissue
    for share, is_normal in (1, True), (3, False):
        scan, masks = with_tumours(replace(anatomy.scan, data=cleared), [(centre_mm, 9, share * rise)])
        assert bool(Anatomy.of(scan).judge(masks)[0].reason) == is_normal


def test_a_hot_mass_with_a_cold_core_is_no_kidney_where_the_scan_ends(real):
    first = round(real.layout.centres_mm["left kidney"][2] / real.scan.spacing_mm[2])
    centre_mm = real.layout.centres_mm["left kidney"] * (1, 1, 0) + (0, 0, 30)
    upper = replace(real.scan, data=np.ascontiguousarray(real.scan.data[:, :, first:]))
    emptied = replace(upper, data=np.where(ball(upper, centre_mm, 55), np.minimum(upper.data, 1), upper.data))
    scan, (mass, _) = with_tumours(emptied, [(centre_mm, 28, 12), (centre_mm, 17, -12)])
    (judged,) = Anatomy.of(scan).judge([mass])
    assert judged.organ == "left kidney" and not judged.reason
