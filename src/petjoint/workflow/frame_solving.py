"""One frame of a dynamic scan, through the steps that solved the sum of the frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from petjoint.correction.frames import FrameFitter
from petjoint.lesions.fitting.sight import Imaging
from petjoint.lesions.pictured import well_pictured
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.restoration.classes import SEGMENTERS
from petjoint.restoration.denoised_classes import denoise_by_classes
from petjoint.restoration.scene import Scene, masked_as
from petjoint.workflow.solving import Fitted


@dataclass(frozen=True, eq=False)
class SolvedFrame:
    """Images in the working layout, and for each fitted lesion the factor on the sum's uptake."""

    denoised: np.ndarray
    corrected: np.ndarray
    gains: np.ndarray
    gain_sds: np.ndarray
    is_skipped: bool


class FrameSolver:
    """`owners` numbers the fitted lesions from 1, in the working layout."""

    def __init__(self, fitted: Fitted) -> None:
        self._case, self._scene, self._solved = fitted.case, fitted.scene, fitted.solved
        lesions = fitted.solved.lesions
        self._fitter = FrameFitter(lesions, fitted.scene.measured)
        self._pictured = {each.site for each in well_pictured(fitted.scene, lesions).members}
        self.owners = fitted.painted(
            np.full(each.crisp.size, number) for number, each in enumerate(lesions.members, 1)
        ).astype(int)

    def solve(self, frame: Image) -> SolvedFrame:
        case, body = self._case, self._scene.body
        binned = case.binning.coarse(frame)
        lesions, gains = self._fitter.fit(binned.data[body.box] / np.float32(body.level))
        try:
            own = Scene.of(binned)
        except PetjointError:
            # A frame that precedes the tracer shows no body.
            return SolvedFrame(frame.data, frame.data, gains, self._gain_sds(binned.data, None), True)
        scaled, smooth = own.with_noise_scaled(case.settings.denoising), binned.data
        if scaled.noise:
            segmenter = case.steps.segmenter or SEGMENTERS[case.settings.segmenter]
            smooth = own.restore(denoise_by_classes(scaled, segmenter, case.steps.denoiser), own.body.smooth)

        # The corrector works in the sum's scene, where this frame's typical tissue is not 1.
        inside, classes = smooth[body.box] / np.float32(body.level), self._solved.classes
        variance = own.noise.transform.variance(1.0) if own.noise else 0
        classes = replace(classes, noise_sd=math.sqrt(variance * own.body.level / body.level))
        lesions = replace(
            lesions, members=tuple(each for each in lesions.members if each.site in self._pictured)
        )
        sharp = self._scene.restore(case.steps.corrector(inside, inside, classes, lesions), smooth)
        denoised = masked_as(case.binning.fine(smooth, 3), frame.data) if scaled.noise else frame.data
        corrected = masked_as(case.binning.fine(sharp, 1), frame.data)
        return SolvedFrame(denoised, corrected, gains, self._gain_sds(smooth, own), not scaled.noise)

    def _gain_sds(self, image: np.ndarray, frame: Scene | None) -> np.ndarray:
        body, variance = self._scene.body, np.zeros(self._scene.shape, np.float32)
        if frame and frame.noise:
            imaging, level = Imaging(frame, self._solved.lesions.sigma_vox), frame.body.level
            variance = frame.noise.transform.variance(np.maximum(image[body.box], 0) / level)
            variance *= imaging.noise_share / imaging.white_share * (level / body.level) ** 2
        return self._fitter.gain_sds(variance)
