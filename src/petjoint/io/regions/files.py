"""Region files of every kind, placed on a scan's grid."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from petjoint.io.dicom.files import is_dicom
from petjoint.io.images.formats import has_image_ending, read_image_file
from petjoint.io.images.nifti import NO_POSITION, is_aligned
from petjoint.io.regions.freesurfer import is_mgh, read_mgh
from petjoint.io.regions.maps import map_drawings
from petjoint.io.regions.names import read_names, stem_of
from petjoint.io.regions.placement import Drawing, PlacedRegions, grid_match, place_regions
from petjoint.io.regions.slicer import layered_drawings, read_segments
from petjoint.io.suv.sidecar import QFORM_FROM_SFORM
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.region import no_voxels

_HEADER_OF = {".img": ".hdr", ".v": ".hv"}
_TWO_POSITIONS = (
    "The scan's qform and sform put it in different places, and the regions are on the grid of neither, so "
    "it is unclear which they follow. Copy the one that lines up with them over the other, as fslorient does."
)


def read_regions(path: str | Path, grid: Image) -> PlacedRegions:
    """The regions of a label map, probability map, RTSTRUCT, SEG or folder of them, and notes on them.

    They are placed by world position on the voxels of `grid`, in its axis order.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise PetjointError(f"There is no region file {path}. Check the path.")
    return place_regions(_folder_drawings(path, grid) if path.is_dir() else _file_drawings(path, grid), grid)


def regions_of(image: Image, grid: Image, names: Mapping[int, str] | None = None) -> PlacedRegions:
    """Like `read_regions`, for a label map or probability map held in memory."""
    return place_regions(map_drawings(_placed(image, grid, aligned=True), names or {}, _frames(grid)), grid)


def _frames(grid: Image) -> int:
    return grid.data.shape[3] if grid.is_dynamic else 1


def _placed(image: Image, grid: Image, *, aligned: bool) -> Image:
    """In the scan's world. An image that is `aligned` is taken to go by the scan's sform."""
    if _lost_position(image, grid) and grid_match(image, grid) < 2:
        raise PetjointError(
            "The region image states no position, so it is unclear where it lies on the scan, and which way "
            "round. Save it as NIfTI with the affine of the image that it was drawn on."
        )
    if QFORM_FROM_SFORM not in grid.acquisition:
        return image
    # The scan has two positions. ITK and Slicer go by its qform, and other programs by its sform.
    moved = replace(image, affine=np.linalg.solve(grid.acquisition[QFORM_FROM_SFORM], image.affine))
    by_sform, by_qform = grid_match(image, grid), grid_match(moved, grid)
    if not (aligned or by_sform or by_qform):
        raise PetjointError(_TWO_POSITIONS)
    return moved if by_qform > by_sform or (by_qform == by_sform and not aligned) else image


def _lost_position(image: Image, grid: Image) -> bool:
    """Analyze files have none, and scripts often save a mask of the scan with an identity affine."""
    is_identity = np.array_equal(np.abs(image.affine), np.eye(4))
    return (NO_POSITION in image.notes and NO_POSITION not in grid.notes) or (
        is_identity and sorted(image.data.shape[:3]) == sorted(grid.data.shape[:3])
    )


def _file_drawings(path: Path, grid: Image) -> Iterable[Drawing]:
    if is_dicom(path):
        from petjoint.io.regions.dicom import dicom_drawings

        if QFORM_FROM_SFORM in grid.acquisition:
            raise PetjointError(_TWO_POSITIONS)
        return dicom_drawings(path, grid)
    image = read_mgh(path) if is_mgh(path) else read_image_file(path)
    image = _placed(image, grid, aligned=is_mgh(path) or is_aligned(path))
    names, segments = read_names(path), read_segments(path)
    if segments and (image.is_dynamic or not names):
        return layered_drawings(image, segments)
    return map_drawings(image, names, _frames(grid))


def _folder_drawings(folder: Path, grid: Image) -> Iterator[Drawing]:
    """Several files are numbered in the order of their names, and name the regions that have none."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    files = [path for path in files if _is_region_file(path)]
    # Analyze and Interfile keep the voxels in a second file.
    files = [
        path
        for path in files
        if _HEADER_OF.get(path.suffix) is None or path.with_suffix(_HEADER_OF[path.suffix]) not in files
    ]
    if not files:
        raise PetjointError(f"{folder} holds no label map, RTSTRUCT or SEG. Give the region file itself.")
    if len(files) == 1:
        yield from _file_drawings(files[0], grid)
        return
    label = 0
    for path in files:
        # An empty mask keeps its number, so that the others have the same ones in every patient.
        drawings = list(_file_drawings(path, grid)) or [Drawing(1, "", no_voxels(), grid.affine, (1, 1, 1))]
        for drawing in drawings:
            label += 1
            name = stem_of(path) if len(drawings) == 1 else f"{stem_of(path)} {drawing.label}"
            yield replace(drawing, label=label, name=drawing.name or name)


def _is_region_file(path: Path) -> bool:
    if is_dicom(path):
        from petjoint.io.regions.dicom import holds_regions

        return holds_regions(path)
    return has_image_ending(path) or is_mgh(path)
