"""The joint solution in three stages, so that a review repeats only what its edits change."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from petjoint.anatomy.scan_anatomy import Anatomy
from petjoint.joint import Draft, SolvedScene, Steps, first_draft, solve
from petjoint.kernels.threads import in_background
from petjoint.lesions.detection.mild_organs import without_organs
from petjoint.lesions.edits.outlines import Outlines, edit_outlines
from petjoint.lesions.estimates import Estimate, estimate_lesions
from petjoint.lesions.unfitted import organ_estimates
from petjoint.measures.lesion_table import label_map, tabulate
from petjoint.model.edits import Edits, LeftOut
from petjoint.model.errors import PetjointError
from petjoint.model.given import Given
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.region import Region
from petjoint.model.result import Histogram, NoiseModel, Result
from petjoint.model.settings import Settings
from petjoint.model.units import Unit
from petjoint.restoration.binning import Binning
from petjoint.restoration.body import sample
from petjoint.restoration.denoising import NOT_DENOISED
from petjoint.restoration.scene import Scene, masked_as
from petjoint.workflow.drawn import as_drawn, with_drawn
from petjoint.workflow.normal_uptake import are_organs, remarks_on_mild, with_sites, without_normal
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
    def anatomy(self) -> Callable[[], Anatomy]:
        return in_background(partial(Anatomy.of, self.working, self.given.regions.get("organs", ())))

    @cached_property
    def binning(self) -> Binning:
        return Binning.suiting(self.working, self.given.psf)

    @cached_property
    def binned(self) -> Image:
        return self.binning.coarse(self.working)

    def draft(self) -> Draft:
        """What no edit changes."""
        anatomy, scene = self.anatomy, Scene.of(self.binned)
        some = sample(scene.smooth)
        if some.sum() < _LEAST_NET_UPTAKE * np.abs(some).sum():
            raise PetjointError(
                "The image is about as much negative as positive. Check that it is a reconstructed PET scan."
            )
        draft = first_draft(scene, self.given.psf, self.settings, self.steps)
        judge = partial(
            are_organs, anatomy=anatomy(), place=lambda mask: self.binning.fine_mask(scene.place(mask))
        )
        outlines, organs = without_organs(draft.outlines, draft.denoised, judge)
        draft, drawn = replace(draft, outlines=outlines, organs=organs), self.given.regions.get("outlines")
        return with_drawn(draft, drawn, self.binning) if drawn else draft

    def fit(self, draft: Draft, edits: Edits | None) -> "Fitted":
        """What only the edits of outlines change."""
        own, scene = edits.edits if edits else (), draft.scene
        first = Outlines(draft.outlines, draft.fixed, draft.organs)
        edited, made = edit_outlines(own, first, scene, self.binned.affine, draft.denoised, draft.psf)
        solved = solve(replace(draft, outlines=edited.lesions, fixed=edited.fixed), self.steps)
        drawn = dict(zip(draft.fixed, self.given.regions.get("outlines", ()), strict=True))
        return Fitted(self, scene, solved, edited.organs, made, [drawn.get(each) for each in edited.fixed])


@dataclass(frozen=True, eq=False)
class Fitted:
    """The lesions and the images, before it is decided which lesions count.

    `drawn` has, for each fixed outline, the user's region if it is still just that.
    """

    case: Case
    scene: Scene
    solved: SolvedScene
    organs: Sequence[Patch]
    made: list[np.ndarray]
    drawn: list[Region | None]

    @cached_property
    def _judged(self) -> tuple[list[Estimate], dict[Estimate, LeftOut]]:
        """The lesions, and those of them that do not count until a review counts them."""
        scene, lesions, binning = self.scene, self.solved.lesions, self.case.binning
        estimates = estimate_lesions(scene, lesions)
        estimates += organ_estimates(self.organs, lesions, scene)
        if binning:
            estimates = _on_fine_grid(estimates, binning)
        if any(self.drawn):
            # The fit keeps the outlines' order, and drops none that is fixed.
            held = (index for index, each in enumerate(lesions.members) if each.site.is_fixed)
            regions = {index: region for index, region in zip(held, self.drawn, strict=True) if region}
            estimates = as_drawn(estimates, regions, self.case.working)
        return without_normal(estimates, self.case.anatomy(), keep_normal=self.case.settings.keep_normal)

    @cached_property
    def _images(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scene, solved, binning = self.scene, self.solved, self.case.binning
        measured, is_denoised = self.case.working.data, solved.denoised is not scene.measured
        air = scene.body.smooth if is_denoised else self.case.binned.data

        def restored(image: np.ndarray, degree: int) -> np.ndarray:
            return masked_as(binning.fine(scene.restore(image, air), degree), measured)

        classes = binning.fine(scene.restore_classes(solved.classes.labels), 0)
        # A cubic spline keeps the resolution, but would ring at the corrected image's sharp edges.
        denoised = restored(solved.denoised, 3) if is_denoised else measured.copy()
        return denoised, restored(solved.corrected(), 1), classes

    def painted(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """An image in the working layout, from a flat image of each fitted lesion's inner box."""
        image = np.zeros(self.case.working.data.shape, np.float32)
        for lesion, own in zip(self.solved.lesions.members, values, strict=True):
            patch = self.case.binning.fine_mask(self.scene.place(lesion.site.patch(own * (lesion.crisp > 0))))
            image[patch.box] += patch.values
        return image

    @cached_property
    def _uptake(self) -> np.ndarray:
        return self.painted(each.uptake * self.scene.body.level for each in self.solved.lesions.members)

    def _uptake_of(self, estimate: Estimate) -> Patch:
        """The fitted uptake where there is one, scaled so that it gives the row's mean."""
        fractions, mean = estimate.fractions, estimate.mean.value
        uptake = np.where(self._uptake[fractions.box] > 0, self._uptake[fractions.box], np.float32(mean))
        return Patch(
            fractions.box, uptake * float(mean * fractions.values.sum() / np.vdot(uptake, fractions.values))
        )

    def result(self, edits: Edits | None) -> Result:
        """The edits must change the outlines as those did that this was fitted with."""
        scene, solved, scan, working = self.scene, self.solved, self.case.scan, self.case.working
        given, psf, anatomy = replace(self.case.given, edits=edits), solved.lesions.psf, self.case.anatomy()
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
            uptakes=tuple(self._uptake_of(finding.estimate).moved(working, scan) for finding in counted),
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
                *(() if scene.noise is not None else (NOT_DENOISED,)),
                *((_TIGHT_CROP,) if is_tight and not rows else ()),
                *solved.warnings,
                *remarks_on_mild(rows),
                *anatomy.warnings(liver, leaves_out=not self.case.settings.keep_normal),
                *verdict.warnings,
            ),
        )


def _on_fine_grid(estimates: list[Estimate], binning: Binning) -> list[Estimate]:
    fine, taken = [], np.zeros(binning.shape, bool)
    for estimate in estimates:
        fractions = binning.fine_fractions(estimate.fractions)
        mask = (fractions.values >= min(0.5, fractions.values.max())) & ~taken[fractions.box]
        taken[fractions.box] |= mask
        centre_vox = (estimate.centre_vox + 0.5) * binning.factors - 0.5
        fine.append(
            replace(estimate, mask=Patch(fractions.box, mask), fractions=fractions, centre_vox=centre_vox)
        )
    return fine


def _noise_model(scene: Scene) -> NoiseModel | None:
    if scene.noise is None:
        return None
    transform, level = scene.noise.transform, scene.body.level
    return NoiseModel(
        alpha=transform.gain * level,
        sigma=transform.gaussian_sd * level,
        relative_sd=float(np.sqrt(transform.variance(1.0))),
        correlation=tuple(scene.noise.correlation.tolist()),
    )


def _histogram(scene: Scene, solved: SolvedScene) -> Histogram:
    classes, level = solved.classes, scene.body.level
    return Histogram(
        uptakes=tuple((classes.bin_uptakes * level).tolist()),
        density=tuple(classes.density.tolist()),
        class_thresholds=tuple((classes.thresholds * level).tolist()),
    )
