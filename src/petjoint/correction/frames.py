"""The lesions in each frame of a dynamic scan.

A lesion keeps the surface, the pattern of uptake and the response that it has on the sum of the frames. A
frame only scales its uptake and its background. That fit is linear, and so has no bias at low counts.
"""

from dataclasses import dataclass, replace

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.lesions import Lesions

# Each takes the neighbours' spill from the one before.
_PASSES = 3
_LEAST_CONTRAST = 0.2


@dataclass(frozen=True, eq=False)
class _Scaling:
    """Two flat images of the box in each array: for the lesion's uptake, and for its background.

    `spills` is what each adds to the image within the lesion, and `probes` read their factors off a frame.
    """

    spills: np.ndarray
    probes: np.ndarray

    @classmethod
    def of(cls, lesion: FittedLesion) -> "_Scaling":
        displaced = lesion.fractions.values * lesion.background
        own, lacking = blur(np.stack([lesion.activity.values, displaced]), lesion.sigma_vox)
        # Overshoot follows the contrast, which is the uptake less the background.
        share = 1 / max(1 - float(displaced.sum()) / (lesion.voxels * lesion.mean), _LEAST_CONTRAST)
        distortion = lesion.distortion
        spills = np.stack([own + share * distortion, (1 - share) * distortion - lacking])
        images = np.stack([spills[0], spills[1] + lesion.background]) * lesion.site.room
        return cls(spills.reshape(2, -1), np.linalg.pinv(images.reshape(2, -1).T, rcond=1e-4))


class FrameFitter:
    """For lesions that were fitted to `summed`, a scene's measured image."""

    def __init__(self, lesions: Lesions, summed: np.ndarray) -> None:
        self._lesions, self._scalings = lesions, [_Scaling.of(lesion) for lesion in lesions.members]
        # The full fit weighs the voxels otherwise. This makes the frames add up to its result.
        self._on_sum = np.clip(self._factors(summed)[:, 0], 0.5, 2)

    def _factors(self, measured: np.ndarray) -> np.ndarray:
        members, rest = self._lesions.members, measured.copy()
        factors = np.zeros((len(members), 2), np.float32)
        for _ in range(_PASSES):
            for lesion, scaling, own in zip(members, self._scalings, factors, strict=True):
                alone = rest[lesion.box].ravel() + own @ scaling.spills
                own[:] = scaling.probes @ alone
                rest[lesion.box] = (alone - own @ scaling.spills).reshape(lesion.spill.shape)
        return factors

    def fit(self, measured: np.ndarray) -> tuple[Lesions, np.ndarray]:
        """The lesions in a frame of the scene, and the factors on their uptakes, which may be negative."""
        factors = self._factors(measured)
        gains = factors[:, 0] / self._on_sum
        members = tuple(
            replace(
                lesion,
                background=own[1] * lesion.background,
                spill=(own @ scaling.spills).reshape(lesion.spill.shape),
                uptake=max(gain, 0) * lesion.uptake,
            )
            for lesion, scaling, own, gain in zip(
                self._lesions.members, self._scalings, factors, gains, strict=True
            )
        )
        return replace(self._lesions, members=members), gains

    def gain_sds(self, variance: np.ndarray) -> np.ndarray:
        """The factors' standard deviations, if the frame's noise is white and has this variance."""
        pairs = zip(self._lesions.members, self._scalings, strict=True)
        return (
            np.sqrt([scaling.probes[0] ** 2 @ variance[lesion.box].ravel() for lesion, scaling in pairs])
            / self._on_sum
        )
