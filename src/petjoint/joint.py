"""The paper's loop: segment, denoise and correct, until the lesions stop changing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.correction.tissue import Corrector, gtm_rbv, one_step_of_rbv
from petjoint.kernels.threads import voxelwise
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
from petjoint.restoration.classes import SEGMENTERS, Classes, Segmenter, find_classes
from petjoint.restoration.denoising import Denoise, Denoiser, regional_means
from petjoint.restoration.scene import Scene

log = logging.getLogger(__name__)

Outliner = Callable[[Scene, np.ndarray, Psf], list[Patch]]
"""Takes the scene, its denoised image and the PSF, and gives a mask for each lesion."""


def volume_consistency(dice: float) -> float:
    """The share of the largest step that an iteration takes: the more settled the lesions, the more."""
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
class Draft:
    """The first iteration as far as the first outlines, which a review may change before they are fitted.

    `organs` are the outlines that were found to be no lesions, but the background of some. Those that are
    `fixed` are the user's, and only their uptake is fitted.
    """

    scene: Scene
    psf: Psf
    denoise: Denoise
    classes: Classes
    denoised: np.ndarray
    outlines: list[Patch]
    organs: Sequence[Patch] = ()
    fixed: Sequence[Patch] = ()


@dataclass(frozen=True, eq=False)
class SolvedScene:
    """Arrays over the scene's box, in its units."""

    denoised: np.ndarray
    corrected: np.ndarray
    classes: Classes
    lesions: Lesions
    iterations: tuple[Iteration, ...]
    warnings: tuple[str, ...]


def dice(first: np.ndarray, second: np.ndarray) -> float:
    sizes = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / sizes) if sizes else 1.0


def _between(image: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    return voxelwise(lambda first, second: first + np.float32(share) * (second - first), image, other)


def _classes(image: np.ndarray, scene: Scene, settings: Settings, steps: Steps) -> Classes:
    return find_classes(image, scene.noise, steps.segmenter or SEGMENTERS[settings.segmenter])


def first_draft(scene: Scene, psf: Psf | None, settings: Settings, steps: Steps) -> Draft:
    """Without a PSF, it is estimated from the scan."""
    log.info("Denoising")
    denoise = steps.denoiser(scene.with_noise_scaled(settings.denoising))
    denoised = denoise(None)
    psf = settle_psf(psf, settings.fwhm_sd_percent, scene, denoised)
    classes = _classes(denoised, scene, settings, steps)
    return Draft(scene, psf, denoise, classes, denoised, steps.outliner(scene, denoised, psf))


def solve(draft: Draft, settings: Settings, steps: Steps) -> SolvedScene:
    """The paper's figure 1. The lesions are found once, in the draft, and fitted once, before the loop.

    Steps 1 and 5, the Anscombe transform and its inverse, are inside the denoiser, since the correction
    needs linear uptake. The lesions see only the draft's image: samples from the classes come from all over
    the body, and what is far from a lesion must not change it.
    """
    scene, classes, denoised = draft.scene, draft.classes, draft.denoised
    lesions = Lesions.from_outlines(scene, denoised, draft.outlines, draft.psf, draft.fixed)
    outlined = lesions.mask()
    lesions = lesions.refined(scene, denoised)
    consistency = dice(outlined, lesions.mask())
    pictured = well_pictured(scene, lesions)
    current, unapplied = denoised, 1.0
    iterations: list[Iteration] = []
    for number in range(1, settings.max_iterations + 1):
        log.info("Iteration %d", number)
        # Steps 2 and 3: cluster the current image, and denoise by its classes.
        if number > 1:
            classes = _classes(current, scene, settings, steps)
            denoised = draft.denoise(classes.labels)
            # The classes do not reach the lesions, which are those of the last iteration.
            consistency = 1.0

        denoised = with_lesion_detail(scene, denoised, pictured)
        # The first iteration's Dice is with the first outlines, and cannot end the loop.
        settled = number > 1 and consistency > settings.stop_dice

        # Step 4, equation 6: apply a share of the correction. The last iteration applies whatever is left.
        step = steps.step_share(consistency) * settings.max_step
        is_last = settled or number == settings.max_iterations
        weight = unapplied if is_last else min(step, unapplied)
        unapplied -= weight
        # Until then the correction only shapes the next classes, and one step of RBV will do.
        corrector = one_step_of_rbv if steps.corrector is gtm_rbv and not is_last else steps.corrector
        current = corrector(denoised, current, classes, pictured)
        if not is_last:
            current = _between(denoised, current, 1 - unapplied)
        iterations.append(Iteration(consistency, weight, classes.means.size))
        if settled:
            break
    warnings = (*remarks_on_psf(scene, lesions), *_remarks_on_convergence(iterations, settled))
    return SolvedScene(denoised, current, classes, lesions, tuple(iterations), warnings)


def _remarks_on_convergence(iterations: list[Iteration], settled: bool) -> Iterator[str]:
    if iterations[-1].correction_weight == 0:
        last = max(number for number, each in enumerate(iterations, 1) if each.correction_weight)
        yield (
            f"The correction was used up in iteration {last}, before the outlines had settled. A lower "
            "max_step avoids this."
        )
    if not settled:
        yield f"The outlines had not settled after {counted(len(iterations), 'iteration')}."
