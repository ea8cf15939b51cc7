"""What is found in a limb whose normal uptake varies, and how little harmless changes move it."""

import numpy as np
import pytest
from nibabel.affines import from_matvec
from overlap import dice
from scipy import ndimage

import petjoint
from petjoint import Edit, Edits, Image
from petjoint.lesions.detection.mild_organs import Outline, without_organs
from petjoint.lesions.detection.outlines import fill_core
from petjoint.model.patch import Patch

SHAPE, VOXEL_MM, FWHM_MM = (56, 56, 64), 4.0, 7.5
GRID = from_matvec(VOXEL_MM * np.eye(3), -VOXEL_MM * (np.array(SHAPE) - 1) / 2)
X, Y, Z = VOXEL_MM * (np.indices(SHAPE) - (np.reshape(SHAPE, (3, 1, 1, 1)) - 1) / 2)
LIMB = np.hypot(X, Y) < 95


def field(sigma_vox, seed):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), sigma_vox)
    return values / values.std()


def ball(radius_mm, x=0, y=0, z=0):
    return np.sqrt((X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2) < radius_mm


def scan_with(added, unevenness=0.15):
    activity = 0.6 * LIMB * np.exp(unevenness * field(2.5, 0)) + added
    blurred = ndimage.gaussian_filter(activity, FWHM_MM / 2.355 / VOXEL_MM) + 0.005
    return np.maximum(blurred + 0.13 * np.sqrt(blurred) * field(0.6, 1), 1e-4).astype(np.float32)


def run(values, affine=GRID, **options):
    return petjoint.run(Image(values, affine, unit="SUVbw"), FWHM_MM, **options)


@pytest.fixture(scope="module")
def tumour():
    rim = (ball(32) | ball(22, 20, 0, 25)) & ~ball(15)
    values = scan_with(5 * rim * np.exp(0.3 * field(2, 2)))
    (row,) = run(values).table
    return values, row


def resampled(values, order):
    finer = GRID @ from_matvec(np.eye(3) / 2, [-0.25] * 3)
    return ndimage.zoom(values, 2, order=order, mode="nearest", grid_mode=True), finer


def beside_a_urine_bag(values):
    wide = np.pad(values, ((0, 30), (0, 0), (0, 0)))
    wide[60:] += 40 * ndimage.gaussian_filter(ball(45)[15:41].astype(np.float32), 0.8)
    return wide, GRID


CHANGES = {
    "2 mm, linear": lambda values: resampled(values, 1),
    "2 mm, nearest": lambda values: resampled(values, 0),
    "low values zeroed": lambda values: (values * (values > 0.6), GRID),
    "masked": lambda values: (values * ball(70), GRID),
    "cropped": lambda values: (values[15:44, 15:41, 19:48], GRID @ from_matvec(np.eye(3), (15, 15, 19))),
    "rounded": lambda values: (np.round(values / 0.005) * 0.005, GRID),
    "urine bag": beside_a_urine_bag,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_harmless_change_leaves_the_tumour_as_it_was(tumour, change):
    values, before = tumour
    changed, affine = CHANGES[change](values)
    result = run(changed, affine)
    (after,) = (row for row in result.table if row.x_mm < 100)
    assert after.volume_ml == pytest.approx(before.volume_ml, rel=0.05)
    assert after.mean_corrected == pytest.approx(before.mean_corrected, rel=0.05)
    assert (after.x_mm, after.z_mm) == pytest.approx((before.x_mm, before.z_mm), abs=1)
    assert np.count_nonzero(result.lesions.data == after.label) * result.scan.voxel_ml == pytest.approx(
        after.volume_ml, rel=0.05
    )
    assert after.max == changed[result.lesions.data == after.label].max().astype(np.float32)
    assert not result.denoised.data[changed == 0].any() and not result.corrected.data[changed == 0].any()


def test_normal_variation_is_no_lesion():
    result = run(scan_with(0))
    assert result.table == result.excluded == ()


@pytest.mark.parametrize(
    "shape",
    [
        (np.hypot(X - 30 * np.sin(Z / 40), Y) < 7) & (abs(Z) < 90),
        (abs(np.hypot(X, Y) - 60) < 5) & (X > 20) & (abs(Z) < 45),
        np.any([ball(11, 0, 0, z) for z in range(-54, 55, 18)], axis=0),
    ],
    ids=["tube", "plaque", "chain of nodes"],
)
def test_a_slender_lesion_stays_whole(shape):
    result = run(scan_with(6 * shape * np.exp(0.1 * field(2, 3))))
    assert len(result.table) == 1
    assert dice(result.lesions.data > 0, shape) > 0.75


def test_widespread_foci_are_not_taken_for_noise():
    places = [(x, y, z) for x in range(-56, 57, 28) for y in range(-56, 57, 28) for z in range(-98, 99, 28)]
    result = run(scan_with(10 * np.any([ball(6.5, *place) for place in places], axis=0)))
    assert len(result.table) == len(places)


def test_confluent_disease_is_counted_and_what_it_surrounds_is_not():
    ribs = (abs(np.hypot(X, Y) - 70) < 7) & (Z % 36 < 14) & (abs(Z) < 100)
    bone = ribs | (np.hypot(X, Y + 60) < 26) & (abs(Z) < 115)
    counted = run(scan_with(4 * bone * np.exp(0.2 * field(2.5, 4)))).lesions.data > 0
    assert counted[bone].mean() > 0.9
    assert not counted[np.hypot(X, Y - 10) < 30].any()


def test_a_large_mild_mass_is_set_aside_with_a_word_and_one_click_counts_it():
    mass, focus = ball(53), ball(8, 20)
    values = scan_with(1.15 * mass + 5 * focus, unevenness=0.05)

    result = run(values)

    (lesion,), (aside,) = result.table, result.excluded
    assert (lesion.label, lesion.volume_ml) == (1, pytest.approx(focus.sum() * 0.064, rel=0.3))
    assert aside.volume_ml == pytest.approx(mass.sum() * 0.064, rel=0.2)
    assert any("as mild as a liver" in warning for warning in result.warnings)
    counted = run(values, edits=Edits((Edit("count", [(-20, 0, 0)]),)))
    assert counted.totals["volume_ml"] == pytest.approx(aside.volume_ml + lesion.volume_ml)


def test_a_bowl_is_filled_and_a_ring_is_not():
    shell = ball(40) & ~ball(30)
    assert fill_core(shell & (Z < 12))[ball(30) & (Z < 0)].all()
    assert not fill_core(shell & (abs(Z) < 6))[ball(20)].any()


def test_a_weaker_tumour_changes_no_lesion_far_from_it(shared_data):
    folder = shared_data / "bodies" / "real-sarcoma"
    scan, outline = (petjoint.read(folder / name) for name in ("pet.nii.gz", "lesions.nii.gz"))
    tumour = ndimage.binary_dilation(outline.data > 0, iterations=2)
    weaker = np.where(tumour & (scan.data > 0.7), (scan.data + 0.7) / 2, scan.data)
    edge_mm = (scan.affine[:3, :3] @ np.argwhere(tumour).T).T + scan.affine[:3, 3]

    def far_lesions(values):
        rows = run(values, scan.affine, keep_normal=True).table
        places = [np.array([row.x_mm, row.y_mm, row.z_mm]) for row in rows]
        far = [np.linalg.norm(edge_mm - place, axis=1).min() > 100 for place in places]
        figures = [
            (*place, row.volume_ml, row.mean_corrected) for place, row in zip(places, rows, strict=True)
        ]
        return np.array(figures)[far]

    before, after = far_lesions(scan.data), far_lesions(weaker)
    assert len(before) == len(after) > 10
    nearest = np.linalg.norm(before[:, None, :3] - after[:, :3], axis=2).argmin(axis=1)
    np.testing.assert_allclose(after[nearest, 3:], before[:, 3:], rtol=0.01)


@pytest.mark.parametrize("background_suv", [0.05, 1, 7])
def test_a_phantom_has_its_spheres_and_nothing_else_at_any_suv(background_suv):
    nema = petjoint.simulate("nema", seed=31, shape=(128, 96, 24))
    scan = Image(nema.scan.data * (background_suv / nema.background), nema.scan.affine, unit="SUVbw")
    result = petjoint.run(scan, nema.psf)
    assert (len(result.table), result.excluded) == (6, ())


@pytest.mark.parametrize(("unevenness", "node_suv"), [(0, 4.5), (0.25, 15)])
def test_a_hot_node_keeps_its_own_row_on_a_mild_band(unevenness, node_suv):
    band, node = (np.hypot(X, Y) < 24) & (abs(Z) < 70), ball(9, 8)
    result = run(scan_with(1.5 * band * np.exp(unevenness * field(2, 5)) + node_suv * node, unevenness=0.05))
    assert max(dice(result.lesions.data == row.label, node) for row in result.table) > 0.6


def test_a_lesion_that_was_outlined_with_an_organ_is_taken_out_of_it():
    x, y, z = np.ogrid[:40, :30, :30]
    organ, lesion = (
        np.sqrt((x - at) ** 2 + (y - 15) ** 2 + (z - 15) ** 2) < r for at, r in ((15, 11), (28, 3))
    )
    image = np.where(lesion, 9, 3 * organ).astype("f4")
    both = Outline(Patch.whole(image).box, organ | lesion, is_mild=True)

    def are_organs(outlines):
        return [image[each.box][each.rest].max() < 5 for each in outlines]

    (found,), (host,) = without_organs([both], image, are_organs)
    assert (found.within(both.box) == lesion).all() and (host.rest == organ & ~lesion).all()
