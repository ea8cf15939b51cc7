import csv
from dataclasses import replace

import numpy as np
import pytest
from small_scans import FWHM_MM, GRID, LARGE, SMALL, blurred

import petjoint
from petjoint import Image, PetjointError, Steps
from petjoint.correction.tissue import no_correction
from petjoint.model.image import FrameTimes
from petjoint.restoration.denoising import no_denoising
from petjoint.workflow.dynamic import sum_frames

# Tissue and the two lesions, which start colder than their surroundings.
TRUE = np.array([[0, 0, 0], [3, 1.5, 1], [2, 2, 2], [1, 5, 3], [0.8, 8, 7]])
TIMES = FrameTimes((0, 30, 90, 300, 900), (30, 60, 210, 600, 1200))
STEPS = Image(np.ones((2, 2, 2, 5)) * [1, 2, 3, 4, 5], GRID, "SUVbw", TIMES, {"uptake_time_s": 0.0})


@pytest.fixture(scope="module")
def scan():
    frames = np.stack([blurred(*means, seed=seed) for seed, means in enumerate(TRUE)], axis=3)
    return Image(frames, GRID, "SUVbw", TIMES)


@pytest.fixture(scope="module")
def frames(scan):
    return petjoint.run(scan, FWHM_MM)


def test_sum_weighs_frames_by_duration():
    assert sum_frames(STEPS).data == pytest.approx((30 + 120 + 630 + 2400 + 6000) / 2100)


@pytest.mark.parametrize("chosen", ["4-5", "4, 5", "4-", " 5;4 ", "4 – 5", [4, 5]])
def test_chosen_frames(chosen):
    summed = sum_frames(STEPS, chosen)
    assert summed.data == pytest.approx(8400 / 1800)
    assert (summed.acquisition["uptake_time_s"], summed.acquisition["summed_frames"]) == (300, [4, 5])


@pytest.mark.parametrize("chosen", ["0-2", "6", "3-2", "late", "", [], [1.5]])
def test_frames_that_do_not_exist_are_refused(chosen):
    with pytest.raises(PetjointError, match="from 1 to 5"):
        sum_frames(STEPS, chosen)


def test_unknown_durations_are_reported():
    summed = sum_frames(Image(STEPS.data, GRID))
    assert summed.data == pytest.approx(3)
    assert "same weight" in summed.notes[0]


def test_curves_follow_the_truth_as_the_contrast_turns_over(frames):
    corrected, measured = (
        np.reshape([getattr(point, name) for point in frames.curves], (2, 5)).T
        for name in ("mean_corrected", "mean")
    )
    assert corrected == pytest.approx(TRUE[:, 1:], rel=0.1, abs=1e-6)
    assert np.abs(corrected - TRUE[:, 1:]).sum() < np.abs(measured - TRUE[:, 1:]).sum() / 4


def test_curves_average_to_the_table(frames):
    curves = np.reshape([point.mean_corrected for point in frames.curves], (2, 5))
    assert np.average(curves, axis=1, weights=TIMES.duration_s) == pytest.approx(
        [row.mean_corrected for row in frames.table], rel=1e-3
    )


def test_each_frame_is_corrected_with_its_own_contrast(scan, frames):
    assert frames.corrected.data.shape == frames.denoised.data.shape == scan.data.shape
    assert frames.corrected.frames == TIMES
    for column, lesion in enumerate((LARGE, SMALL), 1):
        assert frames.corrected.data[lesion == 1].mean(axis=0) == pytest.approx(
            TRUE[:, column], rel=0.12, abs=1e-6
        )
    assert frames.corrected.data.sum(axis=(0, 1, 2)) == pytest.approx(scan.data.sum(axis=(0, 1, 2)), rel=0.02)


def test_command_writes_every_frame_and_a_row_a_lesion_and_frame(scan, command, tmp_path):
    petjoint.write(scan, tmp_path / "pet.nii.gz")
    status, _, messages = command("run", tmp_path / "pet.nii.gz", "--fwhm", FWHM_MM, "-o", tmp_path / "out")
    assert status == 0, messages
    assert petjoint.read(tmp_path / "out" / "corrected.nii.gz").data.shape == scan.data.shape
    with (tmp_path / "out" / "curves.csv").open() as file:
        rows = [(row["label"], row["frame"], row["start_s"]) for row in csv.DictReader(file)]
    assert rows == [
        (label, str(frame), str(start)) for label in "12" for frame, start in enumerate(TIMES.start_s, 1)
    ]


def test_scan_with_no_lesion_has_frames_and_no_curves():
    scan = Image(np.stack([blurred(level, level, level, seed=level) for level in (1, 2)], axis=3), GRID)
    frames = petjoint.run(scan, FWHM_MM)
    assert frames.curves == ()
    assert np.median(frames.corrected.data[15:25, 12:22], axis=(0, 1, 2)) == pytest.approx([1, 2], rel=0.03)


def with_first_frame(scan, first):
    return Image(np.concatenate([first[..., None], scan.data[..., 1:]], axis=3), GRID, "SUVbw", TIMES)


def test_a_frame_of_negative_noise_is_left_as_it_is(scan):
    before_injection = np.random.default_rng(0).normal(-0.02, 0.01, LARGE.shape).astype(np.float32)
    assert before_injection.max() > 0
    result = petjoint.run(with_first_frame(scan, before_injection), FWHM_MM)
    np.testing.assert_array_equal(result.denoised.data[..., 0], before_injection)
    assert len(result.table) == 2
    assert "1 frame " in result.warnings[-1]


def test_missing_voxels_in_a_frame_are_reported(scan):
    result = petjoint.run(with_first_frame(scan, np.where(LARGE == 1, np.nan, scan.data[..., 1])), FWHM_MM)
    assert f"{np.count_nonzero(LARGE == 1)} voxels were NaN" in result.warnings[0]


def test_one_frame_may_be_chosen_by_its_number():
    assert sum_frames(STEPS, 4).data == pytest.approx(4)


def test_each_point_has_an_interval_that_holds_the_truth_and_widens_with_noise(scan, frames):
    def ends(result):
        return np.reshape(
            [(each.mean_corrected_low, each.mean_corrected_high) for each in result.curves], (2, 5, 2)
        ).T

    low, high = ends(frames)
    assert ((low <= TRUE[:, 1:]) & (TRUE[:, 1:] <= high)).all()
    quiet, noisy = (
        np.ptp(
            ends(petjoint.run(with_first_frame(scan, blurred(*TRUE[2], noise=noise)), FWHM_MM))[:, 0], axis=0
        )
        for noise in (0.05, 0.5)
    )
    assert (noisy > 1.3 * quiet).all()


def test_frames_go_through_the_given_steps(scan):
    result = petjoint.run(scan, FWHM_MM, steps=Steps(denoiser=no_denoising, corrector=no_correction))
    np.testing.assert_allclose(result.corrected.data[LARGE > 0], scan.data[LARGE > 0], rtol=1e-4)


def test_frames_lose_their_overshoot_as_a_static_scan_does():
    made = petjoint.simulate("nema", contrast=8, overshoot=True, shape=(80, 80, 24), noise=0.05)
    twice = replace(made.scan, data=np.stack([0.5 * made.scan.data, 1.5 * made.scan.data], axis=3))
    spheres, static = made.lesions.data > 0, petjoint.run(made.scan, made.psf).corrected.data
    peaks = petjoint.run(twice, made.psf).corrected.data[spheres].max(axis=0) / (0.5, 1.5)
    assert peaks == pytest.approx([static[spheres].max()] * 2, rel=0.03)
    assert peaks.max() < 1.2 * made.table[0].mean
