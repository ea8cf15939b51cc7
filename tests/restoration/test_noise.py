import numpy as np
import pytest
from scipy import ndimage

import petjoint
from petjoint import Image
from petjoint.restoration.denoising import NOT_DENOISED
from petjoint.restoration.scene import Scene

GRID = np.diag([3.0, 3.0, 3.0, 1.0])
SHAPE = (72, 72, 40)


def steps_of_uptake():
    return ndimage.gaussian_filter(np.broadcast_to(np.repeat([2.0, 4, 8, 16], 18)[:, None, None], SHAPE), 1.2)


def grain(sigma_vox):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), sigma_vox, mode="wrap")
    return noise / noise.std()


@pytest.mark.parametrize(("alpha", "sigma"), [(0.05, 0.0), (0.05, 0.5), (0.002, 0.6)])
@pytest.mark.parametrize("sigma_vox", [0, 0.7])
def test_variance_and_correlation_are_measured(alpha, sigma, sigma_vox):
    mean, noise = steps_of_uptake(), grain(sigma_vox)
    scene = Scene.of(Image((mean + np.sqrt(alpha * mean + sigma**2) * noise).astype(np.float32), GRID))
    level, uptakes = scene.body.level, np.array([2.0, 6, 16])
    measured = scene.noise.transform.variance(uptakes / level) * level**2
    assert np.sqrt(measured) == pytest.approx(np.sqrt(alpha * uptakes + sigma**2), rel=0.12)
    assert scene.noise.correlation == pytest.approx([np.mean(noise[1:] * noise[:-1])] * 3, abs=0.06)


def test_noisy_end_slices_are_known_and_give_no_lesion():
    strength = np.append(np.ones(37), [2, 3, 4])
    scan = Image((10 + strength * grain((0.6, 0.6, 0))).astype(np.float32), GRID)
    local_sd = Scene.of(scan).noise.local_sd
    assert local_sd[..., -1].mean() / local_sd[..., 10].mean() == pytest.approx(4, rel=0.25)
    assert petjoint.run(scan, 7).table == ()


def test_a_faint_spot_survives_denoising():
    spot = np.zeros(SHAPE)
    spot[34:38, 34:38, 18:22] = 3.5
    truth = 10 + ndimage.gaussian_filter(spot, 1)
    denoised = petjoint.denoise(Image(truth + grain(0.6), GRID)).data
    assert (denoised[spot > 0] - 10).mean() > 0.6 * (truth[spot > 0] - 10).mean()
    assert denoised[:25].std() < 0.15


def test_a_brain_keeps_its_cortex(shared_data):
    brain = petjoint.read(shared_data / "formats" / "CN_PET_TEMPLATE.nii.gz")
    assert petjoint.denoise(brain).notes[-1] == NOT_DENOISED
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=brain.data.shape), 0.8)
    noisy = brain.data + 0.1 * np.sqrt(brain.data) * noise / noise.std()
    denoised = petjoint.denoise(Image(noisy, brain.affine)).data
    cortex, white = brain.data > 1.2, (brain.data > 0.6) & (brain.data < 0.8)
    contrast = [image[cortex].mean() / image[white].mean() for image in (denoised, brain.data)]
    assert contrast[0] == pytest.approx(contrast[1], rel=0.05)
    assert (denoised - brain.data)[cortex].std() < 0.5 * (noisy - brain.data)[cortex].std()


def test_anatomy_spares_the_edges_of_organs():
    body = petjoint.simulate("tumours", noise=0.4)
    plain, guided = (
        (petjoint.denoise(body.scan, anatomy=anatomy).data - body.noiseless.data)[
            body.activity.data > 0
        ].std()
        for anatomy in (None, body.organs)
    )
    assert guided < 0.97 * plain


def test_command_denoises_every_frame_and_spares_its_input(command, tmp_path):
    frames = np.stack([0 * grain(0), 10 + grain(0.6), 20 + grain(0.6)], axis=3)
    petjoint.write(Image(frames, GRID), tmp_path / "pet.nii")
    assert command("denoise", tmp_path / "pet.nii", "-o", tmp_path / "out.nii")[0] == 0
    denoised = petjoint.read(tmp_path / "out.nii").data
    assert denoised.mean(axis=(0, 1, 2)) == pytest.approx([0, 10, 20], abs=0.05)
    assert denoised.std(axis=(0, 1, 2)).max() < 0.15
    assert "is an input" in command("denoise", tmp_path / "pet.nii", "-o", tmp_path / "pet.nii")[2]


def test_a_folded_cortex_is_not_taken_for_noise_and_is_sharpened():
    folds = grain(1.8) > 0.2
    folds[24:48, 24:48] = False
    activity = 2 + 6.0 * folds
    blurred = ndimage.gaussian_filter(activity, 1)
    scan = Image((blurred + 0.08 * np.sqrt(blurred) * grain(0.8)[::-1]).astype(np.float32), GRID)

    result = petjoint.run(scan, 7.06)

    assert result.noise.alpha * 4 + result.noise.sigma**2 == pytest.approx(4 * 0.08**2, rel=0.6)
    assert (result.denoised.data - blurred).std() < (scan.data - blurred).std()
    assert (result.corrected.data - activity).std() < 0.8 * (scan.data - activity).std()


def test_denoising_has_a_strength_and_can_be_turned_off():
    scan = Image((10 + steps_of_uptake() / 8 + grain(0.6)).astype(np.float32), GRID)
    removed = [(petjoint.denoise(scan, denoising=each).data - scan.data).std() for each in (0, 0.3, 1)]
    assert removed[0] == 0 and 0 < removed[1] < 0.7 * removed[2]
    np.testing.assert_array_equal(petjoint.run(scan, 7, denoising=0).denoised.data, scan.data)
    with pytest.raises(petjoint.PetjointError, match="from 0 to 3"):
        petjoint.denoise(scan, denoising=-1)
