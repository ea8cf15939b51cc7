"""Changing the first outlines as a reviewer asks, so that they are fitted like any others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from petjoint.lesions.edits.adding import outline_at
from petjoint.lesions.edits.locating import Locator, heart_of
from petjoint.lesions.edits.reshaping import cut, resized, split
from petjoint.model.edits import RESHAPING, Edit
from petjoint.model.patch import Patch, box_between, box_start, union_in
from petjoint.model.psf import Psf
from petjoint.restoration.scene import Scene


@dataclass(frozen=True)
class Outlines:
    """`fixed` are those of the `lesions` that the fit must not move. `organs` are not fitted at all."""

    lesions: list[Patch]
    fixed: Sequence[Patch]
    organs: Sequence[Patch]


def edit_outlines(
    edits: Sequence[Edit], first: Outlines, scene: Scene, affine: np.ndarray, denoised: np.ndarray, psf: Psf
) -> tuple[Outlines, list[np.ndarray]]:
    """The outlines after the edits, and for each edit of them an RAS point in each outline that it made.

    An edit that failed has none. `affine` is that of the image that the scene is a part of.
    """
    to_voxels, start, spacing_mm = np.linalg.inv(affine), box_start(scene.body.box), scene.spacing_mm
    outlines, fixed, organs, made = list(first.lesions), set(first.fixed), list(first.organs), []
    for edit in (edit for edit in edits if edit.action in RESHAPING):
        points = apply_affine(to_voxels, edit.points_mm) - start
        anchors = points[: len(edit.in_lesions_mm)]
        if edit.action == "add":
            added = outline_at(points, outlines, scene, denoised, psf)
            outlines += [added] if added else []
            made.append(apply_affine(affine, anchors[: bool(added)] + start))
            continue
        # To reshape an organ is to take it for a lesion.
        for organ in [organ for organ in organs if _is_pointed_at(organ, outlines, anchors)]:
            organs.remove(organ)
            outlines.append(Patch(organ.box, organ.values & ~union_in(organ.box, outlines)))
        owners = np.array(list(map(Locator(outlines, spacing_mm, psf).find, anchors)))
        parts = {}
        if None in owners:
            anchors = anchors[:0]
        elif edit.action == "split":
            for index in set(owners.tolist()):
                parts[index] = split(
                    outlines[index], points[owners == index], denoised, spacing_mm, psf.mean_fwhm_mm
                )
        elif edit.action == "cut":
            along = to_voxels[:3, :3] @ np.array(edit.along)
            parts[owners[0]] = halves = cut(outlines[owners[0]], points[1:], along, spacing_mm)
            anchors = np.array([heart_of(half, denoised) for half in halves]) if halves[1:] else anchors[:0]
        else:
            whole, voxels = outlines[owners[0]], round((edit.volume_ml or 0) / scene.voxel_ml)
            parts[owners[0]] = [resized(whole, voxels, outlines, denoised, psf.fwhm_mm / spacing_mm)]
            anchors = heart_of(parts[owners[0]][0], denoised)[None]
            fixed.add(whole)
        fixed.update(part for index, own in parts.items() if outlines[index] in fixed for part in own)
        outlines = [part for index, whole in enumerate(outlines) for part in parts.get(index, [whole])]
        made.append(apply_affine(affine, anchors + start))
    return Outlines(outlines, [each for each in outlines if each in fixed], organs), made


def _is_pointed_at(organ: Patch, lesions: list[Patch], points: np.ndarray) -> bool:
    voxels = (box_between(voxel, voxel + 1) for voxel in points.round())
    return any(organ.within(voxel).any() and not union_in(voxel, lesions).any() for voxel in voxels)
