"""What every step knows about the scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petjoint.kernels.threads import voxelwise
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_start
from petjoint.restoration.body import Body, find_body
from petjoint.restoration.noise import Noise, estimate_noise

_AIR_SHARE = 0.04


@dataclass(frozen=True, eq=False)
class Scene:
    """The body's box of a 3D scan in the working layout, in multiples of the uptake of typical tissue.

    Attributes
    ----------
    measured, smooth
        The scan as it is, and lightly blurred.
    noise
        None where the scan has none that can be measured.
    """

    measured: np.ndarray
    smooth: np.ndarray
    spacing_mm: np.ndarray
    noise: Noise | None
    body: Body

    @classmethod
    def of(cls, scan: Image) -> "Scene":
        body = find_body(scan.data)
        measured, smooth = (
            voxelwise(lambda part: part / np.float32(body.level), image[body.box])
            for image in (scan.data, body.smooth)
        )
        return cls(measured, smooth, scan.spacing_mm, estimate_noise(measured, smooth), body)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.measured.shape

    @property
    def voxel_ml(self) -> float:
        return float(self.spacing_mm.prod()) / 1000

    @property
    def has_noisy_air(self) -> bool:
        """As after filtered back-projection."""
        return self.noise is not None and self.noise.transform.gaussian_sd > _AIR_SHARE

    @cached_property
    def inside(self) -> np.ndarray:
        """What is worth denoising."""
        return self.smooth > (-np.inf if self.has_noisy_air else _AIR_SHARE)

    def place(self, patch: Patch) -> Patch:
        """A patch of the scene as a patch of the whole image."""
        return Patch.at(box_start(self.body.box) + box_start(patch.box), patch.values)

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
