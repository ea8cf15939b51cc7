"""What the page needs so that a click gives a PERCIST reference that will be accepted."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from petjoint.model.comparison import Course, TimePoint, time_title
from petjoint.report.panels import size_mm
from petjoint.report.pictures import slice_through
from petjoint.response.reference import AORTA_LENGTH_MM, AORTA_RADIUS_MM, LIVER_RADIUS_MM

_SLICES = 25


def picker_of(course: Course, depths_vox: slice, top: float) -> dict[str, Any]:
    matrices = [np.eye(4), *(each.alignment.matrix for each in course.followups)]
    depths = np.unique(np.linspace(depths_vox.start, depths_vox.stop - 1, _SLICES).round())
    return {
        "slices": [_slice(course.baseline, depth, top) for depth in depths],
        "radii_mm": {
            "liver": [LIVER_RADIUS_MM, LIVER_RADIUS_MM],
            "aorta": [AORTA_RADIUS_MM, AORTA_LENGTH_MM / 2],
        },
        "scans": [
            {
                "title": time_title(time, len(matrices)),
                "to_voxels": (np.linalg.inv(run.scan.affine) @ matrix)[:3].tolist(),
                "spacing_mm": run.scan.spacing_mm.tolist(),
                "shape": run.labels.shape,
                "columns": _columns(run),
                "numbers": {
                    label: each.number for each in course.tracks for label in each.sightings[time].labels
                },
            }
            for time, (run, matrix) in enumerate(zip(course.runs, matrices, strict=True))
        ],
    }


def _slice(run: TimePoint, depth: float, top: float) -> dict[str, Any]:
    """A coronal slice, with the matrix that takes a place in it to RAS mm."""
    scan, point_mm = run.scan, apply_affine(run.scan.affine, (0, depth, 0))
    picture = slice_through(scan, "coronal", point_mm, top=top, labels=run.labels, size_px=520)
    to_place = np.vstack([picture.to_share, np.linalg.inv(scan.affine)[1], (0, 0, 0, 1)])
    x, y, by_depth, offset = np.linalg.inv(to_place)[:3].T
    to_mm = np.column_stack([x, y, offset + depth * by_depth])
    return {"uri": picture.uri, "to_mm": to_mm.tolist(), "size_mm": size_mm(picture).tolist()}


def _columns(run: TimePoint) -> list[list[int]]:
    """The lesions as upright columns of voxels: x, y, the first and last z, and the label."""
    voxels = np.argwhere(run.labels)
    if not len(voxels):
        return []
    labelled = np.column_stack([voxels, run.labels[tuple(voxels.T)]])
    breaks = np.flatnonzero((np.diff(labelled, axis=0) != (0, 0, 1, 0)).any(axis=1))
    first, last = labelled[np.r_[0, breaks + 1]], labelled[np.r_[breaks, -1]]
    return np.column_stack([first[:, :3], last[:, 2:]]).tolist()
