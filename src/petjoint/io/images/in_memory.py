"""The images of nibabel and SimpleITK."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.analyze import AnalyzeImage
from nibabel.spatialimages import SpatialImage

from petjoint.io.images.nifti import NO_POSITION, in_mm, own_record, second_position
from petjoint.io.images.raw import LPS_TO_RAS, as_volumes
from petjoint.io.suv.facts import Inputs
from petjoint.io.suv.sidecar import OWN_KEY, with_records
from petjoint.model.errors import PetjointError
from petjoint.model.image import AnyImage, Image, ItkImage


def as_image(source: AnyImage) -> Image:
    return as_described_image(source)[0]


def as_described_image(source: AnyImage) -> tuple[Image, Inputs]:
    """With the unit and times that its header states, and its sidecar if nibabel knows its file."""
    if isinstance(source, Image):
        return source, Inputs(source.acquisition, vouched=frozenset({"unit", *source.acquisition}))
    if isinstance(source, SpatialImage):
        path = Path(source.get_filename() or "The image")
        return with_records(_of_nibabel(source), path, own_record(source.header))
    if isinstance(source, ItkImage):
        image, record = of_simpleitk(source)
        return with_records(image, Path("The image"), record)
    kind = type(source)
    raise PetjointError(
        f"Cannot take an image from a {kind.__module__}.{kind.__name__}. Give a path, a nibabel or SimpleITK "
        "image, or petjoint.Image(data, affine)."
    )


def of_simpleitk(source: Any) -> tuple[Image, str | None]:
    """The image, and the record among its metadata if petjoint wrote one."""
    import SimpleITK

    axes, data = source.GetDimension(), SimpleITK.GetArrayFromImage(source)
    if axes < 3:
        raise PetjointError("The image has only two axes. Give a volume.")
    data = (np.moveaxis(data, -1, 0) if data.ndim > axes else data).T
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(source.GetDirection(), (axes, axes)) * source.GetSpacing())[:3, :3]
    affine[:3, 3] = source.GetOrigin()[:3]
    record = source.GetMetaData(OWN_KEY) if source.HasMetaDataKey(OWN_KEY) else None
    return Image(as_volumes(data), LPS_TO_RAS @ affine), record


def _of_nibabel(source: Any) -> Image:
    header = source.header
    is_nifti = hasattr(header, "get_xyzt_units")
    is_placed = (
        header["sform_code"] or header["qform_code"] if is_nifti else not isinstance(source, AnalyzeImage)
    )
    affine = header.get_best_affine() if source.affine is None else source.affine
    data = as_volumes(np.asarray(source.dataobj))
    affine, facts = (in_mm(affine, header), second_position(header)) if is_nifti else (affine, {})
    return Image(data, affine, acquisition=facts, notes=() if is_placed else (NO_POSITION,))
