import nibabel
import numpy as np
import pytest
from small_scans import BODY, FWHM_MM, GRID, LARGE, SMALL, blurred

import petjoint
from petjoint import Image


def run(values):
    return petjoint.run(Image(values, GRID), FWHM_MM)


def test_negative_voxels_and_a_body_at_the_edge():
    values = (blurred() + np.random.default_rng(1).normal(0, 0.05, BODY.shape))[4:, 5:]
    assert values.min() < 0
    result = run(values)
    assert len(result.table) == 2
    assert np.isfinite(result.corrected.data).all()
    assert result.denoised.data.mean() == pytest.approx(values.mean(), rel=0.01)


def test_zeros_outside_the_body_do_not_stop_denoising():
    values = blurred(noise=0.15) * (BODY > 0.5)
    flat = np.s_[16:22, 24:28, 3:21]
    assert not (LARGE + SMALL)[flat].any()
    assert run(values).denoised.data[flat].std() < 0.6 * values[flat].std()


def test_no_lesion_is_a_result():
    result = run(blurred(large=1, small=1))
    assert (result.table, result.totals["volume_ml"]) == ((), 0)


def test_denoising_keeps_every_frame(tmp_path):
    frames = np.stack([blurred(noise=0.15), 2 * blurred(noise=0.15, seed=1)], axis=3)
    nibabel.Nifti1Image(frames, GRID).to_filename(tmp_path / "in.nii")
    petjoint.write(petjoint.denoise(petjoint.read(tmp_path / "in.nii")), tmp_path / "out.nii")
    denoised = nibabel.load(tmp_path / "out.nii").get_fdata()
    truth = blurred(noise=0)[..., None] * [1, 2]
    assert ((denoised - truth).std(axis=(0, 1, 2)) < 0.8 * (frames - truth).std(axis=(0, 1, 2))).all()
