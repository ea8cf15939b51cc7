import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import petjoint
from petjoint import Image, PetjointError
from petjoint.correction.classic import method as corrector
from petjoint.io.regions.files import regions_of
from petjoint.model.image import FrameTimes

SHAPE, SPACING_MM, FWHM_MM = (36, 32, 24), np.array([2.0, 2.0, 3.0]), (6.0, 5.0, 7.0)
AFFINE = np.diag([*SPACING_MM, 1])
SIGMA_VOX = np.array(FWHM_MM) / 2.35482 / SPACING_MM
# Background, a thin shell, its core, a small hot cube, and a slab on the image's edge.
UPTAKES = np.array([1.0, 8.0, 2.0, 12.0, 0.5])
REGION_BASED = ["gtm", "labbe", "rbv", "iy", "mtc", "mg", "stc"]
CHAINS = ["labbe+rbv", "MTC+Labbé", "rbv+vc", "iy+rl", "labbe+mtc+rl", "mg+vc", "stc+vc"]


def blur(image):
    return ndimage.gaussian_filter(image.astype(float), SIGMA_VOX)


def label_map():
    radius = np.linalg.norm((np.indices(SHAPE).T - (15, 15, 11)) * SPACING_MM, axis=-1).T
    labels = (radius < 22).astype(np.uint8) + (radius < 17)
    labels[28:32, 4:8, 3:6] = 3
    labels[:3, :, :9] = 4
    return labels


LABELS = label_map()
MASKS = np.stack([label == LABELS for label in range(5)], axis=-1).astype(np.float32)
SOFT_MASKS = ndimage.uniform_filter(MASKS, (2, 2, 2, 1))
SCAN = blur(UPTAKES[LABELS])
NOISY = SCAN + ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 0.7)


def correct(method, scan=SCAN, regions=LABELS, **options):
    regions = None if regions is None else Image(regions, AFFINE)
    return petjoint.pvc(Image(scan, AFFINE), regions, method=method, fwhm_mm=FWHM_MM, **options)


def means(corrected):
    return np.array([row["mean_corrected"] for row in sorted(corrected.table, key=lambda row: row["label"])])


@pytest.mark.parametrize("method", REGION_BASED + CHAINS)
@pytest.mark.parametrize("soft", [False, True])
def test_exactly_blurred_regions_are_recovered(method, soft):
    masks = SOFT_MASKS if soft else MASKS
    corrected = correct(method, blur(masks @ UPTAKES), masks[..., 1:] if soft else LABELS)

    np.testing.assert_allclose(means(corrected), UPTAKES, rtol=1e-3)
    truth = masks[..., 1] * UPTAKES[1] if method.startswith("mg") else masks @ UPTAKES
    np.testing.assert_allclose(corrected.data, truth, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("method", ["iy", "stc"])
def test_counted_iterations_approach_the_default(method):
    limit = means(correct(method, NOISY))
    errors = [np.abs(means(correct(method, NOISY, iterations=n)) / limit - 1).max() for n in (1, 3, 10, 60)]

    assert errors[0] > 0.05 and errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.02 and errors[3] < 0.002


def textbook(method, scan):
    """Each method as its paper states it, with whole images and in double precision."""
    masks = np.moveaxis(MASKS, 3, 0).astype(float)
    spills = np.array([blur(mask) for mask in masks])
    weights = (spills if "labbe" in method else masks).reshape(5, -1)
    true = np.linalg.solve(weights @ spills.reshape(5, -1).T, weights @ scan.ravel())

    def target(index):
        others = sum(true[other] * spills[other] for other in range(5) if other != index)
        return masks[index] * (scan - others) / np.maximum(spills[index], 1e-9)

    def inside(image):
        return sum(m * blur(m * image) / np.maximum(s, 1e-9) for m, s in zip(masks, spills, strict=True))

    if method in ("gtm", "labbe"):
        return true[LABELS]
    if method == "mg":
        return target(1)
    if method == "mtc":
        return sum(map(target, range(5)))
    start = scan * true[LABELS] / blur(true[LABELS]) if "rbv" in method else scan
    estimate, spread = start, inside if "rbv" in method else blur
    for _ in range(4):
        if method == "iy":
            painted = np.array([estimate[label == LABELS].mean() for label in range(5)])[LABELS]
            estimate = scan * painted / blur(painted)
        elif method.endswith("rl"):
            estimate = estimate * spread(start / spread(estimate))
        elif method.endswith("vc"):
            estimate = np.maximum(estimate + 1.5 * spread(start - spread(estimate)), 0)
    return estimate


@pytest.mark.parametrize(
    "method", ["gtm", "labbe", "rbv", "labbe+rbv", "iy", "mtc", "mg", "rl", "vc", "rbv+rl", "rbv+vc"]
)
def test_noisy_scan_gives_the_textbook_result(method):
    scan = np.maximum(NOISY, 0.01)
    np.testing.assert_allclose(correct(method, scan, iterations=4).data, textbook(method, scan), atol=2e-3)


def test_stc_explains_each_voxel_by_its_own_recovery_and_the_spill_of_the_others():
    corrected = correct("stc", NOISY, iterations=60).data
    for label in range(5):
        own = label == LABELS
        seen = corrected * blur(own) + blur(corrected * ~own)
        np.testing.assert_allclose(seen[own], NOISY[own], atol=1e-3)


@pytest.mark.parametrize("method", ["gtm", "labbe", "mtc", "stc", "rbv+vc"])
def test_thin_and_scattered_regions_are_recovered(method):
    labels = np.zeros((90, 80, 40), np.uint8)
    labels[2:6, 2:6, 2:6] = labels[80:85, 70:74, 30:34] = 1
    labels[np.arange(8, 78), np.arange(8, 78), 10:14] = 2
    labels[6:9, 2:6, 2:6] = 3
    corrected = correct(method, blur(UPTAKES[labels]), labels)
    np.testing.assert_allclose(corrected.data, UPTAKES[labels], rtol=2e-3)


def test_mg_takes_several_grey_labels_as_one_tissue():
    labels = np.where((LABELS == 1) & (np.indices(SHAPE)[0] > 15), 1007, LABELS.astype(int))
    corrected = correct("mg", regions=labels, grey="1, 1000-2035")

    np.testing.assert_allclose(corrected.data, 8 * (LABELS == 1), atol=1e-3)
    np.testing.assert_allclose(means(corrected), [*UPTAKES, 8], rtol=1e-3)


def test_mg_finds_grey_matter_by_its_name_and_does_not_take_any_lowest_label_for_it():
    scan, labels = Image(SCAN, AFFINE), np.choose(LABELS, [0, 42, 2, 10, 24])
    named = regions_of(Image(labels, AFFINE), scan, {2: "WM", 42: "Gray Matter"})[0]
    corrected = petjoint.pvc(scan, named, method="mg", fwhm_mm=FWHM_MM)

    np.testing.assert_allclose(corrected.data, 8 * (LABELS == 1), atol=1e-3)
    with pytest.raises(PetjointError, match="--grey, out of regions 2, 10, 24, 42"):
        correct("mg", regions=labels)


def test_van_cittert_stops_when_its_update_is_small():
    steps = [SCAN] + [correct("vc", regions=None, iterations=n).data for n in range(1, 11)]
    updates = np.linalg.norm(np.diff(steps, axis=0).reshape(10, -1), axis=1) / np.linalg.norm(SCAN)
    last = 1 + np.argmax(updates < 0.02)

    assert 1 < last < 10
    np.testing.assert_array_equal(correct("vc", regions=None, stop=0.02).data, steps[last])


def test_van_cittert_options():
    scan = blur(8.0 * (LABELS == 3))
    once = correct("vc", scan, None, iterations=1, alpha=0.7, allow_negative=True).data

    assert once.min() < 0
    np.testing.assert_allclose(once, scan + 0.7 * blur(scan - blur(scan)), atol=1e-5)


@pytest.mark.parametrize("method", [*REGION_BASED, "rl", "vc", "iy+rl", "mtc+vc"])
def test_output_stays_bounded_beside_zeros_and_negatives(method):
    scan = NOISY - 1.2
    scan[:, 22:] = 0
    corrected = correct(method, scan, iterations=300)

    assert np.isfinite(means(corrected)).all()
    assert np.abs(corrected.data).max() < 30 * scan.max()


def test_stc_converges_between_interleaved_sheets():
    labels = (np.indices(SHAPE)[0] // 2 % 3).astype(np.uint8)
    corrected = correct("stc", blur(UPTAKES[labels]), labels, iterations=200)
    np.testing.assert_allclose(corrected.data, UPTAKES[labels], rtol=0.01)


@given(
    method=st.sampled_from([*REGION_BASED, "rl", "vc", "rbv+rl"]),
    scale=st.sampled_from([1e-12, 1e-8, 3e4, 1e20]),
)
def test_results_follow_the_scale_of_the_scan(method, scale):
    np.testing.assert_allclose(
        correct(method, NOISY * scale).data / scale, correct(method, NOISY).data, atol=5e-3
    )


def test_a_region_that_reaches_into_nan_keeps_its_mean():
    scan = SCAN.copy()
    scan[:, :, :10] = np.nan
    corrected = correct("gtm", scan)

    assert means(corrected)[1:3].tolist() == pytest.approx(UPTAKES[1:3], rel=0.08)
    assert any("NaN voxels were left out" in note for note in corrected.notes)


def test_clipping_is_reported():
    assert any("below 0" in note for note in correct("rl", NOISY - 1, None).notes)
    assert any("region 4" in note for note in correct("rbv", SCAN - 0.7).notes)
    assert correct("rbv").notes == ()


@pytest.mark.parametrize(
    "regions",
    [
        LABELS + np.random.default_rng(0).uniform(-1e-4, 1e-4, SHAPE),
        MASKS[..., 1:] * 1.005,
        MASKS[..., 1:] - 1e-6,
    ],
)
def test_rounding_in_labels_and_fractions_changes_nothing(regions):
    corrected = correct("gtm", regions=regions)
    np.testing.assert_allclose(means(corrected), UPTAKES, rtol=1e-3)
    assert corrected.notes == ()


def test_masks_that_cover_the_image_but_for_rounding_get_no_background():
    masks = np.floor(ndimage.gaussian_filter(MASKS, (0.6, 0.6, 0.6, 0)) * 255) / 255
    corrected = correct("gtm", blur(masks @ UPTAKES / masks.sum(axis=-1)), masks)

    assert [row["label"] for row in corrected.table] == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(means(corrected), UPTAKES, rtol=1e-3)


def test_empty_region_is_named_and_keeps_its_row():
    corrected = correct("rbv", regions=np.insert(MASKS[..., 1:], 1, 0, axis=3))

    assert any("2" in note for note in corrected.notes)
    found = [row["mean_corrected"] for row in corrected.table]
    assert found.pop(1) is None and found == pytest.approx([8, 2, 12, 0.5, 1], 1e-3)


def test_slight_overlap_is_shared_out():
    masks = MASKS[..., 1:].copy()
    masks[2:5, 10:14, 2:5, 0] = 1
    corrected = correct("gtm", regions=masks)

    assert any("overlap in 12 voxels" in note for note in corrected.notes)
    assert sum(row["volume_ml"] for row in corrected.table) == pytest.approx(LABELS.size * 0.012)


def test_probabilities_are_shared_out_a_little_over_one_and_refused_far_over_it():
    maps = 0.9 * MASKS + 0.05
    np.testing.assert_allclose(
        means(correct("gtm", regions=maps)), means(correct("gtm", regions=maps / 1.15)), 1e-3
    )
    masks = MASKS.copy()
    masks[..., 0].flat[np.flatnonzero(MASKS[..., 1])[::4]] = 1
    with pytest.raises(PetjointError, match="overlap"):
        correct("gtm", regions=masks)


@pytest.mark.parametrize("method", ["gtm", "labbe", "iy"])
@pytest.mark.parametrize("share", [0.5, 1.0])
def test_copies_of_a_region_are_refused_by_name(method, share):
    masks = MASKS[..., [1, 2, 3, 3]] * [1, 1, share, share]
    with pytest.raises(PetjointError, match=r"Cannot tell apart regions 3, 4\b[,:] (at|which)"):
        correct(method, regions=masks)


def test_regions_finer_than_the_resolution_are_named():
    labels = np.where(LABELS == 2, 5 + np.indices(SHAPE).sum(axis=0) % 2, LABELS)
    assert any(
        "mostly noise" in note and "regions 5, 6." in note for note in correct("gtm", regions=labels).notes
    )


def test_region_too_small_to_trust_is_named():
    labels = LABELS.copy()
    labels[30, 25, 20] = 9
    corrected = petjoint.pvc(Image(SCAN, AFFINE), Image(labels, AFFINE), method="gtm", fwhm_mm=12)
    assert "unresolved" in corrected.table[4].flags and "mostly noise" in corrected.notes[0]


@pytest.mark.parametrize("method", ["gtm", "rbv", "iy", "mtc", "mg", "stc", "rl", "vc", "rbv+rl"])
def test_dynamic_scan_is_corrected_frame_by_frame_with_one_matrix(method, monkeypatch):
    frames = [np.zeros(SHAPE), NOISY, 3 * SCAN]
    singles = [correct(method, frame) for frame in frames[1:]]
    built, build = [], corrector.TrueMeans
    monkeypatch.setattr(corrector, "TrueMeans", lambda *a, **k: built.append(1) or build(*a, **k))
    scan = Image(np.stack(frames, -1), AFFINE, "Bq/mL", FrameTimes((0, 10, 30), (10, 20, 60)))

    corrected = petjoint.pvc(scan, Image(LABELS, AFFINE), method=method, fwhm_mm=FWHM_MM)

    assert len(built) <= 1 and corrected.frames == scan.frames
    np.testing.assert_array_equal(corrected.data, np.stack([frames[0], *[one.data for one in singles]], -1))
    last = [row for row in corrected.table if row["frame"] == 3]
    assert [row["mean_corrected"] for row in last] == [row["mean_corrected"] for row in singles[1].table]
    assert (last[0]["start_s"], last[0]["duration_s"], last[0]["unit"]) == (30, 60, "Bq/mL")


@pytest.mark.parametrize("source", ["image", "list"])
def test_axis_order_changes_nothing(source, tmp_path):
    turn = np.array([[0, -1, 0, SHAPE[0] - 1], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    scan, regions = Image(NOISY[::-1].transpose(2, 0, 1), AFFINE @ turn), Image(LABELS, AFFINE)
    if source == "list":
        petjoint.write(regions, tmp_path / "labels.nii")
        regions = petjoint.read_regions(tmp_path / "labels.nii", scan)

    corrected = petjoint.pvc(scan, regions, method="rbv", fwhm_mm=FWHM_MM)

    np.testing.assert_allclose(corrected.data.transpose(1, 2, 0)[::-1], correct("rbv", NOISY).data, atol=1e-5)


def test_labels_on_a_finer_grid_give_fractions():
    fine = np.roll(LABELS.repeat(2, 0), 1, axis=0)
    affine = AFFINE @ [[0.5, 0, 0, -0.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    scan = blur(UPTAKES[fine].reshape(SHAPE[0], 2, *SHAPE[1:]).mean(axis=1))
    corrected = petjoint.pvc(Image(scan, AFFINE), Image(fine, affine), method="iy", fwhm_mm=FWHM_MM)
    np.testing.assert_allclose(means(corrected), UPTAKES, rtol=1e-3)


def test_thread_count_changes_nothing_and_inputs_stay():
    scan, labels = np.tile(NOISY, (3, 2, 2)).astype(np.float32), np.tile(LABELS, (3, 2, 2))
    before = scan.copy()
    one, three = (correct("stc+vc", scan, labels, threads=threads) for threads in (1, 3))

    np.testing.assert_array_equal(one.data, three.data)
    np.testing.assert_array_equal(scan, before)
    assert one.table == three.table


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    petjoint.write(Image(SCAN.astype(np.float32), AFFINE), "pet.nii.gz")
    petjoint.write(Image(LABELS, AFFINE), "labels.nii.gz")
    return tmp_path


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_command_writes_image_and_means(command, files):
    line = "pvc pet.nii.gz -o out.nii.gz --method RBV --fwhm 6,5,7 --regions labels.nii.gz --iterations 5"
    status, _, messages = command(*line.split())

    assert status == 0 and "iterations has no effect" in messages
    np.testing.assert_allclose(petjoint.read("out.nii.gz").data, UPTAKES[LABELS], rtol=1e-3)
    rows = table(files / "out_means.csv")
    assert [(row["label"], row["name"]) for row in rows[-2:]] == [("4", ""), ("0", "background")]
    assert float(rows[2]["mean_corrected"]) == pytest.approx(12, 1e-3)
    assert float(rows[2]["mean"]) == pytest.approx(SCAN[LABELS == 3].mean(), 1e-4)
    assert float(rows[2]["volume_ml"]) == pytest.approx(48 * 0.012)


def test_one_of_nested_regions_can_be_picked(command, files):
    petjoint.write(Image(np.stack([LABELS > 0, LABELS == 3], axis=3), AFFINE), "nested.nii")
    (files / "nested.tsv").write_text("index\tname\n1\tBody\n2\tGTV\n")
    start = "pvc", "pet.nii.gz", "-o", "out.csv", "--method", "stc", "--fwhm", "6,5,7", "--regions"

    assert "FILE:NAME" in command(*start, "nested.nii")[2]
    assert command(*start, "nested.nii:gtv")[0] == 0
    assert float(table(files / "out.csv")[0]["mean_corrected"]) == pytest.approx(12, 0.01)
    assert [row.name for row in petjoint.measure(Image(SCAN, AFFINE), "nested.nii:2").table] == ["GTV"]


def test_command_writes_means_alone(command, files):
    line = "pvc pet.nii.gz -o out.csv --method gtm --fwhm 6,5,7 --regions labels.nii.gz"
    assert command(*line.split())[0] == 0

    assert {path.name for path in files.glob("out*")} == {"out.csv", "out_provenance.json"}
    assert [float(row["mean_corrected"]) for row in table(files / "out.csv")] == pytest.approx(
        [8, 2, 12, 0.5, 1], 1e-3
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o o.nii --method rbv --fwhm 6", "needs regions"),
        ("-o o.nii --method rl", "--fwhm"),
        ("-o o.nii --fwhm 6", "--method"),
        ("-o o.csv --method rl --fwhm 6", "--regions"),
        ("-o o.txt --method gtm --fwhm 6 --regions labels.nii.gz", ".csv"),
        ("-o labels.nii.gz --method gtm --fwhm 6 --regions labels.nii.gz", "is an input"),
        ("-o labels.nii.gz --method gtm --fwhm 6 --regions labels.nii.gz:1", "is an input"),
        ("-o o.nii --method gtm --fwhm 6 --regions labels.nii.gz:1,GTV", "no region 'GTV'"),
        ("-o o.nii --method yang --fwhm 6", "no method"),
        ("-o o.nii --method gtm+vc --fwhm 6", "no method"),
        ("-o o.nii --method rl+vc --fwhm 6", "no method"),
        ("-o o.nii --method labbe+iy --fwhm 6", "no method"),
        ("-o o.nii --method rl --fwhm 6 --iterations 0", "iterations is 0"),
        ("-o o.nii --method vc --fwhm 6 --alpha 2.5", "below 2"),
        ("-o o.nii --method mg --fwhm 6 --regions labels.nii.gz --grey 1,7", "label 7"),
        ("-o o.nii --method mg --fwhm 6 --regions labels.nii.gz --grey cortex", "grey matter labels"),
    ],
)
def test_command_refuses_and_writes_nothing(command, files, options, cause):
    status, _, messages = command("pvc", "pet.nii.gz", *options.split())

    assert status != 0 and cause in messages
    assert len(list(files.iterdir())) == 2


@pytest.mark.parametrize("method", ["gtm", "labbe"])
def test_standard_errors_match_the_spread_over_noise(method):
    tables = []
    for seed in range(60):
        noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 0.7)
        tables.append(correct(method, SCAN + 0.2 * np.sqrt(SCAN) * noise / noise.std(), threads=1).table)
    spread = np.std([[row.mean_corrected for row in table] for table in tables], axis=0, ddof=1)
    stated = np.mean([[row.mean_corrected_se for row in table] for table in tables], axis=0)
    np.testing.assert_allclose(stated, spread, rtol=0.3)


def test_a_region_that_cannot_be_resolved_is_flagged():
    labels = LABELS.copy()
    labels[10:12, 2, 2] = 6
    corrected = correct("gtm", NOISY, labels)
    assert {row.label: row.flags for row in corrected.table if row.flags}.keys() == {6}
    assert "unresolved" in corrected.table[4].flags and "region 6." in corrected.notes[0]


def test_a_region_that_is_corrected_to_below_zero_is_flagged():
    labels = np.where(ndimage.binary_dilation(LABELS == 3) & (LABELS == 0), 5, LABELS)
    corrected = petjoint.pvc(Image(SCAN, AFFINE), Image(labels, AFFINE), method="gtm", fwhm_mm=9)
    rim = corrected.table[4]
    assert rim.mean > 1 > 0 > rim.mean_corrected and "negative" in rim.flags
    assert any("below 0" in note and "5" in note for note in corrected.notes)


def test_means_are_exact_among_more_regions_than_are_neighbours():
    labels = 1 + np.ravel_multi_index(tuple(np.indices(SHAPE) // 4), (9, 8, 6))
    uptakes = np.random.default_rng(0).uniform(1, 8, labels.max() + 1)
    np.testing.assert_allclose(means(correct("gtm", blur(uptakes[labels]), labels)), uptakes[1:], rtol=1e-3)


def test_merged_regions_are_solved_as_one_and_give_the_reference():
    split = np.where((LABELS == 2) & (np.indices(SHAPE)[0] > 12), 7, LABELS)
    frames = np.stack([0 * SCAN, SCAN, 3 * SCAN], axis=-1)
    table = correct("gtm", frames, split, merge="core=2,5-9", reference="Core").table
    assert [(row.label, row.name) for row in table[:3]] == [(1, ""), (2, "core"), (3, "")]
    assert [row.suvr for row in table[:5]] == [None] * 5
    assert [row.suvr for row in table[5:]] == pytest.approx([4, 1, 6, 0.25, 0.5] * 2, rel=1e-3)
