"""Lesion masks and uptake classes on their own."""

from dataclasses import replace
from typing import Unpack, get_args

import numpy as np

from petjoint.io.regions.files import regions_of
from petjoint.kernels.threads import parallel_map, thread_pool
from petjoint.measures.peak_sphere import with_peak_sphere
from petjoint.measures.thresholds import NEEDS_SUV, THRESHOLD_COLUMNS, threshold_mask, threshold_mask_within
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.reading import ReadOptions
from petjoint.model.region import Region
from petjoint.model.segment_methods import SegmentMethod
from petjoint.model.units import Unit
from petjoint.model.wording import applicable
from petjoint.restoration.classes import SEGMENTERS, find_classes
from petjoint.restoration.denoised_classes import denoise_by_classes
from petjoint.restoration.scene import Scene
from petjoint.workflow.dynamic import sum_frames
from petjoint.workflow.keywords import ReadKeywords, spells_out
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import FwhmSource, given_psf, given_scan
from petjoint.workflow.regions import RegionSource, chosen_regions
from petjoint.workflow.run import run


@spells_out(ReadOptions)
def segment(
    scan: ImageSource,
    method: SegmentMethod = "joint",
    *,
    fwhm_mm: FwhmSource | None = None,
    regions: RegionSource | None = None,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> Image:
    """A label map on the scan's grid: of its lesions, or of its uptake classes.

    Parameters
    ----------
    scan
        A PET scan: a path, or an image of petjoint, nibabel or SimpleITK. Its frames are summed.
    method
        "joint" gives the lesions of `run`. "suv2.5", "suv4", "41max", "a50p", and the votes "mv2" and "mv3"
        outline each of those lesions by that threshold. "ap" and "kmeans" give classes, from 1 by uptake.
    fwhm_mm
        The scanner's resolution, which helps to find the lesions. Without it, it is estimated.
    regions
        Your own lesions, or loose boxes around them, for a threshold to stay within.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> labels = petjoint.segment("pet.nii.gz", "41max", fwhm_mm=7)
    >>> int(labels.data.max())
    2
    """
    arguments = dict(locals())
    psf = None if fwhm_mm is None else given_psf(fwhm_mm)
    if method not in get_args(SegmentMethod):
        raise PetjointError(
            f"There is no method {method!r}. Choose from {', '.join(get_args(SegmentMethod))}."
        )
    if regions is not None and method not in THRESHOLD_COLUMNS:
        raise PetjointError(f"Method {method} takes no regions. Leave them out, or choose a threshold.")
    scan = given_scan(scan, options)
    if method in NEEDS_SUV and scan.unit != Unit.SUV:
        raise PetjointError(
            f"Method {method} needs SUV, and the scan's unit is {scan.unit}. Use 41max or a50p, or read it "
            "with --units suv, or with --stored-units suv if it is in SUV already."
        )
    if method in THRESHOLD_COLUMNS:
        scan = with_peak_sphere(scan)
    with thread_pool(threads):
        working = sum_frames(working_copy(scan))
        static = replace(scan, data=scan.from_canonical(working.data), frames=None, notes=working.notes)
        if method in SEGMENTERS:
            labels, notes = scan.from_canonical(_classes(working, method)), static.notes
        elif regions is None:
            result = run(static, psf)
            labels, notes = result.lesions.data, result.warnings
            if method != "joint":
                labels, missing = _thresholded(static, regions_of(result.lesions, static)[0], method, labels)
                notes += missing
        else:
            placed, notes = chosen_regions(regions, static)
            labels, missing = _thresholded(static, placed, method, None)
            notes = static.notes + notes + missing
    return Image(
        labels,
        scan.affine,
        Unit.LABEL,
        acquisition=scan.acquisition,
        notes=notes,
        provenance=provenance(segment, arguments, scan),
    )


def _classes(working: Image, method: str) -> np.ndarray:
    scene, segmenter = Scene.of(working), SEGMENTERS[method]
    denoised = denoise_by_classes(scene, segmenter)
    return scene.restore_classes(find_classes(denoised, scene.noise, segmenter).labels)


def _thresholded(
    scan: Image, lesions: list[Region], method: str, neighbours: np.ndarray | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """`neighbours` is a run's map of its lesions; a user's regions have none, and confine the threshold.

    Where two masks overlap, the earlier lesion keeps the voxels.
    """
    lesions = [lesion for lesion in lesions if not lesion.is_empty]
    masks = parallel_map(
        lambda lesion: (
            threshold_mask_within(scan, lesion, method)
            if neighbours is None
            else threshold_mask(scan, lesion.mask, method, neighbours)
        ),
        lesions,
    )
    # Some planning systems number a structure 0, which is no label here.
    spare = max((lesion.label for lesion in lesions), default=0) + 1
    labels = np.zeros(scan.data.shape, np.min_scalar_type(spare))
    renumbered = [lesion.title for lesion in lesions if not lesion.label]
    flooded, shared = [], []
    for lesion, mask in zip(lesions, masks, strict=True):
        if mask is None:
            flooded.append(lesion.title)
            continue
        free = labels[mask.box] == 0
        labels[mask.box][mask.values & free] = lesion.label or spare
        if (mask.values & ~free).any():
            shared.append(lesion.title)
    notes = {
        f"{', '.join(renumbered)} has the label {spare} here, since 0 is the background.": renumbered,
        f"Left out, since {method} runs on into their background: {', '.join(flooded)}.": flooded,
        f"Voxels that an earlier label had already are not part of: {', '.join(shared)}.": shared,
    }
    return labels, applicable(notes)
