"""The lesion model: its forward function, its Jacobian, and Gauss-Newton steps. See docs/lesion-model.md.

A lesion lives in an inner box, and is seen in an outer one. Images are flat, and every linear filter is
a matrix for each axis.
"""

from typing import NamedTuple

import numpy as np

from petjoint.kernels.compiling import kernel

Matrices = tuple[np.ndarray, np.ndarray, np.ndarray]

# The parameters begin with these. The weights of the surface's field follow, and then those of the uptake's.
SIZE, LEVEL, OFFSET, TRANSAXIAL, AXIAL, RINGING = range(6)
GLOBALS = 6
_NUDGE = 0.02
_STEPS, _FIELD_STEPS = 2, 6
# A step that gains less than this in chi-square is the last.
_SETTLED = 1.0
_ONE, _HALF, _SLOPE = np.float32(1), np.float32(0.5), np.float32(0.75)
# A box's average lets through detail that the voxels cannot hold, and a small lesion would change with its
# place among them. So the surface is softer by this variance in voxels, and the blur that much sharper.
SOFTNESS = 0.07


class Template(NamedTuple):
    """A lesion before its parameters move it, over the inner box.

    Attributes
    ----------
    depth_mm, ramp_mm
        How far inside the surface a voxel lies, and half the distance over which the surface crosses it.
    unevenness, bumpiness_mm
        The standard deviations of the fields that vary the log of the uptake and move the surface.
    basis
        Takes independent weights of variance 1 to a smooth field of variance 1.
    """

    depth_mm: np.ndarray
    ramp_mm: np.ndarray
    log_uptake: np.ndarray
    unevenness: np.ndarray
    bumpiness_mm: np.float32
    background: np.ndarray
    basis: Matrices


class Optics(NamedTuple):
    """How the scanner sees the inner box in the outer one.

    Attributes
    ----------
    layout
        For each axis, the outer box's length, and the inner one's start and stop in it.
    sigma_vox, added_variance_vox
        The core of the blur, which the parameters scale, and what lying off centre adds to it.
    passband, surround
        Low-pass filters: what the reconstruction resolves, and from where it takes what it adds.
    cold
        The background, kept positive.
    """

    layout: np.ndarray
    sigma_vox: np.ndarray
    added_variance_vox: np.ndarray
    passband: Matrices
    surround: Matrices
    cold: np.ndarray


class Observation(NamedTuple):
    """What a lesion is fitted to, over the outer box.

    Attributes
    ----------
    excess
        The scan less the background and the other lesions.
    weights, edge_weight
        1 / the standard deviation of each voxel, and of one on the lesion's edge.
    twice_blur
        The best Gaussian and then its transpose, on the inner box.
    mean, precision
        The prior of the global parameters.
    """

    excess: np.ndarray
    weights: np.ndarray
    edge_weight: float
    twice_blur: Matrices
    mean: np.ndarray
    precision: np.ndarray


class State(NamedTuple):
    """The model at given parameters. `spill` is all that the lesion adds to the image."""

    parameters: np.ndarray
    moves_mm: np.ndarray
    fractions: np.ndarray
    slopes: np.ndarray
    uptake: np.ndarray
    contrast: np.ndarray
    blur: Matrices
    blurred: np.ndarray
    hot: np.ndarray
    detail: np.ndarray
    ringing: np.ndarray
    spill: np.ndarray


@kernel
def filtered(image: np.ndarray, matrices: Matrices) -> np.ndarray:
    # Each product also moves its axis to the back, so three restore the order.
    for matrix in matrices:
        image = np.dot(image.reshape(matrix.shape[1], -1).T, matrix.T).ravel()
    return image


@kernel
def filtered_back(image: np.ndarray, matrices: Matrices) -> np.ndarray:
    """The transpose of `filtered`."""
    for matrix in matrices:
        image = np.dot(image.reshape(matrix.shape[0], -1).T, matrix).ravel()
    return image


@kernel
def filter_matrix(taps: np.ndarray, length: int, start: int, stop: int) -> np.ndarray:
    """Some columns of a symmetric filter that mirrors at the ends, given its centre and one side."""
    matrix = np.zeros((length, stop - start), np.float32)
    total = -taps[0]
    for tap in range(taps.size):
        total += 2 * taps[tap]
    for column in range(start, stop):
        for tap in range(1 - taps.size, taps.size):
            row = (column + tap) % (2 * length)
            matrix[min(row, 2 * length - 1 - row), column - start] += taps[abs(tap)] / total
    return matrix


@kernel
def gaussian_matrices(sigma_vox: np.ndarray, layout: np.ndarray, less_variance_vox: float) -> Matrices:
    matrices = []
    for axis in range(3):
        taps = np.zeros(int(4 * sigma_vox[axis]) + 2)
        for tap in range(taps.size):
            for offset in (-1, 0, 1):
                weight = -less_variance_vox / 2 if offset else 1 + less_variance_vox
                taps[tap] += weight * np.exp(-0.5 * ((tap + offset) / sigma_vox[axis]) ** 2)
        matrices.append(filter_matrix(taps, layout[axis, 0], layout[axis, 1], layout[axis, 2]))
    return matrices[0], matrices[1], matrices[2]


@kernel
def _blur_of(optics: Optics, transaxial: float, axial: float) -> Matrices:
    sigma_vox = np.empty(3)
    for axis in range(3):
        core = optics.sigma_vox[axis] * np.exp(axial if axis == 2 else transaxial)
        sigma_vox[axis] = np.sqrt(max(core**2 + optics.added_variance_vox[axis], 0.01))
    return gaussian_matrices(sigma_vox, optics.layout, SOFTNESS)


@kernel
def _without(image: np.ndarray, low_pass: Matrices) -> np.ndarray:
    rest = filtered(image, low_pass)
    for i in range(rest.size):
        rest[i] = image[i] - rest[i]
    return rest


# It compiles in a fraction of the time that an array expression takes.
@kernel
def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = np.empty_like(first)
    for i in range(first.size):
        product[i] = first[i] * second[i]
    return product


@kernel
def _fields(template: Template, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the parameters move the surface outwards, and what they add to the log of the uptake."""
    middle, size = (parameters.size + GLOBALS) // 2, template.depth_mm.size
    bumps, patterns = parameters[GLOBALS:middle], parameters[middle:]
    moves = filtered(bumps, template.basis) if np.dot(bumps, bumps) else np.zeros(size, np.float32)
    gains = filtered(patterns, template.basis) if np.dot(patterns, patterns) else np.zeros(size, np.float32)
    for i in range(moves.size):
        moves[i] = parameters[SIZE] + template.bumpiness_mm * moves[i]
        gains[i] = parameters[LEVEL] + template.unevenness[i] * gains[i]
    return moves, gains


@kernel
def forward(template: Template, optics: Optics, parameters: np.ndarray) -> State:
    """From the parameters to the image."""
    moves, uptake = _fields(template, parameters)
    fractions, slopes, contrast = np.empty_like(moves), np.empty_like(moves), np.empty_like(moves)
    for i in range(uptake.size):
        across = min(max((template.depth_mm[i] + moves[i]) / template.ramp_mm[i], -_ONE), _ONE)
        fractions[i] = _HALF + across * (_SLOPE - (_SLOPE - _HALF) * across * across)
        slopes[i] = _SLOPE * (_ONE - across * across) / template.ramp_mm[i]
        uptake[i] = np.exp(template.log_uptake[i] + uptake[i]) if across > -1 else 0
        contrast[i] = uptake[i] - template.background[i] - parameters[OFFSET]
    blur = _blur_of(optics, parameters[TRANSAXIAL], parameters[AXIAL])
    blurred = filtered(_product(fractions, contrast), blur)
    hot, detail, spill = np.empty_like(blurred), np.empty_like(blurred), np.empty_like(blurred)
    for i in range(hot.size):
        hot[i] = max(optics.cold[i] + blurred[i], np.float32(0.05) * optics.cold[i])
        detail[i] = np.log(hot[i] / optics.cold[i])
    detail = _without(detail, optics.passband)
    ringing = _without(_product(hot, detail), optics.surround)
    for i in range(hot.size):
        spill[i] = blurred[i] - parameters[RINGING] * ringing[i]
    return State(
        parameters, moves, fractions, slopes, uptake, contrast, blur, blurred, hot, detail, ringing, spill
    )


@kernel
def _excess_change(template: Template, state: State, step: np.ndarray) -> np.ndarray:
    change, gains = _fields(template, step)
    for i in range(change.size):
        inside = state.fractions[i] * (state.uptake[i] * gains[i] - step[OFFSET])
        change[i] = state.slopes[i] * state.contrast[i] * change[i] + inside
    return change


@kernel
def _excess_change_back(template: Template, state: State, pull: np.ndarray) -> np.ndarray:
    """The transpose of `_excess_change`, for the parameters of the surface and the uptake."""
    gradient = np.zeros_like(state.parameters)
    on_surface, on_uptake = np.empty_like(pull), np.empty_like(pull)
    by_size = by_level = np.float32(0)
    for i in range(pull.size):
        move, gain = (
            pull[i] * state.slopes[i] * state.contrast[i],
            pull[i] * state.fractions[i] * state.uptake[i],
        )
        on_surface[i], on_uptake[i] = template.bumpiness_mm * move, template.unevenness[i] * gain
        by_size += move
        by_level += gain
    gradient[SIZE], gradient[LEVEL] = by_size, by_level
    bumps, patterns = filtered_back(on_surface, template.basis), filtered_back(on_uptake, template.basis)
    for i in range(bumps.size):
        gradient[GLOBALS + i], gradient[GLOBALS + bumps.size + i] = bumps[i], patterns[i]
    return gradient


@kernel
def jacobian_times(template: Template, optics: Optics, state: State, step: np.ndarray) -> np.ndarray:
    """How the image, its background's offset included, changes along a step of the parameters."""
    at = state.parameters
    change = _excess_change(template, state, step)
    change = filtered(change, state.blur) if np.dot(change, change) else np.zeros_like(state.spill)
    if step[TRANSAXIAL] or step[AXIAL]:
        wider = _blur_of(optics, at[TRANSAXIAL] + _NUDGE * step[TRANSAXIAL], at[AXIAL] + _NUDGE * step[AXIAL])
        nudged = filtered(_product(state.fractions, state.contrast), wider)
        for i in range(change.size):
            change[i] += (nudged[i] - state.blurred[i]) / np.float32(_NUDGE)
    inner = np.zeros_like(change)
    if at[RINGING] and np.dot(change, change):
        for i in range(change.size):
            inner[i] = change[i] / state.hot[i]
        inner = _without(inner, optics.passband)
        for i in range(change.size):
            inner[i] = state.hot[i] * inner[i] + state.detail[i] * change[i]
        inner = _without(inner, optics.surround)
    for i in range(change.size):
        change[i] += step[OFFSET] - at[RINGING] * inner[i] - step[RINGING] * state.ringing[i]
    return change


@kernel
def jacobian_back(template: Template, optics: Optics, state: State, pull: np.ndarray) -> np.ndarray:
    """The transpose of `jacobian_times`, for the parameters of the surface and the uptake."""
    outer = _without(pull, optics.surround)
    inner = _without(_product(state.hot, outer), optics.passband)
    for i in range(pull.size):
        inner[i] = pull[i] - state.parameters[RINGING] * (
            inner[i] / state.hot[i] + state.detail[i] * outer[i]
        )
    return _excess_change_back(template, state, filtered_back(inner, state.blur))


@kernel
def _field_step(
    template: Template, state: State, twice_blur: Matrices, weight: float, gradient: np.ndarray
) -> np.ndarray:
    """Conjugate gradients on the normal equations, with the response taken for a plain Gaussian."""
    step, left = np.zeros_like(gradient), gradient.copy()
    direction, scales = np.zeros_like(gradient), np.ones_like(gradient)
    # Size and level have next to no prior. These scales make them about as stiff as the fields.
    for index in (SIZE, LEVEL):
        direction[index] = 1
        change = _excess_change(template, state, direction)
        scales[index] = 10 / (weight * np.dot(change, filtered(change, twice_blur)) + 1)
        direction[index] = 0
    before = 1.0
    for _ in range(_FIELD_STEPS):
        size = np.dot(left, _product(scales, left))
        if not size > 1e-3:
            break
        for i in range(step.size):
            direction[i] = scales[i] * left[i] + size / before * direction[i]
        pull = filtered(_excess_change(template, state, direction), twice_blur)
        bent = _excess_change_back(template, state, pull)
        for i in range(step.size):
            bent[i] = weight * bent[i] + (direction[i] if i >= GLOBALS else 0)
        share, before = size / max(np.dot(direction, bent), 1e-30), size
        for i in range(step.size):
            step[i] += share * direction[i]
            left[i] -= share * bent[i]
    return step


@kernel
def _judged(
    template: Template, optics: Optics, seen: Observation, parameters: np.ndarray
) -> tuple[State, np.ndarray, float]:
    """The model, its weighted residual, and minus twice the log of its posterior."""
    state, cost = forward(template, optics, parameters), 0.0
    residual = np.empty_like(seen.excess)
    for i in range(residual.size):
        residual[i] = (seen.excess[i] - state.spill[i] - parameters[OFFSET]) * seen.weights[i]
    for i in range(GLOBALS):
        for j in range(GLOBALS):
            cost += (parameters[i] - seen.mean[i]) * seen.precision[i, j] * (parameters[j] - seen.mean[j])
    return (
        state,
        residual,
        cost + np.dot(residual, residual) + np.dot(parameters[GLOBALS:], parameters[GLOBALS:]),
    )


@kernel
def _newton_step(
    template: Template, optics: Optics, seen: Observation, state: State, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best step along the global parameters and one direction of each field, and their covariance."""
    at, count = state.parameters, GLOBALS + 2
    gradient = jacobian_back(template, optics, state, _product(seen.weights, residual))
    for i in range(GLOBALS, at.size):
        gradient[i] -= at[i]
    step = _field_step(template, state, seen.twice_blur, seen.edge_weight**2, gradient)
    directions = np.zeros((count, at.size), np.float32)
    for i in range(at.size):
        directions[i if i < GLOBALS else GLOBALS + (2 * i >= at.size + GLOBALS), i] = (
            1 if i < GLOBALS else step[i]
        )
    columns = [
        _product(seen.weights, jacobian_times(template, optics, state, directions[i])) for i in range(count)
    ]
    curvature, pull = np.empty((count, count)), np.empty(count)
    for i in range(count):
        pull[i] = np.dot(columns[i], residual) - np.dot(directions[i, GLOBALS:], at[GLOBALS:])
        for j in range(count):
            curvature[i, j] = np.dot(columns[i], columns[j])
            if max(i, j) < GLOBALS:
                curvature[i, j] += seen.precision[i, j]
                pull[i] -= seen.precision[i, j] * (at[j] - seen.mean[j])
        curvature[i, i] += (
            np.dot(directions[i, GLOBALS:], directions[i, GLOBALS:]) + 1e-6 * curvature[i, i] + 1e-9
        )
    covariance = np.linalg.inv(curvature)
    step[:] = 0
    for i in range(count):
        along = 0.0
        for j in range(count):
            along += covariance[i, j] * pull[j]
        for j in range(at.size):
            step[j] += along * directions[i, j]
    return step, covariance


@kernel
def most_probable(
    template: Template, optics: Optics, seen: Observation, start: np.ndarray
) -> tuple[State, np.ndarray, np.ndarray]:
    """Steps towards the posterior's peak: the model, its weighted residual, and the globals' covariance."""
    state, residual, cost = _judged(template, optics, seen, start)
    for _ in range(_STEPS):
        step, covariance = _newton_step(template, optics, seen, state, residual)
        before = cost
        for share in (1.0, 0.4, 0.1):
            moved = np.empty_like(step)
            for i in range(step.size):
                moved[i] = state.parameters[i] + share * step[i]
            trial = _judged(template, optics, seen, moved)
            if trial[2] < cost:
                state, residual, cost = trial
                break
        if before - cost < _SETTLED:
            break
    return state, residual, covariance[:GLOBALS, :GLOBALS]
