"""The paper's loop: segment, denoise and correct, until the classes stop changing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from petjoint.correction.tissue import Corrector, gtm_rbv, one_step_of_rbv
from petjoint.kernels.threads import in_background, voxelwise
from petjoint.lesions.detection.finding import find_outlines
from petjoint.lesions.fitting.lesions import Lesions
from petjoint.lesions.fitting.redrawing import with_lesion_detail
from petjoint.lesions.pictured import well_pictured
from petjoint.lesions.resolution import remarks_on_psf, settle_psf
from petjoint.model.patch import Patch
from petjoint.model.psf import Psf
from petjoint.model.result import Iteration
from petjoint.model.settings import Settings
from petjoint.model.wording import counted
from petjoint.restoration.body import sample
from petjoint.restoration.classes import SEGMENTERS, Classes, Segmenter, find_classes
from petjoint.restoration.denoising import Denoise, Denoiser, regional_means
from petjoint.restoration.scene import Scene

log = logging.getLogger(__name__)

Outliner = Callable[[Scene, np.ndarray, Psf], list[Patch]]
"""Takes the scene, its denoised image and the PSF, and gives a mask for each lesion."""


def volume_consistency(dice: float) -> float:
    """The share of the largest step that an iteration takes: the more settled the classes, the more."""
    return dice


@dataclass(frozen=True)
class Steps:
    """The replaceable parts. Without a segmenter, the settings name one."""

    segmenter: Segmenter | None = None
    denoiser: Denoiser = regional_means
    outliner: Outliner = find_outlines
    corrector: Corrector = gtm_rbv
    step_share: Callable[[float], float] = volume_consistency


@dataclass(frozen=True, eq=False)
class Looped:
    """Where the loop ends, before the last correction. `current` has the earlier ones."""

    denoised: np.ndarray
    current: np.ndarray
    classes: Classes
    iterations: tuple[Iteration, ...]
    has_settled: bool


@dataclass(frozen=True, eq=False)
class Draft:
    """The first denoised image and the first outlines, which a review may change before they are fitted.

    `organs` are the outlines that were found to be no lesions, but the background of some. Those that are
    `fixed` are the user's, and only their uptake is fitted. The loop needs none of them, and runs meanwhile.
    """

    scene: Scene
    psf: Psf
    denoised: np.ndarray
    looped: Callable[[], Looped]
    outlines: list[Patch]
    organs: Sequence[Patch] = ()
    fixed: Sequence[Patch] = ()


@dataclass(frozen=True, eq=False)
class SolvedScene:
    """Arrays over the scene's box, in its units. The correction goes on while the lesions are judged."""

    denoised: np.ndarray
    corrected: Callable[[], np.ndarray]
    classes: Classes
    lesions: Lesions
    iterations: tuple[Iteration, ...]
    warnings: tuple[str, ...]


def first_draft(scene: Scene, psf: Psf | None, settings: Settings, steps: Steps) -> Draft:
    """Without a PSF, it is estimated from the scan."""
    log.info("Denoising")
    denoise = steps.denoiser(scene.with_noise_scaled(settings.denoising))
    denoised = denoise(None)
    psf = settle_psf(psf, settings.fwhm_sd_percent, scene, denoised)
    looped = in_background(partial(_loop, scene, psf, denoise, denoised, settings, steps))
    return Draft(scene, psf, denoised, looped, steps.outliner(scene, denoised, psf))


def _loop(
    scene: Scene, psf: Psf, denoise: Denoise, denoised: np.ndarray, settings: Settings, steps: Steps
) -> Looped:
    """The paper's figure 1.

    Steps 1 and 5, the Anscombe transform and its inverse, are inside the denoiser, since the correction
    needs linear uptake.
    """
    no_lesions = Lesions.from_outlines(scene, denoised, [], psf)
    # Before the last iteration the correction only shapes the next classes, and one step of RBV will do.
    corrector = one_step_of_rbv if steps.corrector is gtm_rbv else steps.corrector
    earlier, current, unapplied = sample(scene.measured), denoised, 1.0
    iterations: list[Iteration] = []
    for number in count(1):
        # Steps 2 and 3: cluster the current image, and denoise by its classes.
        classes = find_classes(current, scene.noise, steps.segmenter or SEGMENTERS[settings.segmenter])
        if number > 1:
            denoised = denoise(classes.labels)
        latest = sample(denoised)
        consistency, earlier = classes.dice(earlier, latest), latest
        # The first iteration's Dice is with the scan itself, and cannot end the loop.
        has_settled = number > 1 and consistency > settings.stop_dice

        # Step 4, equation 6: apply a share of the correction. The last iteration applies whatever is left.
        is_last = has_settled or number == settings.max_iterations
        weight = unapplied if is_last else min(steps.step_share(consistency) * settings.max_step, unapplied)
        unapplied -= weight
        iterations.append(Iteration(consistency, weight, classes.means.size))
        if is_last:
            break
        current = _between(denoised, corrector(denoised, current, classes, no_lesions), 1 - unapplied)
    return Looped(denoised, current, classes, tuple(iterations), has_settled)


def _between(image: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    return voxelwise(lambda first, second: first + np.float32(share) * (second - first), image, other)


def solve(draft: Draft, steps: Steps) -> SolvedScene:
    """Fit the lesions, and put them into the last iteration's images.

    The lesions see only the draft's image: samples from the classes come from all over the body, and what is
    far from a lesion must not change it.
    """
    log.info("Fitting the lesions")
    scene = draft.scene
    lesions = Lesions.from_outlines(scene, draft.denoised, draft.outlines, draft.psf, draft.fixed)
    lesions = lesions.refined(scene, draft.denoised)
    pictured, looped = well_pictured(scene, lesions), draft.looped()
    denoised = with_lesion_detail(scene, looped.denoised, pictured)
    corrected = in_background(partial(steps.corrector, denoised, looped.current, looped.classes, pictured))
    warnings = (*remarks_on_psf(scene, lesions), *_remarks_on(looped))
    return SolvedScene(denoised, corrected, looped.classes, lesions, looped.iterations, warnings)


def _remarks_on(looped: Looped) -> Iterator[str]:
    iterations = looped.iterations
    if iterations[-1].correction_weight == 0:
        last = max(number for number, each in enumerate(iterations, 1) if each.correction_weight)
        yield (
            f"The correction was used up in iteration {last}, before the classes had settled. A lower "
            "max_step avoids this."
        )
    if not looped.has_settled:
        yield f"The classes had not settled after {counted(len(iterations), 'iteration')}."
