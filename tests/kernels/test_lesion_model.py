import numpy as np
import pytest

from petjoint.kernels.blur import blur
from petjoint.kernels.lesion_model import (
    GLOBALS,
    LEVEL,
    OFFSET,
    SIZE,
    Template,
    filtered,
    forward,
    gaussian_matrices,
    jacobian_back,
    jacobian_times,
)
from petjoint.lesions.fitting.response import optics_of
from petjoint.lesions.fitting.template import basis_of

OUTER, INNER = (18, 17, 16), (12, 11, 13)
LAYOUT = np.array([(18, 3, 15), (17, 2, 13), (16, 0, 13)])
SIGMA_VOX = np.array([0.9, 1.0, 0.7])


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    radius = np.linalg.norm(np.indices(INNER).reshape(3, -1).T - (5.4, 5.2, 4.9), axis=1).astype(np.float32)
    even, basis = np.ones_like(radius), basis_of(INNER, np.full(3, 2.5))
    template = Template(3.6 - radius, even, 1.8 * even, 0.2 * even, np.float32(0.3), even, basis)
    optics = optics_of(SIGMA_VOX, LAYOUT, np.ones(OUTER), 5.0, np.array([0.2, 0.05, 0]))
    fields = random.normal(size=2 * np.prod([each.shape[1] for each in basis]))
    return template, optics, np.array([0.1, -0.1, 0.05, -0.1, 0.05, 0.8, *fields], np.float32)


def steps_for(parameters):
    """Each global parameter, and then each field."""
    steps = np.eye(GLOBALS + 2, parameters.size, dtype=np.float32)
    fields = np.random.default_rng(1).normal(size=(2, 2, (parameters.size - GLOBALS) // 2))
    steps[GLOBALS:, GLOBALS:] = (fields * np.eye(2)[..., None]).reshape(2, -1)
    return steps


@pytest.mark.parametrize("which", range(GLOBALS + 2))
def test_jacobian_equals_finite_differences(model, which):
    template, optics, parameters = model
    step = steps_for(parameters)[which]
    ahead, behind = (
        forward(template, optics, moved).spill + moved[OFFSET]
        for moved in (parameters + 0.005 * step, parameters - 0.005 * step)
    )
    differences = (ahead - behind) / 0.01
    change = jacobian_times(template, optics, forward(*model), step)
    assert np.linalg.norm(change - differences) < 0.03 * np.linalg.norm(differences)


@pytest.mark.parametrize("which", [SIZE, LEVEL, GLOBALS, GLOBALS + 1])
def test_the_transposed_jacobian_is_its_transpose(model, which):
    template, optics, parameters = model
    state, step = forward(*model), steps_for(parameters)[which]
    pull = np.random.default_rng(2).normal(size=state.spill.size).astype(np.float32)
    assert jacobian_back(template, optics, state, pull) @ step == pytest.approx(
        pull @ jacobian_times(template, optics, state, step), rel=1e-3
    )


def test_the_response_only_moves_activity(model):
    state = forward(*model)
    assert state.spill.sum() == pytest.approx(state.fractions @ state.contrast, rel=1e-4)


def test_the_matrices_blur_as_the_rest_of_the_program_does():
    inner, whole = np.random.default_rng(3).random(INNER, np.float32), np.zeros(OUTER, np.float32)
    whole[3:15, 2:13, :13] = inner
    blurred = filtered(inner.ravel(), gaussian_matrices(SIGMA_VOX, LAYOUT, 0.0))
    np.testing.assert_allclose(blurred.reshape(OUTER), blur(whole, SIGMA_VOX), atol=1e-4)
