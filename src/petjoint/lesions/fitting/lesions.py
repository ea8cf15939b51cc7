"""The lesions of a scan, refined together so that each is fitted with its neighbours' spill taken away."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from petjoint.kernels.blur import gaussian_taps
from petjoint.kernels.lesion_model import RINGING
from petjoint.kernels.threads import parallel_map
from petjoint.lesions.fitting.fit import FittedLesion
from petjoint.lesions.fitting.response import USUAL_RINGING, Expectation
from petjoint.lesions.fitting.sight import Imaging, Sight
from petjoint.lesions.fitting.site import HIDDEN, Site, sites_of
from petjoint.model.patch import Patch, box_start
from petjoint.model.psf import Psf
from petjoint.model.sphere import sphere_volume_ml
from petjoint.restoration.scene import Scene

# Voxels blur too, so an outline made of them can be no finer than this.
LEAST_FWHM_VOX = 1.3

_MOST_ROUNDS = 3
# A lesion has settled when a round changes its volume and its mean by less than this share, or by less than
# this many standard deviations of its volume.
_SETTLED, _SETTLED_SDS = 0.015, 0.4
# In a lesion narrower than this many FWHM, size and response cannot be told apart.
_TELLING_FWHMS = 2.0
_MOST_TELLING = 8
# Noise whose grain is this share of the PSF's width shows that the detectors' blur was undone.
_DECONVOLVED_GRAIN = 0.9
_UNKNOWN_RINGING, _UNKNOWN_RINGING_SD, _RINGING_STEP = 0.5, 0.8, 0.5


@dataclass(frozen=True, eq=False)
class Lesions:
    """All the lesions, and the voxels where their spill hides the background."""

    members: tuple[FittedLesion, ...]
    hidden: np.ndarray
    psf: Psf
    sigma_vox: np.ndarray

    @classmethod
    def from_outlines(
        cls,
        scene: Scene,
        denoised: np.ndarray,
        outlines: list[Patch],
        psf: Psf,
        fixed: Collection[Patch] = (),
    ) -> "Lesions":
        """First guesses, from masks that do not overlap. Those that are `fixed` stay as they are."""
        sigma_vox, hidden = psf.sigma_vox(scene.spacing_mm), np.zeros(scene.shape, bool)
        sites = sites_of(outlines, fixed, sigma_vox, scene.shape)
        for site in sites:
            hidden[site.box] |= site.away < HIDDEN
        imaging, expected = Imaging(scene, sigma_vox), Expectation(psf)
        beliefs = [
            expected.at(_from_axis_mm(scene, site)) if psf.response else expected.anywhere for site in sites
        ]
        members = tuple(
            FittedLesion.outlined(site, imaging, belief, denoised)
            for site, belief in zip(sites, beliefs, strict=True)
        )
        return cls(members, hidden, psf, sigma_vox)

    def refined(self, scene: Scene, denoised: np.ndarray) -> "Lesions":
        """Each lesion fitted until it has settled."""
        lesions = self
        is_named = self.psf.setup and self.psf.setup.models_psf
        if not self.psf.response and (is_named or _may_be_deconvolved(scene, self.sigma_vox)):
            lesions = self.expecting(Expectation(self.psf, self._ringing(scene, denoised)))
        return lesions.fitted(scene, denoised)

    def expecting(self, expected: Expectation) -> "Lesions":
        return replace(self, members=tuple(replace(each, belief=expected.anywhere) for each in self.members))

    def telling(self, scene: Scene) -> "Lesions":
        """The few that say the most about the response: wide enough to show an edge, and the largest."""
        least = sphere_volume_ml(_TELLING_FWHMS * self.psf.mean_fwhm_mm) / scene.voxel_ml
        wide = (each for each in self.members if each.voxels > least and not each.site.is_fixed)
        return replace(
            self, members=tuple(sorted(wide, key=lambda each: -each.mean * each.voxels)[:_MOST_TELLING])
        )

    def fitted(self, scene: Scene, denoised: np.ndarray) -> "Lesions":
        imaging, members = Imaging(scene, self.sigma_vox), list(self.members)
        spill, moving = self.spill(), list(range(len(members)))

        sights = parallel_map(
            lambda each: Sight.of(each.site, imaging, each.belief, denoised, self.hidden), members
        )

        def refit(index: int) -> FittedLesion:
            lesion = members[index]
            return lesion.refitted(
                sights[index], scene.measured[lesion.box] - spill[lesion.box] + lesion.spill
            )

        for _ in range(_MOST_ROUNDS):
            refits, unsettled = parallel_map(refit, moving, lambda index: members[index].spill.size), []
            for index, new in zip(moving, refits, strict=True):
                old, members[index] = members[index], new
                spill[new.box] += new.spill - old.spill
                if not _has_settled(old, new):
                    unsettled.append(index)
            moving = unsettled
        # A spot that its neighbours' spill explains is no lesion.
        kept = tuple(
            each for each in members if each.site.is_fixed or (each.posterior and each.spill.sum() > 0)
        )
        return replace(self, members=kept)

    def _ringing(self, scene: Scene, denoised: np.ndarray) -> float:
        """The scan's, in steps so coarse that one lesion seldom changes it for the others."""
        unknown = Expectation(self.psf, _UNKNOWN_RINGING, _UNKNOWN_RINGING_SD)
        fitted = self.telling(scene).expecting(unknown).fitted(scene, denoised).members
        posteriors = [each.posterior for each in fitted if each.posterior]
        if not posteriors:
            return USUAL_RINGING
        # What each lesion's data say alone, without the prior.
        moves = np.array([each.parameters[RINGING] - _UNKNOWN_RINGING for each in posteriors])
        learnt = np.array(
            [1 - each.covariance[RINGING, RINGING] / _UNKNOWN_RINGING_SD**2 for each in posteriors]
        )
        ringing = _UNKNOWN_RINGING + moves @ learnt / max(learnt @ learnt, 0.5)
        return max(_RINGING_STEP * round(float(ringing) / _RINGING_STEP), 0)

    def spill(self) -> np.ndarray:
        """What the lesions add to the measured image."""
        total = np.zeros(self.hidden.shape, np.float32)
        for lesion in self.members:
            total[lesion.box] += lesion.spill
        return total

    def mask(self) -> np.ndarray:
        total = np.zeros(self.hidden.shape, bool)
        for lesion in self.members:
            total[lesion.box] |= lesion.mask.values
        return total


def _has_settled(old: FittedLesion, new: FittedLesion) -> bool:
    if old.posterior is None or new.posterior is None:
        return False
    by_volume = new.posterior.by_volume
    allowed = max(_SETTLED, _SETTLED_SDS * float(by_volume @ new.posterior.covariance @ by_volume) ** 0.5)
    return max(abs(new.voxels / old.voxels - 1), abs(new.mean / old.mean - 1)) < allowed


def _from_axis_mm(scene: Scene, site: Site) -> np.ndarray | None:
    """The scanner's axis runs through the middle of square slices. Any others have been cropped."""
    counts = np.array(scene.body.smooth.shape[:2])
    if counts[0] != counts[1]:
        return None
    middle = box_start(scene.place(Patch(site.box, site.outline)).box) + np.array(site.outline.shape) / 2
    return (middle[:2] - counts / 2) * scene.spacing_mm[:2]


def _may_be_deconvolved(scene: Scene, sigma_vox: np.ndarray) -> bool:
    """Judged along the axis, where nothing else in a reconstruction makes noise as smooth as the image."""
    if scene.noise is None:
        return True
    sigma, grain = float(sigma_vox[2]), _DECONVOLVED_GRAIN * float(sigma_vox[2])
    # What the blur leaves of white noise that a Gaussian has given that grain.
    left = (
        gaussian_taps(float(np.sqrt(2) * np.hypot(sigma, grain)))[0]
        / gaussian_taps(float(np.sqrt(2) * grain))[0]
    )
    return bool(scene.noise.variance_after_blur(np.array([0, 0, sigma])) > left)
