"""One method, set up for one set of regions, so that each frame costs only its own work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from petjoint.correction.classic import voxelwise
from petjoint.correction.classic.compartment import Compartment
from petjoint.correction.classic.deconvolution import Blur, richardson_lucy, van_cittert
from petjoint.correction.classic.means import SharpMeans, TrueMeans
from petjoint.correction.classic.partition import Partition, name_regions
from petjoint.correction.classic.pieces import islands
from petjoint.kernels.blur import blur, reach_vox
from petjoint.kernels.threads import parallel_map
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch, box_around
from petjoint.model.pvc_settings import DECONVOLUTION_ITERATIONS, MEANS_ONLY, PvcSettings
from petjoint.model.region import Region

# A mean this little below 0, as a share of the largest, is rounding.
_NEGLIGIBLE = 1e-4
_GREY_NAME = r"(?i)gm|gr[ae]y[ _-]?matter"
# Each is a share of the region's mean, before or after correction, whichever is larger.
_MOST_RELATIVE_ERROR, _BELOW_ZERO_SHARE = 0.25, 0.05
_FLAG_NOTES = {
    "unresolved": "Too small, entwined or uneven for this resolution, so mostly noise after correction: {}. "
    "Join each to a neighbour with --merge.",
    "negative": "Corrected to below 0, which no uptake is: {}. Check the FWHM and the alignment, and that "
    "the neighbours are uniform; or join each to a neighbour with --merge.",
}


@dataclass(frozen=True, eq=False)
class RegionFigures:
    """Each array has an entry for each of `partition.regions`. Only gtm and labbe give standard errors."""

    measured: np.ndarray
    corrected: np.ndarray
    standard_errors: np.ndarray | None
    flags: dict[str, np.ndarray]


def deconvolve(
    image: np.ndarray, blurring: Blur, settings: PvcSettings, weights: np.ndarray | None = None
) -> np.ndarray:
    iterations = int(settings.given_deconvolution_iterations or DECONVOLUTION_ITERATIONS)
    if settings.deconvolution == "rl":
        return richardson_lucy(image, blurring, iterations)
    return van_cittert(
        image,
        blurring,
        iterations,
        alpha=settings.alpha,
        stop=settings.effective_stop,
        allow_negative=settings.allow_negative,
        weights=weights,
    )


class ClassicMethod:
    """Corrects float32 frames in the working layout, and gives the means of `partition.regions`."""

    def __init__(
        self, regions: Sequence[Region], shape: tuple[int, ...], sigma_vox: np.ndarray, settings: PvcSettings
    ) -> None:
        self._sigma_vox, self._settings = sigma_vox, settings
        self.partition = partition = Partition(regions, shape, sigma_vox)
        self._notes = list(partition.notes)
        self._below_zero = np.zeros(len(partition), bool)
        self._flagged: list[dict[str, np.ndarray]] = []
        if settings.regional:
            self._true_means = TrueMeans(partition, sigma_vox, labbe=settings.labbe)
        # The regions that the corrected image holds.
        self._shown = self._grey() if settings.regional == "mg" else np.ones(len(partition), bool)

    @property
    def notes(self) -> list[str]:
        """What a user should know about the regions, and about the frames so far."""
        notes, regions = list(self._notes), self.partition.regions
        for flag, meaning in _FLAG_NOTES.items():
            # Frames with few counts raise flags of their own, which only their rows show.
            if (
                self._flagged
                and (mostly := np.mean([each[flag] for each in self._flagged], axis=0) > 0.5).any()
            ):
                notes.append(meaning.format(name_regions(list(compress(regions, mostly)))))
        if negative := list(compress(regions, self._below_zero)):
            notes.append(
                f"A corrected mean below 0 was taken as 0 in the voxels' factors: {name_regions(negative)}."
            )
        return notes

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, RegionFigures]:
        corrected, means = self._correct(image)
        measured = self.partition.image_sums(image) / self.partition.sizes_vox
        errors = (
            self._true_means.standard_errors(image, means) if self._settings.regional in MEANS_ONLY else None
        )
        size = np.maximum(np.abs(means), np.abs(measured))
        size = np.maximum(size, _NEGLIGIBLE * size.max())
        unresolved = self._true_means.faint if self._settings.regional else np.zeros(len(means), bool)
        if errors is not None:
            unresolved = unresolved | (errors > _MOST_RELATIVE_ERROR * size)
        is_given = self.partition.is_given
        flags = {
            "unresolved": unresolved & is_given,
            "negative": (means < -_BELOW_ZERO_SHARE * size) & is_given,
        }
        self._flagged.append(flags)
        return corrected, RegionFigures(measured, means, errors, flags)

    def _correct(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        settings = self._settings
        if not settings.regional:
            corrected = deconvolve(image, lambda estimate: blur(estimate, self._sigma_vox), settings)
            return corrected, self._sharp_means(corrected)
        means = self._true_means(image)
        if settings.regional in MEANS_ONLY:
            return self.partition.paint(means), means
        corrected = self._correct_voxels(image, means)
        means[self._shown] = self._sharp_means(corrected)
        if settings.deconvolution:
            self._deconvolve_inside(corrected, means)
            means[self._shown] = self._sharp_means(corrected)
        return corrected, means

    def _correct_voxels(self, image: np.ndarray, means: np.ndarray) -> np.ndarray:
        partition, sigma_vox, method = self.partition, self._sigma_vox, self._settings.regional
        iterations = self._settings.iterations and int(self._settings.iterations)
        if method == "mtc":
            return voxelwise.multi_target(image, means, partition, sigma_vox, self._gain)
        if method == "mg":
            return voxelwise.muller_gartner(image, means * ~self._shown, partition, sigma_vox, self._gain)
        if method == "stc":
            return voxelwise.single_target(image, means, self._compartments, iterations)
        self._below_zero |= means < -_NEGLIGIBLE * np.abs(means).max()
        if method == "iy":
            return voxelwise.iterative_yang(image, means, partition, sigma_vox, self._sharp_means, iterations)
        return voxelwise.region_based_voxelwise(image, means, partition, sigma_vox)

    def _deconvolve_inside(self, corrected: np.ndarray, means: np.ndarray) -> None:
        """Sharpen what lies within each region, with nothing crossing its edge."""
        if self._settings.regional == "mg":
            means = self._shown * np.average(means, weights=self.partition.sizes_vox * self._shown)
        # A voxel that regions share holds a mix of their means, which is no detail to sharpen.
        detail = corrected - self.partition.paint(means)

        def sharpening(compartment: Compartment) -> np.ndarray:
            uptake = detail[compartment.box] + np.float32(means[compartment.region])
            uptake *= compartment.fractions > 0
            sharp = deconvolve(uptake, compartment.blur_inside, self._settings, compartment.fractions)
            return compartment.fractions * (sharp - uptake)

        changes = parallel_map(sharpening, self._compartments)
        for compartment, change in zip(self._compartments, changes, strict=True):
            corrected[compartment.box] += change

    @cached_property
    def _sharp_means(self) -> SharpMeans:
        return SharpMeans(self.partition, np.flatnonzero(self._shown))

    @cached_property
    def _compartments(self) -> list[Compartment]:
        if self._settings.regional == "mg":
            grey = self.partition.paint(self._shown)
            box = box_around(grey > 0)
            parts = [(int(self._shown.argmax()), Patch(box, np.ascontiguousarray(grey[box])))]
        else:
            parts = [
                (index, island)
                for index, pieces in enumerate(self.partition.pieces)
                for island in (pieces if len(pieces) == 1 else islands(pieces, reach_vox(self._sigma_vox)))
            ]
        return parallel_map(lambda part: Compartment(*part, self._sigma_vox, self.partition.shape), parts)

    @cached_property
    def _gain(self) -> np.ndarray:
        return voxelwise.edge_gain(self._compartments, self.partition.shape)

    def _grey(self) -> np.ndarray:
        regions = self.partition.regions
        ranges = self._settings.grey_ranges()
        if not ranges:
            named = [region for region in regions if re.fullmatch(_GREY_NAME, region.name)]
            # PETPVC's masks have it first. FreeSurfer's lowest label, 2, is white matter.
            grey = named or [region for region in regions if region.label == 1]
            if not grey:
                raise PetjointError(
                    "The method mg needs to know the grey matter. Give its labels with --grey, out of "
                    f"{name_regions(regions)}."
                )
            ranges = [(region.label, region.label) for region in grey]
            self._notes.append(f"Grey matter was taken to be {name_regions(grey)}. --grey names others.")
        labels = np.array([region.label for region in regions])
        runs = [(low <= labels) & (labels <= high) for low, high in ranges]
        for (low, high), run in zip(ranges, runs, strict=True):
            if not run.any():
                raise PetjointError(
                    f"No voxel of the scan has the label {low if low == high else f'{low}-{high}'}. Give "
                    f"grey matter with --grey, out of {name_regions(regions)}."
                )
        return np.any(runs, axis=0)
