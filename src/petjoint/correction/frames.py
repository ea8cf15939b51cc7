"""Correcting the frames of a dynamic scan. The regions are fixed, and each frame has its own means."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from petjoint.correction.gtm import blur_patch, rbv_ratio, transfer_matrix
from petjoint.correction.tissue import SoftClasses
from petjoint.lesions.surroundings import distance_from
from petjoint.model.patch import Patch, grow_box, shared_boxes
from petjoint.model.psf import FWHM_PER_SIGMA

_SHELL_FWHM = 1.5
# Where a lesion spills more than this, the sum's classes show the lesion and not the tissue.
_SPILL_SHARE = 0.02
# Thin classes are nearly inseparable, so each leans this much towards its uncorrected mean.
_RIDGE = 0.1
# A lesion that hardly stands out on the sum says little about its other frames.
_MOST_GAIN = 2.0


def _overlap(first: Patch, second: Patch) -> float:
    shared = shared_boxes(first.box, second.box)
    return float(np.sum(first.values[shared[0]] * second.values[shared[1]], dtype=float)) if shared else 0.0


class FrameCorrector:
    """A GTM for the lesions and the tissue around each, one for the tissue classes, and then RBV.

    Parameters
    ----------
    lesions
        Their fractions, in the working layout.
    fitted_means
        The corrected means that the first lesions have in `measured`, the sum of the frames.
    corrected, classes
        The corrected sum of the frames and its class labels, which give the tissue its regions.
    """

    def __init__(
        self,
        lesions: tuple[Patch, ...],
        fitted_means: Sequence[float],
        measured: np.ndarray,
        corrected: np.ndarray,
        classes: np.ndarray,
        sigma_vox: np.ndarray,
    ) -> None:
        self.lesions, self.sigma_vox = lesions, sigma_vox
        self._free = np.ones(corrected.shape, np.float32)
        for lesion in lesions:
            self._free[lesion.box] -= lesion.values
        np.maximum(self._free, 0, out=self._free)
        self._blurred = [blur_patch(lesion, sigma_vox, corrected.shape) for lesion in lesions]
        self._probes = [_normalised(probe) for probe in (*lesions, *map(self._shell, lesions))]
        self._unmix = np.linalg.pinv(self._lesion_transfer(), rcond=1e-6)
        # The GTM knows nothing of uneven uptake or of ringing. On the sum, the fits show what that costs it.
        means, surroundings = self._gtm_means(measured)
        self._gains = np.ones(len(lesions))
        fitted = slice(len(fitted_means))
        wanted, found = fitted_means - surroundings[fitted], np.maximum(means - surroundings, 1e-30)[fitted]
        self._gains[fitted] = np.clip(wanted / found, 1 / _MOST_GAIN, _MOST_GAIN)

        guide = corrected.copy()
        for blurred, level in zip(self._blurred, self._probe(corrected)[len(lesions) :], strict=True):
            guide[blurred.box][blurred.values > _SPILL_SHARE] = level
        self._tissue = _tissue_regions(guide, classes)
        transfer = transfer_matrix(self._tissue, sigma_vox)
        self._sizes = np.maximum(transfer.sum(axis=1), 1)
        mixing = transfer / self._sizes[:, None]
        ridge = _RIDGE**2 * np.eye(len(mixing))
        self._unmix_tissue = np.linalg.solve(mixing.T @ mixing + ridge, mixing.T + ridge)

    def _shell(self, lesion: Patch) -> Patch:
        reach_vox = np.maximum(_SHELL_FWHM * FWHM_PER_SIGMA * self.sigma_vox, 1.5)
        box = grow_box(lesion.box, np.ceil(reach_vox), self._free.shape)
        fractions = lesion.within(box)
        near = distance_from(fractions >= fractions.max() / 2, 1 / reach_vox) <= 1
        return Patch(box, self._free[box] * near)

    def _lesion_transfer(self) -> np.ndarray:
        """From the lesions' means, then those of the tissue around each, to what the probes see."""
        count = len(self.lesions)
        transfer = np.zeros((2 * count, 2 * count))
        for row, probe in enumerate(self._probes):
            transfer[row, :count] = [_overlap(probe, blurred) for blurred in self._blurred]
            transfer[row, count + row % count] = probe.values.sum() - transfer[row].sum()
        return transfer

    def _probe(self, image: np.ndarray) -> np.ndarray:
        return np.array([_overlap(probe, Patch.whole(image)) for probe in self._probes])

    def _gtm_means(self, measured: np.ndarray) -> np.ndarray:
        """The lesions' means and their surroundings'. They are linear, so free of bias at low counts."""
        return (self._unmix @ self._probe(measured)).reshape(2, -1)

    def correct(self, measured: np.ndarray, denoised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corrected frame, and each lesion's corrected mean in it."""
        means, surroundings = self._gtm_means(measured)
        tissue = denoised.copy()
        for blurred, excess in zip(self._blurred, means - surroundings, strict=True):
            tissue[blurred.box] -= np.float32(excess) * blurred.values
        means = surroundings + self._gains * (means - surroundings)
        seen = self._tissue.sums(Patch.whole(tissue)) / self._sizes
        synthetic = self._tissue.paint(np.maximum(self._unmix_tissue @ seen, 0)) * self._free
        for lesion, mean in zip(self.lesions, means, strict=True):
            synthetic[lesion.box] += np.float32(max(mean, 0)) * lesion.values
        return denoised * rbv_ratio(synthetic, self.sigma_vox), means


def _normalised(patch: Patch) -> Patch:
    return Patch(patch.box, patch.values / (patch.values.sum(dtype=float) or 1))


def _tissue_regions(guide: np.ndarray, classes: np.ndarray) -> SoftClasses:
    present = np.flatnonzero(np.bincount(classes.ravel()))
    level = float(guide[guide >= guide.mean()].mean()) or 1.0
    return SoftClasses(guide / np.float32(level), np.unique(ndimage.mean(guide, classes, present)) / level)
