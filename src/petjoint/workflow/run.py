"""The joint solution for one scan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from petjoint.joint import SolvedScene, Steps, first_draft, solve
from petjoint.kernels.threads import thread_pool
from petjoint.lesions.estimates import estimate_lesions
from petjoint.measures.lesion_table import label_map, tabulate
from petjoint.model.edits import Edits
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.psf import Psf
from petjoint.model.reading import ReadOptions
from petjoint.model.result import Histogram, NoiseModel, Result
from petjoint.model.settings import Settings
from petjoint.model.units import Unit
from petjoint.restoration.body import sample
from petjoint.restoration.denoising import NOT_DENOISED, has_removable_noise
from petjoint.restoration.scene import Scene
from petjoint.workflow.dynamic import Frames, correct_frames, sum_frames
from petjoint.workflow.keywords import RunKeywords, chosen, spells_out
from petjoint.workflow.prepare import refuse_mask, working_copy
from petjoint.workflow.read import FwhmSource, given_psf, given_scan, read_anatomy
from petjoint.workflow.review import Review
from petjoint.workflow.review_inputs import RegionFile, check_anatomy, gather_review

_LEAST_NET_UPTAKE = 0.1
_TIGHT_FWHMS = 10
_TIGHT_CROP = "The image is so small that a lesion could fill it and not stand out. Crop less tightly."


@spells_out(Settings, ReadOptions)
def run(
    scan: ImageSource,
    fwhm_mm: FwhmSource | None = None,
    *,
    edits: Edits | str | Path | None = None,
    within: RegionFile | Sequence[RegionFile] = (),
    exclude: RegionFile | Sequence[RegionFile] = (),
    anatomy: ImageSource | None = None,
    frames: Frames | None = None,
    steps: Steps | None = None,
    threads: int | None = None,
    **options: Unpack[RunKeywords],
) -> Result:
    """Segment, denoise and correct a scan together. Nothing is written until `Result.save`.

    Parameters
    ----------
    scan
        A PET scan: a path, or an image of petjoint, nibabel or SimpleITK.
    fwhm_mm
        The scanner's resolution: one width, three along its x, y and z, or a phantom.json. Without it, it is
        estimated.
    edits
        A review to replay, or the file of one that the report saved.
    within, exclude
        Lesions that lie mostly outside the first regions, or in the second, are left out. Each is a region
        file, "FILE:NAME,NAME" for some of its regions, an `Image` of labels, or a list of those.
    anatomy
        A CT or MR image, aligned with the scan, to show under it in the report. It changes no number.
    frames
        The frames of a dynamic scan to find lesions on, counted from 1; by default all. Every frame is
        corrected either way.
    steps
        Replacements for the segmenter, denoiser, outliner or corrector.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> result = petjoint.run("pet.nii.gz", fwhm_mm=7)
    >>> [round(lesion.mean_corrected) for lesion in result.table]
    [6, 5]
    >>> warnings = result.save("result")
    """
    settings = chosen(Settings, options)
    psf = None if fwhm_mm is None else given_psf(fwhm_mm)
    with thread_pool(threads):
        source, scan = scan, given_scan(scan, options)
        if isinstance(source, str | Path):
            refuse_mask(scan.data, source)
        static = sum_frames(scan, frames)
        working = working_copy(static)
        if psf:
            # This refuses a FWHM that makes no sense for the voxels, before any time is spent.
            psf.sigma_vox(working.spacing_mm)
        if anatomy is not None:
            anatomy = read_anatomy(anatomy, scan)
            check_anatomy(anatomy, working)
        review, notes = gather_review(working, edits, within, exclude)
        result = _solve(
            static, replace(working, notes=working.notes + notes), psf, settings, steps or Steps(), review
        )
        result = replace(result, anatomy=anatomy)
        return correct_frames(scan, result) if scan.is_dynamic else result


def _solve(
    scan: Image, working: Image, psf: Psf | None, settings: Settings, steps: Steps, review: Review
) -> Result:
    scene = Scene.of(working)
    some = sample(scene.smooth)
    if some.sum() < _LEAST_NET_UPTAKE * np.abs(some).sum():
        raise PetjointError(
            "The image is about as much negative as positive. Check that it is a reconstructed PET scan."
        )
    draft = first_draft(scene, psf, settings, steps)
    outlines, made = review.edited_outlines(draft)
    solved = solve(replace(draft, outlines=outlines), settings, steps)
    del draft
    verdict = review.verdict(estimate_lesions(scene, solved.lesions), solved.lesions.psf, made, left_out={})
    rows = tabulate(working, verdict.findings)
    counted = [finding for finding in verdict.findings if not finding.excluded]
    excluded = [finding for finding in verdict.findings if finding.excluded]

    def on_input_grid(data: np.ndarray, unit: str = scan.unit) -> Image:
        return replace(scan, data=scan.from_canonical(data), unit=unit, notes=())

    extent_mm = max(working.spacing_mm * working.data.shape)
    is_tight = extent_mm < _TIGHT_FWHMS * solved.lesions.psf.mean_fwhm_mm
    denoises = has_removable_noise(scene)
    air = scene.body.smooth if denoises else working.data
    return Result(
        scan=on_input_grid(working.data),
        denoised=on_input_grid(scene.restore(solved.denoised, air)),
        corrected=on_input_grid(scene.restore(solved.corrected, air)),
        classes=on_input_grid(scene.restore_classes(solved.classes.labels), Unit.LABEL),
        lesions=on_input_grid(label_map(working, counted), Unit.LABEL),
        table=tuple(row for row in rows if not row.excluded),
        fractions=tuple(finding.estimate.fractions.moved(working, scan) for finding in counted),
        excluded=tuple(row for row in rows if row.excluded),
        excluded_lesions=on_input_grid(label_map(working, excluded), Unit.LABEL),
        edits=verdict.edits,
        reviewed=verdict.reviewed,
        anatomy=None,
        psf=solved.lesions.psf,
        settings=settings,
        noise=_noise_model(scene),
        histogram=_histogram(scene, solved),
        iterations=solved.iterations,
        warnings=(
            *working.notes,
            *(() if denoises else (NOT_DENOISED,)),
            *((_TIGHT_CROP,) if is_tight and not rows else ()),
            *solved.warnings,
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
