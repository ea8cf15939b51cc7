"""The loop, and what it finds on simulated scans."""

from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import from_matvec
from overlap import dice
from scipy import ndimage

import petjoint
from petjoint import Image, PetjointError, Steps
from petjoint.correction.tissue import no_correction
from petjoint.model.edits import Edit, Edits
from petjoint.restoration.denoising import NOT_DENOISED, no_denoising


@pytest.fixture(scope="module")
def nema():
    return petjoint.simulate("nema", seed=11)


@pytest.fixture(scope="module")
def result(nema):
    return petjoint.run(nema.scan, nema.psf)


def matched(simulation, result):
    """Each true lesion with its own row, and their Dice."""
    pairs, rows = [], {row.label: row for row in result.table}
    for true in simulation.table:
        inside = simulation.lesions.data == true.label
        label = np.bincount(result.lesions.data[inside], minlength=2)[1:].argmax() + 1
        pairs.append((true, rows[label], dice(inside, result.lesions.data == label)))
    assert min(overlap for *_, overlap in pairs) > 0.5
    assert len({row.label for _, row, _ in pairs}) == len(pairs)
    return pairs


def error(image, truth, where):
    return np.sqrt(np.mean((image.data - truth.data)[where] ** 2))


def test_spheres_are_found_and_their_uptake_recovered(nema, result):
    pairs = matched(nema, result)
    assert len(result.table) == 6
    assert np.mean([overlap for *_, overlap in pairs]) > 0.92
    for true, row, _ in pairs:
        assert row.mean < 0.86 * true.mean
        assert row.mean_corrected_low < true.mean < row.mean_corrected_high
        if true.volume_ml > 2:
            assert row.mean_corrected == pytest.approx(true.mean, rel=0.07)
            assert row.volume_ml == pytest.approx(true.volume_ml, rel=0.12)
            assert [row.x_mm, row.y_mm, row.z_mm] == pytest.approx(true.centre_mm, abs=0.5)


def test_denoising_flattens_the_background_and_keeps_the_resolution(nema, result):
    flat, hot = nema.flat.data > 0, nema.lesions.data > 0
    assert result.denoised.data[flat].std() < nema.scan.data[flat].std() / 8
    assert error(result.denoised, nema.noiseless, hot) < 0.45 * error(nema.scan, nema.noiseless, hot)


def test_correction_keeps_the_total_and_neither_rings_nor_overshoots(nema, result):
    corrected, hot = result.corrected.data, nema.lesions.data > 0
    around = ndimage.binary_dilation(hot, iterations=4)
    assert corrected.sum() == pytest.approx(nema.scan.data.sum(), rel=0.01)
    assert error(result.corrected, nema.activity, around) < 0.4 * error(nema.scan, nema.activity, around)
    beside = around & ~ndimage.binary_dilation(hot) & np.isclose(nema.activity.data, nema.background)
    assert corrected[beside] == pytest.approx(nema.background, rel=0.2)
    assert corrected[nema.lesions.data == 1].max() < 1.1 * nema.table[0].mean


def test_weights_add_up_to_one_and_the_loop_ends_on_dice(result):
    *earlier, last = result.iterations
    assert earlier[0].dice < last.dice and 0.95 < last.dice < 1
    assert [each.correction_weight for each in earlier] == pytest.approx(
        [0.2 * each.dice for each in earlier]
    )
    assert sum(each.correction_weight for each in result.iterations) == pytest.approx(1)
    assert result.warnings == ()


def test_reaching_the_cap_first_is_reported(nema):
    capped = petjoint.run(nema.scan, nema.psf, max_step=0.6, stop_dice=1, max_iterations=3)
    assert capped.iterations[-1].correction_weight == pytest.approx(0)
    assert sum(each.correction_weight for each in capped.iterations) == pytest.approx(1)
    assert "used up in iteration 2" in capped.warnings[0]
    assert "not settled after 3" in capped.warnings[1]


@pytest.mark.parametrize("steps", [Steps(denoiser=no_denoising), Steps(corrector=no_correction)])
def test_switching_a_step_off_changes_the_classes(nema, result, steps):
    without = petjoint.run(nema.scan, nema.psf, steps=steps)
    assert np.count_nonzero(without.classes.data != result.classes.data) > 1000


def test_k_means_serves_as_well(nema, result):
    other = petjoint.run(nema.scan, nema.psf, segmenter="kmeans")
    assert other.histogram.class_thresholds != result.histogram.class_thresholds
    assert [row.volume_ml for row in other.table] == pytest.approx(
        [row.volume_ml for row in result.table], rel=0.03
    )


def test_thread_count_changes_nothing(nema):
    one, three = (petjoint.run(nema.scan, nema.psf, threads=threads) for threads in (1, 3))
    assert one.table == three.table
    np.testing.assert_array_equal(one.corrected.data, three.corrected.data)


def reordered(scan):
    swap = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [-1, 0, 0, scan.data.shape[2] - 1], [0, 0, 0, 1]])
    return Image(scan.data.transpose(2, 0, 1)[::-1], scan.affine @ swap)


@pytest.mark.parametrize(
    "change",
    [
        lambda scan: replace(scan, data=scan.data * 1e-8),
        lambda scan: replace(scan, data=scan.data.astype(float) * 1e8),
        lambda scan: replace(scan, data=np.round(scan.data / 4).astype(np.int16)),
        lambda scan: replace(scan, data=np.where(scan.data < 200, np.nan, scan.data)),
        reordered,
    ],
    ids=["tiny", "huge", "integer", "nan air", "axes"],
)
def test_the_same_lesions_whatever_the_storage(nema, result, change):
    other = petjoint.run(change(nema.scan), nema.psf)
    assert [row.volume_ml for row in other.table] == pytest.approx(
        [row.volume_ml for row in result.table], rel=0.02
    )
    assert [row.x_mm for row in other.table] == pytest.approx([row.x_mm for row in result.table], abs=0.1)


@pytest.mark.parametrize(("kind", "organs"), [("tumours", 0), ("lung", 1), ("small-spheres", 0)])
def test_uneven_touching_and_tiny_lesions(kind, organs):
    simulation = petjoint.simulate(kind, seed=12)
    found = petjoint.run(simulation.scan, simulation.psf)
    # A focus that hardly exceeds typical tissue is not sought.
    peaks = ndimage.maximum(
        simulation.noiseless.data, simulation.lesions.data, [true.label for true in simulation.table]
    )
    sought = [
        true for true, peak in zip(simulation.table, peaks, strict=True) if peak > 2 * simulation.background
    ]
    pairs = matched(replace(simulation, table=sought), found)
    assert 0.8 * len(simulation.table) <= len(pairs) <= len(found.table) - organs <= len(simulation.table)
    assert np.median([abs(row.mean_corrected / true.mean - 1) for true, row, _ in pairs]) < 0.1
    assert (
        np.mean([row.mean_corrected_low < true.mean < row.mean_corrected_high for true, row, _ in pairs])
        >= 0.75
    )


def test_overshoot_is_not_read_as_uptake():
    simulation = petjoint.simulate("nema", seed=13, contrast=8, overshoot=True)
    found = petjoint.phantom(simulation.scan).run
    assert NOT_DENOISED not in found.warnings
    assert found.table[0].max > 1.1 * simulation.table[0].mean
    for true, row, _ in matched(simulation, found)[:5]:
        assert row.mean_corrected == pytest.approx(true.mean, rel=0.1)


def test_a_small_lesion_does_not_pass_for_smooth_noise():
    simulation = petjoint.simulate("nema", seed=300, contrast=8, overshoot=True)
    smallest = simulation.lesions.data == 6
    peak = petjoint.denoise(simulation.scan).data[smallest].max()
    assert peak == pytest.approx(simulation.noiseless.data[smallest].max(), rel=0.12)
    assert len(petjoint.run(simulation.scan, simulation.psf).table) == 6


def test_a_necrotic_core_belongs_to_its_lesion_though_the_rim_is_open():
    x, y, z = np.indices((48, 48, 48)) - 23.5
    radius = np.sqrt(x**2 + y**2 + z**2)
    ball, rim = radius < 13, (radius > 9) & (x + y < 9)
    image = ndimage.gaussian_filter(1 + 7.0 * (ball & rim), 1)
    found = petjoint.run(Image(image, np.diag([3, 3, 3, 1.0])), 7)
    (row,) = found.table
    assert found.lesions.data[(radius < 9) & (x + y < 4)].mean() > 0.95
    assert row.volume_ml_high > 1.1 * row.volume_ml
    assert row.active_volume_ml == pytest.approx(0.027 * np.count_nonzero(ball & rim), rel=0.2)
    assert row.mean_corrected < 0.75 * 8 < row.active_mean_corrected < 8


def mass_with_a_hot_spot(uptake):
    x, y, z = 4 * (np.indices((72, 72, 72)) - 35.5)
    mass, spot = np.sqrt(x**2 + y**2 + (z / 1.5) ** 2) < 45, np.sqrt(x**2 + y**2 + (z - 30) ** 2) < 12
    image = ndimage.gaussian_filter(1 + (uptake - 1) * mass, 2) + ndimage.gaussian_filter(20.0 * spot, 0.7)
    return Image(image, from_matvec(4 * np.eye(3), [-142] * 3)), mass


def test_a_soft_mass_is_not_lost_to_a_sharp_spot_inside_it():
    scan, mass = mass_with_a_hot_spot(4.5)
    assert dice(petjoint.run(scan, 7).lesions.data > 0, mass) > 0.9


def test_a_mass_that_passes_for_an_organ_can_be_added():
    scan, mass = mass_with_a_hot_spot(2.0)
    assert len(petjoint.run(scan, 7).table) == 1
    added = petjoint.run(scan, 7, edits=Edits((Edit("add", [(0, 0, 0), (0, 0, -66)]),)))
    assert added.reviewed
    assert len(added.table) == 2
    assert dice(added.lesions.data > 0, mass) > 0.9


def test_a_faint_lesion_among_uneven_uptake_has_a_wider_interval():
    x, y, z = np.indices((40, 40, 40)) - 19.5
    ball, widths = np.sqrt(x**2 + y**2 + z**2) < 4, []
    for slope in (0, 0.11):
        image = ndimage.gaussian_filter(np.maximum(1 + slope * x, 0.2) + 4.0 * ball, 1)
        (row,) = petjoint.run(Image(image, np.diag([3, 3, 3, 1.0])), 7).table
        widths.append(np.log(row.total_corrected_high / row.total_corrected_low))
    assert widths[1] > 1.1 * widths[0]


def test_a_less_certain_fwhm_widens_the_intervals(nema, result):
    unsure = petjoint.run(nema.scan, nema.psf, fwhm_sd_percent=15)
    for narrow, wide in zip(result.table[3:], unsure.table[3:], strict=True):
        assert (
            wide.mean_corrected_high / wide.mean_corrected_low
            > narrow.mean_corrected_high / narrow.mean_corrected_low
        )


def test_flags_name_what_weakens_a_number(nema, result):
    assert result.table[0].flags == ()
    blurry = petjoint.simulate("nema", seed=11, fwhm_mm=9, contrast=10)
    assert "too small to resolve" in petjoint.run(blurry.scan, blurry.psf).table[-1].flags
    middle = int(np.argwhere(nema.lesions.data > 0)[:, 2].mean())
    halved = petjoint.run(replace(nema.scan, data=nema.scan.data[:, :, :middle]), nema.psf)
    assert "cut by the image's edge" in halved.table[0].flags


@pytest.mark.parametrize("fwhm_mm", [5.0, 8.5])
def test_resolution_is_estimated(fwhm_mm):
    simulation = petjoint.simulate("nema", seed=14, fwhm_mm=fwhm_mm, contrast=6)
    found = petjoint.run(simulation.scan)
    assert found.psf.fwhm_mm == pytest.approx([fwhm_mm] * 3, rel=0.1)
    assert (found.psf.origin, found.psf.relative_sd > 0.05) == ("estimated", True)
    assert [warning[:17] for warning in found.warnings] == ["No FWHM was given"]


@pytest.mark.parametrize(("factor", "looks"), [(0.55, "blurrier"), (1.7, "sharper")])
def test_a_clearly_wrong_fwhm_is_questioned(nema, factor, looks):
    assert looks in petjoint.run(nema.scan, factor * np.array(nema.psf.fwhm_mm)).warnings[-1]


def test_a_scan_without_lesions_has_none_and_cannot_tell_its_resolution():
    empty = petjoint.simulate("nema", seed=15, contrast=1, noise=0.25)
    assert petjoint.run(empty.scan, empty.psf).table == ()
    with pytest.raises(PetjointError, match="--fwhm"):
        petjoint.run(empty.scan)


def test_a_denoiser_may_return_any_memory_order(nema):
    tables = [
        petjoint.run(
            nema.scan,
            nema.psf,
            steps=Steps(denoiser=lambda scene, order=order: lambda _: scene.smooth.copy(order)),
        ).table
        for order in "CF"
    ]
    assert len(tables[0]) >= 5
    assert [row.volume_ml for row in tables[1]] == pytest.approx([row.volume_ml for row in tables[0]])


def test_a_core_that_two_rims_enclose_is_counted_once():
    x, y, z = np.indices((64, 64, 64)) - 31.5
    radius = np.sqrt(x**2 + y**2 + z**2)
    outer, inner = (radius > 17) & (radius < 20) & (x < 12), (radius > 9) & (radius < 12) & (x < 7)
    found = petjoint.run(
        Image(ndimage.gaussian_filter(1 + 7.0 * (outer | inner), 1), np.diag([2, 2, 2, 1])), 4.7
    )
    filled = np.zeros(radius.shape)
    for fractions in found.fractions:
        filled[fractions.box] += fractions.values
    assert filled[radius < 7].min() > 0.99
    assert filled.max() <= 1
