"""Images at the edge of what makes sense get a right result or a clear refusal."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import petjoint
from petjoint import Image, PetjointError
from petjoint.restoration.denoising import NOT_DENOISED

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def nema():
    return petjoint.simulate("nema", seed=21)


def run(nema, data):
    return petjoint.run(replace(nema.scan, data=data), nema.psf)


def with_voxel(data, value):
    data = data.copy()
    data[40, 50, 10] = value
    return data


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.zeros_like, "Every voxel"),
        (lambda data: data * np.nan, "Every voxel"),
        (lambda data: -data - 1, "no positive uptake"),
        (lambda data: with_voxel(data, 1e30), "That is a fault"),
        (lambda data: with_voxel(data, -1e9), "That is a fault"),
        (lambda data: np.random.default_rng(0).normal(size=data.shape), "as much negative"),
    ],
)
def test_what_is_no_scan_is_refused(nema, change, cause):
    with pytest.raises(PetjointError, match=cause):
        run(nema, change(nema.scan.data))


@pytest.mark.parametrize("fwhm_mm", [0, -3, 700, np.nan, (6, 6), "wide"])
def test_a_senseless_fwhm_is_refused(nema, fwhm_mm):
    with pytest.raises(PetjointError, match="FWHM"):
        petjoint.run(nema.scan, fwhm_mm)


def test_voxel_sizes_in_metres_are_refused(nema):
    with pytest.raises(PetjointError, match="both are in mm"):
        petjoint.run(Image(nema.scan.data, np.diag([1e-3, 1e-3, 1e-3, 1]) @ nema.scan.affine), 7)


def test_one_slice_has_its_six_spheres_flagged(nema):
    middle = round(np.argwhere(nema.lesions.data > 0)[:, 2].mean())
    table = run(nema, nema.scan.data[:, :, middle : middle + 1]).table
    assert [("cut by the image's edge" in row.flags) for row in table] == [True] * 6


def test_a_tight_crop_gives_the_same_lesion(nema):
    centre = np.argwhere(nema.lesions.data == 1).mean(axis=0).astype(int)
    (row,) = run(nema, nema.scan.data[tuple(slice(at - 10, at + 11) for at in centre)]).table
    assert row.volume_ml == pytest.approx(nema.table[0].volume_ml, rel=0.04)


def test_a_few_voxels_have_no_lesion(nema):
    result = run(nema, nema.scan.data[60:63, 40:42, 20:21])
    assert result.table == ()
    assert "Crop less tightly" in result.warnings[-1]


def test_noise_free_scan_is_not_denoised_and_is_solved_exactly(nema):
    result = run(nema, nema.noiseless.data)
    assert result.warnings == (NOT_DENOISED,)
    np.testing.assert_allclose(result.denoised.data, nema.noiseless.data, rtol=1e-5)
    assert [row.volume_ml for row in result.table] == pytest.approx(
        [true.volume_ml for true in nema.table], rel=0.03
    )


def test_spheres_in_air_are_lesions(nema):
    activity = np.maximum(nema.activity.data - nema.background, 0)
    result = run(nema, ndimage.gaussian_filter(activity, nema.psf.sigma_vox(nema.scan.spacing_mm)))
    *resolved, smallest = result.table
    assert [row.mean_corrected for row in resolved] == pytest.approx([activity.max()] * 5, rel=0.08)
    assert smallest.mean_corrected_low < activity.max() < smallest.mean_corrected_high


def test_filtered_back_projection_keeps_its_mean(nema):
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=nema.scan.data.shape), 0.6)
    result = run(nema, nema.noiseless.data + 0.4 * nema.background * grain / grain.std())
    assert result.noise.sigma == pytest.approx(0.4 * nema.background, rel=0.1)
    assert result.denoised.data[nema.flat.data > 0].mean() == pytest.approx(nema.background, rel=0.02)
    assert result.corrected.data.sum() == pytest.approx(result.scan.data.sum(), rel=0.01)


def test_very_noisy_scan_keeps_its_large_spheres():
    noisy = petjoint.simulate("nema", seed=22, noise=0.6, contrast=8)
    table = petjoint.run(noisy.scan, noisy.psf).table
    assert len(table) <= 6
    assert [row.volume_ml for row in table[:3]] == pytest.approx(
        [true.volume_ml for true in noisy.table[:3]], rel=0.2
    )


def test_hundreds_of_lesions():
    points = np.zeros((84, 84, 72))
    points[6::12, 6::12, 6::12] = 300
    mean = ndimage.gaussian_filter(points, 1.4) + 1
    counts = np.random.default_rng(0).poisson(100 * mean) / 100
    table = petjoint.run(Image(counts, np.diag([3, 3, 3, 1])), 7).table
    assert len(table) == 7 * 7 * 6
    assert np.median([row.total_corrected - row.volume_ml for row in table]) == pytest.approx(
        300 * 0.027, rel=0.1
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_crops_give_finite_intervals(nema, seed):
    """Unblurred activity too, whose fits are as ill-conditioned as any."""
    rng = np.random.default_rng(seed)
    centre, reach = rng.choice(np.argwhere(nema.lesions.data > 0)), rng.integers(3, 15, 3)
    crop = tuple(slice(max(at - side, 0), at + side) for at, side in zip(centre, reach, strict=True))
    data = (nema.scan, nema.activity)[seed % 2].data[crop]
    result = petjoint.run(replace(nema.scan, data=data), rng.uniform(3, 14))
    assert np.isfinite(result.corrected.data).all()
    for row in result.table:
        assert 0 < row.mean_corrected_low < row.mean_corrected < row.mean_corrected_high < np.inf
