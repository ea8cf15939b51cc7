"""Denoising on its own."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from petjoint.kernels.threads import thread_pool
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image, ImageSource
from petjoint.model.reading import ReadOptions
from petjoint.model.settings import Settings
from petjoint.model.wording import counted
from petjoint.restoration.anatomical_guide import anatomy_guide
from petjoint.restoration.denoised_classes import denoise_by_classes
from petjoint.restoration.denoising import NOT_DENOISED, regional_means
from petjoint.restoration.scene import Scene, masked_as
from petjoint.workflow.keywords import ReadKeywords, spells_out
from petjoint.workflow.prepare import working_copy
from petjoint.workflow.provenance import provenance
from petjoint.workflow.read import given_scan, read_anatomy


@spells_out(ReadOptions)
def denoise(
    scan: ImageSource,
    *,
    anatomy: ImageSource | None = None,
    denoising: float = Settings.denoising,
    threads: int | None = None,
    **options: Unpack[ReadKeywords],
) -> Image:
    """Remove noise by regional means, leaving the resolution as it is. Frames are denoised one by one.

    Parameters
    ----------
    scan
        A PET scan: a path, or an image of petjoint, nibabel or SimpleITK.
    anatomy
        A CT or MR image, aligned with the scan and on any grid. Voxels of different tissues then
        share less.
    denoising
        Its strength, as in `Settings`.
    threads
        By default, one for each CPU. Results are the same for any count.

    Examples
    --------
    >>> petjoint.write(petjoint.denoise("pet.nii.gz"), "denoised.nii.gz")
    """
    arguments = dict(locals())
    settings = Settings(denoising=denoising)
    with thread_pool(threads):
        scan = given_scan(scan, options)
        working = working_copy(scan)
        guide = None if anatomy is None else anatomy_guide(working_copy(read_anatomy(anatomy, scan)), working)
        denoised, notes = (_denoise_frames if working.is_dynamic else _denoise_volume)(
            working, guide, settings
        )
    return replace(
        scan,
        data=scan.from_canonical(denoised),
        notes=working.notes + notes,
        provenance=provenance(denoise, arguments, scan),
    )


def _denoise_volume(
    scan: Image, guide: np.ndarray | None, settings: Settings
) -> tuple[np.ndarray, tuple[str, ...]]:
    if not settings.denoising:
        return scan.data.copy(), ()
    scene = Scene.of(scan).with_noise_scaled(settings.denoising)
    if scene.noise is None:
        return scan.data.copy(), (NOT_DENOISED,)
    denoiser = partial(regional_means, anatomy=None if guide is None else guide[scene.body.box])
    denoised = scene.restore(denoise_by_classes(scene, denoiser=denoiser), scene.body.smooth)
    return masked_as(denoised, scan.data), ()


def _denoise_frames(
    scan: Image, guide: np.ndarray | None, settings: Settings
) -> tuple[np.ndarray, tuple[str, ...]]:
    denoised, skipped = np.empty(scan.data.shape, np.float32, order="F"), 0
    for frame in range(scan.data.shape[3]):
        volume = replace(scan, data=np.ascontiguousarray(scan.data[..., frame]), frames=None)
        try:
            denoised[..., frame], notes = _denoise_volume(volume, guide, settings)
        except PetjointError:
            # A frame that precedes the tracer shows no body.
            denoised[..., frame], notes = volume.data, (NOT_DENOISED,)
        skipped += bool(notes)
    return denoised, frames_not_denoised(skipped)


def frames_not_denoised(count: int) -> tuple[str, ...]:
    return (
        (f"Denoising skipped {counted(count, 'frame')} in which no noise could be measured.",)
        if count
        else ()
    )
