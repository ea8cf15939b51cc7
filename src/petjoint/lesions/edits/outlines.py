"""Changing the first outlines as a reviewer asks, so that they are fitted like any others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from petjoint.lesions.edits.adding import outline_at
from petjoint.lesions.edits.locating import Locator, heart_of
from petjoint.lesions.edits.reshaping import cut, resized, split
from petjoint.model.edits import RESHAPING, Edit
from petjoint.model.patch import Patch, box_start
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene


@dataclass(frozen=True)
class EditedOutlines:
    """`made` has, for each edit that changes outlines, an RAS point in each that it made: none if it failed.

    The `fixed` outlines are the user's own, and the fit must not move them.
    """

    outlines: list[Patch]
    fixed: frozenset[Patch]
    made: list[np.ndarray]


def edit_outlines(
    edits: Sequence[Edit],
    outlines: list[Patch],
    fixed: Collection[Patch],
    scene: Scene,
    affine: np.ndarray,
    denoised: np.ndarray,
    psf: Psf,
) -> EditedOutlines:
    """The edits, in their order. `affine` is that of the image that the scene is a part of."""
    to_voxels, start, fwhm_mm = np.linalg.inv(affine), box_start(scene.body.box), psf.mean_fwhm_mm
    outlines, fixed, made = list(outlines), set(fixed), []
    for edit in (edit for edit in edits if edit.action in RESHAPING):
        points = apply_affine(to_voxels, edit.points_mm) - start
        locator = Locator(outlines, scene.spacing_mm, psf)
        owners = np.array([locator.find(point) for point in points[: len(edit.in_lesions_mm)]])
        anchors, parts = points[: len(owners)], {}
        if edit.action == "add":
            added = outline_at(points, outlines, scene, denoised, psf)
            outlines += [added] if added else []
            anchors = anchors if added else anchors[:0]
        elif None in owners:
            anchors = anchors[:0]
        elif edit.action == "split":
            for index in set(owners.tolist()):
                parts[index] = split(
                    outlines[index], points[owners == index], denoised, scene.spacing_mm, fwhm_mm
                )
        elif edit.action == "cut":
            along = to_voxels[:3, :3] @ np.array(edit.along)
            parts[owners[0]] = halves = cut(outlines[owners[0]], points[1:], along, scene.spacing_mm)
            anchors = np.array([heart_of(half, denoised) for half in halves]) if halves[1:] else anchors[:0]
        else:
            whole, voxels = outlines[owners[0]], round((edit.volume_ml or 0) / scene.voxel_ml)
            others = [other for other in outlines if other is not whole]
            parts[owners[0]] = [resized(whole, voxels, others, denoised, psf.fwhm_mm / scene.spacing_mm)]
            fixed.add(whole)
        fixed.update(part for index, own in parts.items() if outlines[index] in fixed for part in own)
        outlines = [part for index, whole in enumerate(outlines) for part in parts.get(index, [whole])]
        made.append(apply_affine(affine, anchors + start))
    return EditedOutlines(outlines, frozenset(fixed.intersection(outlines)), made)
