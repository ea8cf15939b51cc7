"""The joint solution in three stages, so that a review repeats only what its edits change."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petjoint.anatomy.scan_anatomy import Anatomy
from petjoint.joint import Draft, SolvedScene, Steps, first_draft, solve
from petjoint.lesions.edits.outlines import edit_outlines
from petjoint.lesions.estimates import Estimate, estimate_lesions
from petjoint.measures.lesion_table import label_map, tabulate
from petjoint.model.edits import Edits, LeftOut
from petjoint.model.errors import PetjointError
from petjoint.model.given import Given
from petjoint.model.image import Image
from petjoint.model.result import Histogram, NoiseModel, Result
from petjoint.model.settings import Settings
from petjoint.model.units import Unit
from petjoint.restoration.body import sample
from petjoint.restoration.denoising import NOT_DENOISED, has_removable_noise
from petjoint.restoration.scene import Scene
from petjoint.workflow.normal_uptake import with_sites, without_normal
from petjoint.workflow.review import verdict_on

_LEAST_NET_UPTAKE = 0.1
_TIGHT_FWHMS = 10
_TIGHT_CROP = "The image is so small that a lesion could fill it and not stand out. Crop less tightly."


@dataclass(frozen=True, eq=False)
class Case:
    """A static scan, its copy in the working layout, and what it is to be solved with."""

    scan: Image
    working: Image
    settings: Settings
    steps: Steps
    given: Given

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy.of(self.working, self.given.regions.get("organs", ()))

    def draft(self) -> Draft:
        """What no edit changes."""
        scene = Scene.of(self.working)
        some = sample(scene.smooth)
        if some.sum() < _LEAST_NET_UPTAKE * np.abs(some).sum():
            raise PetjointError(
                "The image is about as much negative as positive. Check that it is a reconstructed PET scan."
            )
        return first_draft(scene, self.given.psf, self.settings, self.steps)

    def fit(self, draft: Draft, edits: Edits | None) -> "Fitted":
        """What only the edits of outlines change."""
        own, scene = edits.edits if edits else (), draft.scene
        edited = edit_outlines(own, draft.outlines, (), scene, self.working.affine, draft.denoised, draft.psf)
        solved = solve(replace(draft, outlines=edited.outlines), self.settings, self.steps)
        return Fitted(self, scene, solved, edited.made)


@dataclass(frozen=True, eq=False)
class Fitted:
    """The lesions and the images, before it is decided which lesions count."""

    case: Case
    scene: Scene
    solved: SolvedScene
    made: list[np.ndarray]

    @cached_property
    def _judged(self) -> tuple[list[Estimate], dict[Estimate, LeftOut]]:
        """The lesions, and those of them that do not count until a review counts them."""
        estimates = estimate_lesions(self.scene, self.solved.lesions)
        return without_normal(estimates, self.case.anatomy, keep_normal=self.case.settings.keep_normal)

    @cached_property
    def _images(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scene, solved = self.scene, self.solved
        air = scene.body.smooth if has_removable_noise(scene) else self.case.working.data
        denoised, corrected = (scene.restore(image, air) for image in (solved.denoised, solved.corrected))
        return denoised, corrected, scene.restore_classes(solved.classes.labels)

    def result(self, edits: Edits | None) -> Result:
        """The edits must change the outlines as those did that this was fitted with."""
        scene, solved, scan, working = self.scene, self.solved, self.case.scan, self.case.working
        given, psf, anatomy = replace(self.case.given, edits=edits), solved.lesions.psf, self.case.anatomy
        estimates, left_out = self._judged
        denoised, corrected, classes = self._images
        verdict = verdict_on(
            estimates, replace(working, data=denoised), corrected, psf, given, self.made, left_out
        )
        rows = with_sites(tabulate(working, verdict.findings, given.regions.get("within", ())), anatomy)
        counted = [finding for finding in verdict.findings if not finding.excluded]
        excluded = [finding for finding in verdict.findings if finding.excluded]
        liver = anatomy.liver([finding.estimate.mask for finding in counted])

        def on_input_grid(data: np.ndarray, unit: str = scan.unit) -> Image:
            return replace(scan, data=scan.from_canonical(data), unit=unit, notes=())

        is_tight = max(working.spacing_mm * working.data.shape) < _TIGHT_FWHMS * psf.mean_fwhm_mm
        return Result(
            scan=on_input_grid(working.data),
            denoised=on_input_grid(denoised),
            corrected=on_input_grid(corrected),
            classes=on_input_grid(classes, Unit.LABEL),
            lesions=on_input_grid(label_map(working, counted), Unit.LABEL),
            table=tuple(row for row in rows if not row.excluded),
            fractions=tuple(finding.estimate.fractions.moved(working, scan) for finding in counted),
            excluded=tuple(row for row in rows if row.excluded),
            excluded_lesions=on_input_grid(label_map(working, excluded), Unit.LABEL),
            given=given,
            edits=verdict.edits,
            reviewed=verdict.reviewed,
            anatomy=None,
            psf=psf,
            settings=self.case.settings,
            noise=_noise_model(scene),
            liver=liver,
            histogram=_histogram(scene, solved),
            iterations=solved.iterations,
            warnings=(
                *given.notes,
                *(() if has_removable_noise(scene) else (NOT_DENOISED,)),
                *((_TIGHT_CROP,) if is_tight and not rows else ()),
                *solved.warnings,
                *anatomy.warnings(liver, leaves_out=not self.case.settings.keep_normal),
                *verdict.warnings,
            ),
        )


def _noise_model(scene: Scene) -> NoiseModel | None:
    if scene.noise is None:
        return None
    transform, level = scene.noise.transform, scene.body.level
    return NoiseModel(
        alpha=transform.gain * level,
        sigma=transform.gaussian_sd * level,
        relative_sd=float(np.sqrt(transform.variance(1.0))),
        correlation=tuple(scene.noise.neighbour_correlation.tolist()),
    )


def _histogram(scene: Scene, solved: SolvedScene) -> Histogram:
    classes, level = solved.classes, scene.body.level
    return Histogram(
        uptakes=tuple((classes.bin_uptakes * level).tolist()),
        density=tuple(classes.density.tolist()),
        class_thresholds=tuple((classes.thresholds * level).tolist()),
    )
