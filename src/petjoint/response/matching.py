"""Which lesion of the follow-up is which of the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from petjoint.model.comparison import Pair, TimePoint
from petjoint.model.errors import PetjointError
from petjoint.model.patch import Patch, box_start
from petjoint.model.sphere import sphere_radius_mm

# Breathing and posture move a lesion by about this many FWHM, which follows the size of the animal.
_SLACK_FWHMS = 2.5
# A lesion with this share of its voxels inside one of the other scan is a part of that one.
_PART_SHARE = 0.3
_COVERED_SHARE = 0.5


@dataclass(frozen=True)
class Group:
    """The labels that are one lesion. One side may have none."""

    baseline: tuple[int, ...]
    followup: tuple[int, ...]
    by_user: bool


def sites_in(other: TimePoint, run: TimePoint, matrix: np.ndarray) -> dict[int, Patch | None]:
    """Each lesion's voxels in the other scan, or None if that scan does not reach it."""
    to_other = np.linalg.inv(other.scan.affine) @ matrix @ run.scan.affine
    boxes, sites = dict(enumerate(ndimage.find_objects(run.labels), 1)), {}
    for lesion in run.lesions:
        if box := boxes.get(lesion.label):
            voxels = np.argwhere(run.labels[box] == lesion.label) + box_start(box)
        else:
            voxels = apply_affine(np.linalg.inv(run.scan.affine), [lesion.centre_mm])
        moved = np.rint(apply_affine(to_other, voxels)).astype(int)
        moved = moved[((moved >= 0) & (moved < other.labels.shape)).all(axis=1)]
        sites[lesion.label] = _mask_of(moved) if len(moved) > _COVERED_SHARE * len(voxels) else None
    return sites


def _mask_of(voxels: np.ndarray) -> Patch:
    start, stop = voxels.min(axis=0), voxels.max(axis=0) + 1
    mask = np.zeros(stop - start, bool)
    mask[tuple((voxels - start).T)] = True
    return Patch.at(start, mask)


def match_lesions(
    runs: tuple[TimePoint, TimePoint],
    sites: Sequence[dict[int, Patch | None]],
    matrix: np.ndarray,
    given: Sequence[Pair],
) -> list[Group]:
    """The user's pairs, the best one-to-one pairs of the rest, and then the parts of split or merged ones."""
    labels = [[lesion.label for lesion in run.lesions] for run in runs]
    fixed = [{pair[side] for pair in given} - {None} for side in (0, 1)]
    for side, title in enumerate(("baseline", "follow-up")):
        if unknown := fixed[side] - set(labels[side]):
            raise PetjointError(
                f"The matches name {title} lesion {unknown.pop()}, which that run does not have or excludes. "
                "Use the labels of its lesions.csv."
            )
    links = [(before, after) for before, after in given if before is not None and after is not None]
    if all(labels):
        is_free = [[label not in fixed[side] for label in labels[side]] for side in (0, 1)]
        free = np.outer(is_free[0], is_free[1])
        shares = _shares(sites[0], runs[1]), _shares(sites[1], runs[0]).T
        links += [(labels[0][row], labels[1][column]) for row, column in _links(runs, matrix, shares, free)]

    groups = {(side, label): {(side, label)} for side in (0, 1) for label in labels[side]}
    for before, after in links:
        joined = groups[0, before] | groups[1, after]
        groups.update(dict.fromkeys(joined, joined))
    return [
        Group(
            tuple(label for side, label in members if side == 0),
            tuple(label for side, label in members if side == 1),
            any(label in fixed[side] for side, label in members),
        )
        for members in sorted({tuple(sorted(group)) for group in groups.values()})
    ]


def _shares(sites: dict[int, Patch | None], other: TimePoint) -> np.ndarray:
    """The share of each lesion that lies in each lesion of the other run."""
    labels = [lesion.label for lesion in other.lesions]
    shares = np.zeros((len(sites), len(labels)))
    for row, site in zip(shares, sites.values(), strict=True):
        if site:
            under = other.labels[site.box][site.values]
            row[:] = np.bincount(under, minlength=max(labels) + 1)[labels] / under.size
    return shares


def _links(
    runs: tuple[TimePoint, TimePoint],
    matrix: np.ndarray,
    shares: tuple[np.ndarray, np.ndarray],
    free: np.ndarray,
) -> list[tuple[int, int]]:
    from scipy.optimize import linear_sum_assignment

    before, after = (np.array([lesion.centre_mm for lesion in run.lesions]) for run in runs)
    radii_mm = [
        sphere_radius_mm(np.array([lesion.measures["volume_ml"] for lesion in run.lesions])) for run in runs
    ]
    apart_mm = np.linalg.norm(apply_affine(matrix, before)[:, None] - after, axis=2)
    # Beside a large lesion's centre is inside it, which overlap has shown already.
    reach_mm = np.minimum.outer(*radii_mm) + _SLACK_FWHMS * max(run.fwhm_mm for run in runs)
    inside = np.maximum(*shares) * free
    likeness = np.maximum(1 - apart_mm / reach_mm, 0) + np.minimum(*shares) + 0.3 * (inside >= _PART_SHARE)
    likeness *= free
    links = [
        pair for pair in zip(*linear_sum_assignment(likeness, maximize=True), strict=True) if likeness[pair]
    ]
    rows, columns = {row for row, _ in links}, {column for _, column in links}
    links += [
        (row, each.argmax())
        for row, each in enumerate(inside)
        if row not in rows and each.max() >= _PART_SHARE
    ]
    links += [
        (each.argmax(), column)
        for column, each in enumerate(inside.T)
        if column not in columns and each.max() >= _PART_SHARE
    ]
    return links
