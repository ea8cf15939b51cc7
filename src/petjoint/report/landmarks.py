"""Where the page looks at each lesion, and the uptake along lines through it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.lesions.edits.locating import heart_of
from petjoint.model.patch import Patch, box_between, box_shape, grow_box
from petjoint.model.result import Lesion
from petjoint.report.volumes import Shown

_MOST_SAMPLES = 80


@dataclass(frozen=True)
class Landmark:
    """`point_mm` is hot and clear of the edge, so it stays inside the lesion when its outline moves."""

    point_mm: list[float]
    extent_mm: float
    profiles: list[dict[str, Any]]


def find_landmarks(
    shown: Shown, lesions: list[Lesion], fwhm_mm: float, unit_size: float
) -> dict[int, Landmark]:
    boxes = dict(enumerate(ndimage.find_objects(shown.labels), 1))
    scan, shape = shown.scan, shown.labels.shape
    margin_vox = np.ceil(2.5 * fwhm_mm / scan.spacing_mm).astype(int)
    landmarks = {}
    for lesion in lesions:
        if box := boxes.get(lesion.label):
            voxel = heart_of(Patch(box, shown.labels[box] == lesion.label), shown.images["denoised"].data)
        else:
            # A neighbour has the only voxel of a tiny lesion.
            centre = apply_affine(np.linalg.inv(scan.affine), (lesion.x_mm, lesion.y_mm, lesion.z_mm))
            voxel = np.clip(centre.round().astype(int), 0, np.subtract(shape, 1))
            box = box_between(voxel, voxel + 1)
        around = grow_box(box, margin_vox, shape)
        landmarks[lesion.label] = Landmark(
            apply_affine(scan.affine, voxel).round(3).tolist(),
            float((scan.spacing_mm * box_shape(box)).max()),
            [_profile(shown, lesion.label, voxel, axis, around[axis], unit_size) for axis in range(3)],
        )
    return landmarks


def _profile(
    shown: Shown, label: int, voxel: np.ndarray, axis: int, span: slice, unit_size: float
) -> dict[str, Any]:
    """The voxels' own values along an axis, at distances from the given voxel."""
    stride = (span.stop - span.start) // _MOST_SAMPLES + 1
    positions = np.arange(span.start + (voxel[axis] - span.start) % stride, span.stop, stride)
    line = tuple(positions if side == axis else voxel[side] for side in range(3))
    spacing_mm = float(shown.scan.spacing_mm[axis])
    return {
        "start_mm": round(float(positions[0] - voxel[axis]) * spacing_mm, 3),
        "step_mm": round(stride * spacing_mm, 3),
        "inside": np.flatnonzero(shown.labels[line] == label).tolist(),
        **{
            name: [float(f"{value / unit_size:.3g}") for value in image.data[line].tolist()]
            for name, image in shown.images.items()
        },
    }
