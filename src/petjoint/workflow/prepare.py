"""Making a user's image fit for the steps."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from petjoint.kernels.threads import parallel_map, slabs, voxelwise
from petjoint.model.errors import PetjointError
from petjoint.model.image import Image
from petjoint.model.patch import box_between, grow_box

_SHARPEST_SPIKE = 200


def working_copy(scan: Image) -> Image:
    """The scan in the working layout, as finite float32. What had to be changed is added to its notes."""
    refuse_blank(scan.data)
    scan = scan.canonical(copy=False)
    data, notes = scan.data, scan.notes
    if data.dtype != np.float32 or not data.flags.c_contiguous:
        # Cut along y, the slabs have whole rows in either order of storage.
        data, stored = np.empty(data.shape, np.float32), data
        voxelwise(_as_float32, stored.swapaxes(0, 1), out=data.swapaxes(0, 1))
    lowest, highest = _extremes(data)
    if not np.isfinite([lowest, highest]).all():
        missing = ~np.isfinite(data)
        data = np.where(missing, np.float32(0), data)
        notes += taken_as_zero(int(np.count_nonzero(missing)))
        lowest, highest = _extremes(data)
        refuse_blank(data)
    if not scan.is_dynamic:
        _refuse_faulty_voxel(data, scan.affine, max(lowest, highest, key=abs))
    return replace(scan, data=data, notes=notes)


def taken_as_zero(count: int) -> tuple[str, ...]:
    return (f"{count} voxels were NaN or infinite, and were taken as 0.",) if count else ()


def refuse_blank(voxels: np.ndarray) -> None:
    """Before any copy is made, since a small file can hold gigabytes of zeros."""
    middle = voxels[:, :, voxels.shape[2] // 2]
    if middle.min() == middle.max() == voxels.min() == voxels.max():
        raise PetjointError(f"Every voxel of the image is {middle.min():g}. Check that it is the PET scan.")


def refuse_mask(voxels: np.ndarray, path: str | Path) -> None:
    refuse_blank(voxels)
    # One slice tells nearly every scan from a mask.
    if len(np.unique(voxels[:, :, voxels.shape[2] // 2])) > 2:
        return
    low, high = voxels.min(), voxels.max()
    if low < high and ((voxels == low) | (voxels == high)).all():
        raise PetjointError(
            f"{path} has only two values, {low:g} and {high:g}, so it is a mask. Give the PET scan, and pass "
            "a mask with --outlines, --within or --exclude."
        )


def _refuse_faulty_voxel(data: np.ndarray, affine: np.ndarray, extreme: float) -> None:
    """No scanner is sharp enough to make one voxel hundreds of times each of its neighbours."""
    voxel = np.array(np.unravel_index(data.argmax() if extreme > 0 else data.argmin(), data.shape))
    around = np.sort(np.abs(data[grow_box(box_between(voxel, voxel + 1), 1, data.shape)]), axis=None)
    if around[-2] < abs(extreme) / _SHARPEST_SPIKE:
        place = ", ".join(f"{position:.0f}" for position in apply_affine(affine, voxel))
        raise PetjointError(
            f"The voxel at RAS {place} mm is {extreme:.3g}, while none beside it exceeds {around[-2]:.3g}. "
            "That is a fault and not uptake: set it to 0, or export the scan again."
        )


def _as_float32(part: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return part.astype(np.float32, copy=False)


def _extremes(data: np.ndarray) -> tuple[float, float]:
    parts = np.array(parallel_map(lambda slab: (data[slab].min(), data[slab].max()), slabs(data.shape)))
    return parts.min(), parts.max()
