import csv
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import erf
from small_scans import GRID, LARGE, SMALL, blurred

import petjoint
from petjoint import Image, PetjointError
from petjoint.measures.thresholds import threshold_volumes_ml
from petjoint.measures.uptake import uptake_in
from petjoint.model.image import FrameTimes
from petjoint.model.patch import Patch, box_around
from petjoint.model.region import Region
from petjoint.model.totals import totals_of


def patch_of(mask):
    return Patch(box_around(mask), mask[box_around(mask)])


def blobs(*peaks, background=1.0, spacing_mm=(2, 2, 2), sigma_mm=6.0, half_mm=60):
    """Gaussians, each a height and an x, sampled at voxel centres. Also the distance from the origin."""
    x, y, z = np.ix_(*[np.arange(-(half_mm // step), half_mm // step + 1) * step for step in spacing_mm])
    data = sum(height * np.exp(-((x - at) ** 2 + y**2 + z**2) / (2 * sigma_mm**2)) for height, at in peaks)
    scan = Image((data + background).astype(np.float32), np.diag([*spacing_mm, 1]), "SUVbw")
    return scan, np.sqrt(x**2 + y**2 + z**2)


def gaussian_sphere_mean(sigma_mm):
    radius = 6.2035 / sigma_mm
    return 3 * (np.sqrt(np.pi / 2) * erf(radius / np.sqrt(2)) - radius * np.exp(-(radius**2) / 2)) / radius**3


@pytest.mark.parametrize(
    ("spacing_mm", "within"),
    [((0.4, 0.4, 0.8), 0.002), ((1, 1, 1), 0.002), ((2, 2, 3), 0.01), ((4.7, 4.7, 3.3), 0.03)],
)
def test_peak_of_a_gaussian_is_the_analytic_one(spacing_mm, within):
    scan, radius_mm = blobs((10, 0), background=0, spacing_mm=spacing_mm, sigma_mm=10, half_mm=20)
    assert uptake_in(scan, patch_of(radius_mm < 15)).peak == pytest.approx(
        10 * gaussian_sphere_mean(10), rel=within
    )


@pytest.mark.parametrize("step_mm", [0.5, 2.0, 4.0])
def test_peak_of_one_hot_voxel_is_its_activity_over_one_millilitre(step_mm):
    scan, radius_mm = blobs((0, 0), background=0, spacing_mm=(step_mm,) * 3, half_mm=12)
    scan.data[radius_mm == 0] = 50
    assert uptake_in(scan, patch_of(radius_mm == 0)).peak == pytest.approx(50 * scan.voxel_ml, rel=0.002)


def test_peak_is_the_best_sphere_of_a_large_region_and_not_the_one_on_the_hottest_voxel():
    data = np.ones((90, 70, 40), np.float32)
    data[5, 5, 5], data[60:70, 60:, :8] = 30, 4
    uptake = uptake_in(Image(data, np.diag([3, 3, 3, 1])), patch_of(data > 0))
    assert (uptake.max, uptake.peak) == pytest.approx((30, 4))


def test_thresholds_give_the_analytic_volumes():
    scan, radius_mm = blobs((9, 0), spacing_mm=(1.5, 1.5, 1.5))
    a50p = 1 + 4.5 * gaussian_sphere_mean(6)
    levels = {"suv2_5": 2.5, "suv4": 4, "41max": 4.1, "a50p": a50p, "mv2": 4, "mv3": 4.1}
    volumes = threshold_volumes_ml(scan, patch_of(radius_mm < 8))
    for name, level in levels.items():
        expected_ml = 4 / 3 * np.pi * (6 * np.sqrt(2 * np.log(9 / (level - 1)))) ** 3 / 1000
        assert volumes[f"volume_{name}_ml"] == pytest.approx(expected_ml, rel=0.06)
    in_becquerels = threshold_volumes_ml(
        replace(scan, data=scan.data * 1000, unit="Bq/mL"), patch_of(radius_mm < 8)
    )
    relative = ("volume_41max_ml", "volume_a50p_ml")
    assert in_becquerels == dict.fromkeys(volumes) | {name: volumes[name] for name in relative}


def test_a_threshold_stops_in_the_valley_before_a_neighbour():
    (alone, radius_mm), (pair, _) = blobs((9, 0)), blobs((9, 0), (40, 25))
    assert ndimage.label(pair.data >= 2.5)[1] == 1
    single, beside = (threshold_volumes_ml(scan, patch_of(radius_mm < 8)) for scan in (alone, pair))
    assert beside["volume_suv2_5_ml"] == pytest.approx(single["volume_suv2_5_ml"], rel=0.2)


def test_listed_neighbours_share_the_voxels_however_shallow_the_valley():
    scan, radius_mm = blobs((9, 0), (9, 14))
    labels = (radius_mm < 5) + 2 * np.roll(radius_mm < 5, 7, axis=0)
    volumes = [threshold_volumes_ml(scan, patch_of(labels == each), labels=labels) for each in (1, 2)]
    assert sum(each["volume_suv4_ml"] for each in volumes) == pytest.approx((scan.data >= 4).sum() * 0.008)


@pytest.mark.parametrize("liver", [2.45, 2.8])
def test_a_threshold_that_floods_an_organ_gives_no_volume(liver):
    scan, radius_mm = blobs((7, 0), background=liver)
    scan.data[...] += np.random.default_rng(0).normal(0, 0.25, scan.data.shape)
    volumes = threshold_volumes_ml(scan, patch_of(radius_mm < 8))
    assert volumes["volume_suv2_5_ml"] is None
    assert 3 < volumes["volume_suv4_ml"] < 9


def test_a_lesion_below_a_threshold_has_no_volume_by_it():
    scan, radius_mm = blobs((2, 0))
    assert threshold_volumes_ml(scan, patch_of(radius_mm < 8))["volume_suv4_ml"] == 0


def test_totals_and_dmax():
    rows = [
        SimpleNamespace(volume_ml=2.0, mean=3.0, x_mm=x, y_mm=y, z_mm=0)
        for x, y in ((0, 0), (5, 5), (30, 40))
    ]
    totals = totals_of(rows)
    assert (totals.count, totals.volume_ml, totals.tlg, totals.dmax_mm) == (3, 6, 18, 50)
    assert totals_of(rows[:1]).dmax_mm is None
    assert totals_of([]).volume_ml == 0


def test_overlapping_regions_count_once_in_the_totals():
    scan, radius_mm = blobs((9, 0))
    measured = petjoint.measure(scan, Image(np.stack([radius_mm < 8, radius_mm < 14], axis=3), scan.affine))
    outer = measured.table[1]
    assert (measured.totals.volume_ml, measured.totals.tlg) == pytest.approx((outer.volume_ml, outer.tlg))


@pytest.mark.parametrize("frames", [(), (3,)])
def test_nan_voxels_do_not_lower_a_mean(frames):
    data, labels = np.full((10, 10, 10, *frames), 3.0), np.ones((10, 10, 10), np.uint8)
    data[:, :, :4], labels[:, :, :2] = np.nan, 2
    measured = petjoint.measure(Image(data, np.eye(4)), Image(labels, np.eye(4)))

    assert (measured.table[0].mean, measured.table[0].volume_ml) == pytest.approx((3, 0.6))
    assert measured.table[-1].mean is None and "left out of label 1, label 2." in measured.notes[-1]


def test_a_dynamic_scan_gives_a_row_for_each_region_and_frame(command, tmp_path):
    scan, radius_mm = blobs((9, 0), half_mm=20)
    frames = FrameTimes((0, 60, 180), (60, 120, 300))
    petjoint.write(
        replace(scan, data=scan.data[..., None] * np.float32([0, 1, 2]), frames=frames), tmp_path / "a.nii"
    )
    petjoint.write(Image(np.uint8(1) + (radius_mm < 8), scan.affine), tmp_path / "mask.nii")
    (tmp_path / "mask.tsv").write_text("index\tname\n2\t=hot\n")
    command("measure", tmp_path / "a.nii", "--regions", tmp_path / "mask.nii", "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["name"], row["frame"], row["start_s"]) for row in rows[2:4]] == [
        ("", "3", "180"),
        ("'=hot", "1", "0"),
    ]
    expected = scan.data[radius_mm < 8].mean() * np.arange(3)
    assert [float(row["mean"]) for row in rows[3:]] == pytest.approx(expected, rel=1e-5)


@pytest.fixture(scope="module")
def tumours():
    return petjoint.simulate("tumours", voxel_mm=4.5)


def test_segment_gives_the_masks_behind_the_tables_volumes(tumours):
    turned = replace(
        tumours.scan, data=tumours.scan.data[::-1], affine=tumours.scan.affine @ np.diag([-1, 1, 1, 1])
    )
    table, labels = petjoint.run(turned, 7).table, petjoint.segment(turned, "a50p", fwhm_mm=7)
    volumes_ml = [(labels.data == row.label).sum() * labels.voxel_ml for row in table]
    assert len(table) > 5
    assert volumes_ml == pytest.approx([row.volume_a50p_ml or 0 for row in table])


def test_segment_needs_no_fwhm(tumours, command, tmp_path):
    petjoint.write(tumours.scan, tmp_path / "pet.nii")
    assert command("segment", tmp_path / "pet.nii", "-o", tmp_path / "out.nii", "--method", "suv4")[0] == 0
    found, true = petjoint.read(tmp_path / "out.nii").data > 0, tumours.lesions.data > 0
    assert tumours.scan.data[found].min() >= 4
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.6
    assert "is an input" in command("segment", tmp_path / "pet.nii", "-o", tmp_path / "pet.nii")[2]
    chosen = "--method", "41max", "--regions", f"{tmp_path / 'pet.nii'}:1"
    assert "is an input" in command("segment", "other.nii", *chosen, "-o", tmp_path / "pet.nii")[2]


@pytest.mark.parametrize("method", ["ap", "kmeans"])
def test_classes_are_ordered_by_uptake(tumours, method):
    classes = petjoint.segment(tumours.scan, method).data
    means = ndimage.mean(tumours.activity.data, classes, np.unique(classes))
    assert means.size > 3
    assert (np.diff(means) > 0).all()


def test_a_threshold_can_start_from_a_loose_box():
    scan, radius_mm = blobs((9, 0), (9, 40))
    box = Image(np.uint8(3) * (radius_mm < 20), scan.affine)
    labels = petjoint.segment(scan, "41max", regions=box).data
    np.testing.assert_array_equal(labels, 3 * ((scan.data >= 4.1) & (radius_mm < 20)))
    with pytest.raises(PetjointError, match="needs SUV"):
        petjoint.segment(replace(scan, unit="Bq/mL"), "suv4", regions=box)


def test_thresholds_stay_inside_a_users_region():
    scan, radius_mm = blobs((9, 0), sigma_mm=15)
    shares = np.clip((12 - radius_mm) / 4, 0, 1)
    (row,) = petjoint.measure(scan, Image(shares, scan.affine)).table
    assert (scan.data >= 2.5).sum() * scan.voxel_ml > 10 * row.volume_ml
    assert row.volume_suv2_5_ml == row.volume_41max_ml == pytest.approx(row.volume_ml)
    labels = petjoint.segment(scan, "suv2.5", regions=Image(radius_mm < 10, scan.affine)).data
    np.testing.assert_array_equal(labels, radius_mm < 10)


@pytest.mark.parametrize(
    ("step_mm", "sigma_mm", "facts", "options", "peak_ml"),
    [
        (0.5, 1.2, {}, {}, 0.01),
        (0.5, 1.2, {}, {"peak_ml": 0.1}, 0.1),
        (0.5, 3.0, {}, {}, 1),
        (0.5, 3.0, {"weight_kg": 3}, {}, 0.01),
        (0.5, 1.2, {"weight_kg": 70}, {}, 1),
        (2.0, 3.0, {"weight_kg": 3}, {}, 1),
    ],
)
def test_the_peaks_sphere_suits_the_subject(step_mm, sigma_mm, facts, options, peak_ml):
    scan, radius_mm = blobs((10, 0), background=0, spacing_mm=(step_mm,) * 3, sigma_mm=sigma_mm, half_mm=10)
    measured = petjoint.measure(
        replace(scan, acquisition=facts), Image(radius_mm < 3, scan.affine), **options
    )
    expected = 10 * gaussian_sphere_mean(sigma_mm / peak_ml ** (1 / 3))
    assert measured.table[0].peak == pytest.approx(expected, rel=0.04)
    assert any("small animal" in note for note in measured.notes) == (peak_ml == 0.01)


@pytest.fixture
def brain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.repeat(np.uint8([1, 8, 47, 47, 47, 9]), 16).reshape(6, 4, 4)
    for name, data in {"pet": np.choose(labels % 5, [0, 6.0, 3, 1, 0]), "labels": labels}.items():
        petjoint.write(Image(data, np.diag([2, 2, 2, 1])), f"{name}.nii")
    (tmp_path / "labels.tsv").write_text("index\tname\n1\tFrontal, left\n9\tCSF\n")
    return "measure", "pet.nii", "--regions", "labels.nii", "-o", "out.csv"


@pytest.mark.parametrize(
    ("options", "suvr"),
    [
        (["--reference", "8,47"], {"1": 2.4, "8": 0.4, "9": 0, "47": 1.2}),
        (["--merge", "cb=8,47", "--merge", "rest = 1, csf", "--reference", "CB"], {"1": 1.2, "8": 1}),
        (["--reference", "frontal, left"], {"1": 1, "8": 1 / 6, "9": 0, "47": 0.5}),
    ],
)
def test_suvr_is_to_the_pooled_reference(brain, command, tmp_path, options, suvr):
    assert command(*brain, *options)[0] == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert {row["label"]: float(row["suvr"]) for row in rows} == pytest.approx(suvr, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--reference", "pons"], "no region 'pons'. Choose among Frontal, left, 8"),
        (["--reference", "csf"], "The reference, CSF, has no uptake"),
        (["--merge", "8,47"], "Give a name and its parts"),
        (["--merge", "a=8,46"], "Cannot merge into a: the region file has no region '46'"),
        (["--merge", "a=8,47", "--merge", "b=1-8"], "label 8 is merged into both a and b"),
    ],
)
def test_a_bad_reference_or_merge_is_named(brain, command, options, cause):
    status, _, message = command(*brain, *options)
    assert status == 1 and cause in message


def test_animals_on_one_bed_are_told_apart_by_regions():
    cages = [blurred(), blurred(large=1, small=1, seed=1), blurred(small=1, seed=2)]
    animals = np.repeat(np.uint8([1, 2, 3]), 40)[:, None, None] * np.ones((1, 36, 24), np.uint8)
    result = petjoint.run(Image(np.concatenate(cages), GRID), 7, within=Image(animals, GRID))
    assert sorted(row.region for row in result.table) == ["1", "1", "3"]
    assert {title: totals.count for title, totals in result.totals_by_region.items()} == {
        "1": 2,
        "2": 0,
        "3": 1,
    }


def test_a_region_numbered_0_is_not_taken_for_the_background():
    """Some planning systems number their structures from 0."""
    scan = Image(blurred(), GRID, "SUVbw")
    masks = {"large": LARGE, "small": SMALL}
    regions = [Region(label, name, Patch.whole(masks[name] > 0.5)) for label, name in enumerate(masks)]

    table = petjoint.pvc(scan, regions, method="gtm", fwhm_mm=7, reference="large").table
    assert {row.name: row.suvr for row in table}["large"] == pytest.approx(1)

    labels = petjoint.segment(scan, "41max", regions=regions)
    assert [labels.data[mask == 1].max() for mask in masks.values()] == [2, 1]
    assert "large has the label 2" in labels.notes[0]
