"""What every step knows about the scan."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.kernels.blur import blur
from petjoint.kernels.threads import voxelwise
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.units import Unit
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.body import BODY_SHARE, Body, find_body, sample
from petjoint.restoration.noise import Noise, estimate_noise

_AIR_SHARE, _LEAST_TISSUE = 0.04, 0.25
# Muscle and fat, the commonest tissues, lie near this in every patient.
_SOFT_TISSUE_SUV, _LEVEL_STEP = 0.65, 1.08
# In multiples of typical tissue. Beyond these the SUV means little, as in a phantom with a patient's weight.
_PLAUSIBLE = 0.3, 2.5
_MEAN_BELOW_CUTOFF = 0.65


@dataclass(frozen=True, eq=False)
class Scene:
    """The body's box of a 3D scan in the working layout, in multiples of the uptake of typical tissue.

    Attributes
    ----------
    measured, smooth
        The scan as it is, and lightly blurred.
    filling
        What `measured` holds where the scan is exactly 0. It is 0 too, unless low values were cut off.
    noise
        None where the scan has none that can be measured.
    soft_tissue
        What normal uptake is judged against. It is 1, unless the scan is in SUV, where it is known.
    """

    measured: np.ndarray
    smooth: np.ndarray
    filling: np.float32
    spacing_mm: np.ndarray
    noise: Noise | None
    soft_tissue: float
    body: Body

    @classmethod
    def of(cls, scan: Image) -> "Scene":
        body = find_body(scan.data)
        if scan.unit == Unit.SUV:
            # In steps, so that a change in one place seldom alters it.
            steps = round(math.log(body.level / _SOFT_TISSUE_SUV, _LEVEL_STEP))
            body = replace(body, level=_SOFT_TISSUE_SUV * _LEVEL_STEP**steps)
        measured, smooth = (
            voxelwise(lambda part: part / np.float32(body.level), image[body.box])
            for image in (scan.data, body.smooth)
        )
        noise, filling = estimate_noise(measured, measured != 0, scan.spacing_mm), _below_cutoff(measured)
        if filling:
            measured[measured == 0] = filling
            smooth = blur(measured, (1.0, 1.0, 1.0))
        soft_tissue = (
            float(np.clip(_SOFT_TISSUE_SUV / body.level, *_PLAUSIBLE)) if scan.unit == Unit.SUV else 1.0
        )
        return cls(measured, smooth, filling, scan.spacing_mm, noise, soft_tissue, body)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.measured.shape

    @cached_property
    def voxel_ml(self) -> float:
        return float(self.spacing_mm.prod()) / 1000

    @property
    def air(self) -> float:
        """Less uptake than this is no tissue, not even lung."""
        return _LEAST_TISSUE * min(self.soft_tissue, 1.0)

    @property
    def has_noisy_air(self) -> bool:
        """As after filtered back-projection."""
        return self.noise is not None and self.noise.transform.gaussian_sd > _AIR_SHARE

    @cached_property
    def known(self) -> np.ndarray:
        """An exact 0 means masked out, and not cold."""
        return self.measured != 0

    @cached_property
    def inside(self) -> np.ndarray:
        """What is worth denoising."""
        return self.smooth > (-np.inf if self.has_noisy_air else _AIR_SHARE)

    def with_noise_scaled(self, factor: float) -> "Scene":
        """The scene as a denoiser of that strength should see it. With 0 it has no noise."""
        if self.noise is None or not factor:
            return replace(self, noise=None)
        gain, sd = self.noise.transform.gain * factor**2, self.noise.transform.gaussian_sd * factor
        return replace(self, noise=replace(self.noise, transform=Anscombe(gain, sd)))

    def place(self, patch: Patch) -> Patch:
        """A patch of the scene as a patch of the whole image."""
        x, y, z = [
            slice(at.start + own.start, at.start + own.stop)
            for at, own in zip(self.body.box, patch.box, strict=True)
        ]
        return Patch((x, y, z), patch.values)

    def restore(self, image: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """An image of the scene in the scan's unit, set into a copy of a whole image."""
        whole = voxelwise(lambda part: part, outside)
        voxelwise(lambda part: part * np.float32(self.body.level), image, out=whole[self.body.box])
        return whole

    def restore_classes(self, labels: np.ndarray) -> np.ndarray:
        """Class labels of the scene as those of the whole image, counted from 1. Air is in the first."""
        whole = np.ones(self.body.smooth.shape, np.uint8)
        whole[self.body.box] += labels
        return whole


def masked_as(image: np.ndarray, scan: np.ndarray) -> np.ndarray:
    """The image, changed in place to be 0 wherever the scan is."""
    return voxelwise(lambda part, measured: part * (measured != 0), image, scan, out=image)


def _below_cutoff(measured: np.ndarray) -> np.float32:
    """A likely value for the zeros where low values were set to 0, and 0 for any other scan."""
    some = sample(measured)
    lowest = np.unique(some[some != 0])[:20]
    # Values that were only rounded start one step above 0.
    cutoff = lowest[0] - 2 * np.diff(lowest).min() if lowest.size > 1 and not some.all() else 0
    return np.float32(_MEAN_BELOW_CUTOFF * cutoff if cutoff > BODY_SHARE else 0)
