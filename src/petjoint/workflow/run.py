"""The joint solution for one scan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from petjoint.joint import Steps
from petjoint.kernels.threads import thread_pool
from petjoint.measures.harmonising import chosen_filter, to_be_filtered
from petjoint.measures.peak_sphere import with_peak_sphere
from petjoint.model.earl import Standard
from petjoint.model.edits import Edit, Edits
from petjoint.model.errors import PetjointError
from petjoint.model.image import ImageSource
from petjoint.model.reading import ReadOptions
from petjoint.model.result import Result
from petjoint.model.settings import Settings
from petjoint.workflow.dynamic import Frames, correct_frames, sum_frames
from petjoint.workflow.keywords import RunKeywords, chosen, spells_out
from petjoint.workflow.prepare import refuse_mask, working_copy
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import FwhmSource, given_psf, given_scan, read_anatomy
from petjoint.workflow.review_inputs import RegionFile, check_anatomy, gather_given
from petjoint.workflow.solving import Case


@spells_out(Settings, ReadOptions)
def run(
    scan: ImageSource,
    fwhm_mm: FwhmSource | None = None,
    *,
    edits: Edits | Sequence[Edit] | str | Path | None = None,
    outlines: RegionFile | Sequence[RegionFile] | None = None,
    within: RegionFile | Sequence[RegionFile] = (),
    exclude: RegionFile | Sequence[RegionFile] = (),
    organs: RegionFile | None = None,
    anatomy: ImageSource | None = None,
    frames: Frames | None = None,
    force_calibration: bool = False,
    harmonise: Standard | None = None,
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
    outlines
        Regions that are the lesions. Each keeps its outline, name and label, and only its uptake is fitted.
    within, exclude
        What lies outside the first regions, or in the second, is left out of the lesions. Each is a region
        file, "FILE:NAME,NAME" for some of its regions, an `Image` of labels, or a list of those.
    organs
        An organ map with names, such as TotalSegmentator's or MOOSE's: a file or a folder. By default the
        organs are found from the scan.
    anatomy
        A CT or MR image, aligned with the scan, to show under it in the report. It changes no number.
    frames
        The frames of a dynamic scan to find lesions on, counted from 1; by default all. Every frame is
        corrected either way.
    force_calibration
        Use a phantom's calibration although it is of another scanner, reconstruction or voxel size.
    harmonise
        Take the uncorrected measures on the scan filtered to "earl1" or "earl2", as `fwhm_mm`'s phantom says.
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
    arguments = dict(locals())
    settings = chosen(Settings, options)
    psf = None if fwhm_mm is None else given_psf(fwhm_mm)
    earl_filter = chosen_filter(harmonise, psf)
    with thread_pool(threads):
        source, scan = scan, given_scan(scan, options)
        if isinstance(source, str | Path):
            refuse_mask(scan.data, source)
        if earl_filter and scan.is_dynamic:
            raise PetjointError("run harmonises only static scans. For frames, use measure or convert.")
        scan = to_be_filtered(with_peak_sphere(scan), earl_filter)
        static = sum_frames(scan, frames)
        working = working_copy(static)
        if psf:
            psf, remarks = psf.for_scan(working, force=force_calibration)
            working = replace(working, notes=working.notes + remarks)
        if anatomy is not None:
            anatomy = read_anatomy(anatomy, scan)
            check_anatomy(anatomy, working)
        given = gather_given(
            scan, working, psf, edits, outlines=outlines, within=within, exclude=exclude, organs=organs
        )
        how = provenance(run, arguments, replace(working, provenance=scan.provenance))
        case = Case(replace(static, provenance={}), working, settings, steps or Steps(), given)
        fitted = case.fit(case.draft(), given.edits)
        result = replace(fitted.result(given.edits), anatomy=anatomy, provenance=how)
        return correct_frames(scan, fitted, result) if scan.is_dynamic else result
