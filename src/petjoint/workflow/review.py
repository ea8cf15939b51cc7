"""Which of the fitted lesions count, and under what name: by the defaults, the regions and the edits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from nibabel.affines import apply_affine

from petjoint.lesions.edits.clipping import clipped
from petjoint.lesions.edits.decisions import Decision, decide
from petjoint.lesions.edits.locating import Locator
from petjoint.lesions.edits.merging import merged
from petjoint.lesions.estimates import Estimate
from petjoint.measures.lesion_table import Finding
from petjoint.model.edits import (
    IN_EXCLUDED,
    OUTSIDE,
    RESHAPING,
    STRUCK_OUT,
    Edit,
    Edits,
    LeftOut,
    Piece,
    ReplayedEdit,
)
from petjoint.model.given import Given
from petjoint.model.image import Image
from petjoint.model.patch import box_between, shared_boxes
from petjoint.model.psf import Psf
from petjoint.model.region import Region
from petjoint.workflow.review_notes import UNSEEN, review_notes

_BY_REGION = OUTSIDE, IN_EXCLUDED
_COUNTED = LeftOut("", "")


@dataclass(frozen=True)
class Verdict:
    """`reviewed` says that every edit took effect and that the reviewer saw every lesion that counts."""

    findings: list[Finding]
    edits: tuple[ReplayedEdit, ...]
    reviewed: bool
    warnings: tuple[str, ...]


def verdict_on(
    estimates: Sequence[Estimate],
    denoised: Image,
    corrected: np.ndarray,
    psf: Psf,
    given: Given,
    made: Sequence[np.ndarray],
    left_out: Mapping[Estimate, LeftOut],
) -> Verdict:
    """Lesions are numbered from the highest total uptake down, organs last, before any is merged or excluded.

    The images are in the working layout, and `made` is that of `edit_outlines`. Lesions in `left_out` do not
    count, unless the review kept, added or counted them, or the user's regions say what counts.
    """
    review = given.edits or Edits()
    anchors = iter(made)
    places = [next(anchors) if edit.action in RESHAPING else edit.in_lesions_mm for edit in review.edits]
    added_mm = [
        own for edit, own in zip(review.edits, places, strict=True) if edit.action == "add" and len(own)
    ]
    defaults = _defaults(estimates, denoised, corrected, psf, given, left_out, added_mm)
    drawn = given.regions.get("outlines", ())
    lesions = _numbered(defaults, drawn)
    labels_at = _Labels({label: lesion for label, (lesion, _) in lesions.items()}, denoised, psf)

    hits = [(edit, labels_at(own)) for edit, own in zip(review.edits, places, strict=True)]
    kept = labels_at(review.kept_mm or ())
    pieces, piece_of = _pieces(lesions, hits, kept)
    hits = [(edit, [piece_of[label] for label in own]) for edit, own in hits]
    decisions = decide(pieces, [hit for hit in hits if _takes_effect(*hit)])

    seen = {*(piece_of[label] for label in kept), *(label for _, own in hits for label in own)}
    is_open = review.kept_mm is None or not review.confirmed
    findings, described = [], {}
    for label in sorted(pieces):
        members = sorted(decisions[label].merged_with)
        described[label] = Piece(label, members[0], pieces[label][1].name, pieces[label][1].reason)
        if label == members[0]:
            own = [(*pieces[member], decisions[member]) for member in members]
            finding = _finding(label, own, seen=is_open or not seen.isdisjoint(members))
            findings.append(replace(finding, is_drawn=all(_drawn_as(each, drawn) for each, *_ in own)))

    def replayed(edit: Edit, own: list[int]) -> ReplayedEdit:
        if own:
            return ReplayedEdit(edit, tuple(map(described.get, own)), _takes_effect(edit, own))
        there = tuple(described.get(piece_of[label]) for label in labels_at(edit.in_lesions_mm))
        # With other settings, a lesion that had been missed may be found without the edit.
        is_found = edit.action == "add" and any(
            labels_at.is_inside(edit.points_mm[0], each.estimate) for each in findings if not each.excluded
        )
        return ReplayedEdit(edit, there, is_found)

    edits = tuple(replayed(*hit) for hit in hits)
    kept_rows = [described[piece_of[label]].row if label else 0 for label in kept]
    warnings = review_notes(review, edits, findings, kept_rows)
    return Verdict(findings, edits, given.edits is not None and review.confirmed and not warnings, warnings)


class _Labels:
    """Gives the label of the lesion at each RAS point, and 0 where there is none."""

    def __init__(self, lesions: Mapping[int, Estimate], grid: Image, psf: Psf) -> None:
        self._labels, self._to_voxels = list(lesions), np.linalg.inv(grid.affine)
        self._locator = Locator([lesion.mask for lesion in lesions.values()], grid.spacing_mm, psf)

    def __call__(self, points_mm: Sequence | np.ndarray) -> list[int]:
        found = map(self._locator.find, apply_affine(self._to_voxels, np.reshape(points_mm, (-1, 3))))
        return [0 if index is None else self._labels[index] for index in found]

    def is_inside(self, point_mm: Sequence[float], lesion: Estimate) -> bool:
        voxel = apply_affine(self._to_voxels, point_mm).round()
        return bool(lesion.mask.within(box_between(voxel, voxel + 1)).any())


def _defaults(
    estimates: Sequence[Estimate],
    denoised: Image,
    corrected: np.ndarray,
    psf: Psf,
    given: Given,
    left_out: Mapping[Estimate, LeftOut],
    added_mm: Sequence,
) -> dict[Estimate, LeftOut]:
    """The lesions, divided at the regions' borders, and what each is without edits."""
    within, exclude = ([each.mask for each in given.regions.get(role, ())] for role in ("within", "exclude"))
    added = _Labels(dict(enumerate(estimates, 1)), denoised, psf)(added_mm)
    drawn = given.regions.get("outlines", ())
    if within:
        left_out = {lesion: why for lesion, why in left_out.items() if why.is_background}
    defaults = {}
    for number, whole in enumerate(estimates, 1):
        # Pointing at a lesion says more than a region does.
        if number in added:
            defaults[whole] = _COUNTED
            continue
        default = left_out.get(whole, LeftOut("", OUTSIDE) if drawn else _COUNTED)
        if region := _drawn_as(whole, drawn):
            default = LeftOut(region.name, "")
        for reason, part in clipped(whole, within, exclude, denoised, corrected, psf.mean_fwhm_mm).items():
            defaults[part] = LeftOut(region.name if region else "", reason) if reason else default
    return defaults


def _is_organ(default: LeftOut) -> bool:
    return default.reason not in ("", *_BY_REGION)


def _drawn_as(lesion: Estimate, outlines: Sequence[Region]) -> Region | None:
    """The user's region that is this lesion, or was before it was divided or resized."""
    own = lesion.mask
    for region in (region for region in outlines if shared_boxes(own.box, region.fractions.box)):
        shares = region.fractions
        if 2 * shares.within(own.box)[own.values].sum() > min(own.values.sum(), shares.values.sum()) or (
            shares is lesion.fractions
        ):
            return region
    return None


def _numbered(
    defaults: Mapping[Estimate, LeftOut], outlines: Sequence[Region]
) -> dict[int, tuple[Estimate, LeftOut]]:
    """A lesion that a user outlined has its region's label, unless another has taken that."""
    taken = {region.label for region in outlines}
    free, lesions = (label for label in count(1) if label not in taken), {}
    for lesion in sorted(defaults, key=lambda lesion: (_is_organ(defaults[lesion]), -lesion.total.value)):
        label = region.label if (region := _drawn_as(lesion, outlines)) else 0
        is_usable = 0 < label <= np.iinfo(np.uint16).max and label not in lesions
        lesions[label if is_usable else next(free)] = lesion, defaults[lesion]
    return lesions


def _pieces(
    lesions: Mapping[int, tuple[Estimate, LeftOut]], hits: list[tuple[Edit, list[int]]], kept: list[int]
) -> tuple[dict[int, tuple[Estimate, LeftOut]], dict[int, int]]:
    """The lesions with each organ's as one, and the piece that each lesion is in, both by label.

    What a review kept is no part of an organ, unless it counts that organ as a whole. The parts that a review
    makes of one keep rows of their own.
    """

    def at(*actions: str) -> set[int]:
        return {label for edit, own in hits if edit.action in actions for label in own}

    freed, apart = set(kept) - at("count"), at("split", "cut")
    groups: dict[str | int, list[int]] = {}
    defaults = {}
    for label, (_, default) in sorted(lesions.items()):
        is_organ = _is_organ(default)
        defaults[label] = _COUNTED if is_organ and label in freed else default
        shares_row = is_organ and label not in freed | apart
        groups.setdefault(default.name if shares_row else label, []).append(label)
    pieces = {
        own[0]: (merged([lesions[each][0] for each in own]), defaults[own[0]]) for own in groups.values()
    }
    return pieces, {0: 0} | {label: own[0] for own in groups.values() for label in own}


def _takes_effect(edit: Edit, labels: list[int]) -> bool:
    divides = edit.action in ("split", "cut")
    return bool(labels) and all(labels) and not (divides and len(set(labels)) < len(labels))


def _finding(label: int, pieces: list[tuple[Estimate, LeftOut, Decision]], *, seen: bool) -> Finding:
    estimates, defaults, decisions = zip(*pieces, strict=True)
    counts = {decision.counts for decision in decisions}
    is_left_out = all(default.reason for default in defaults) and True not in counts
    reason = STRUCK_OUT if False in counts else defaults[0].reason if is_left_out else ""
    names = [each.name for each in decisions if each.name is not None] + [each.name for each in defaults]
    flags = [flag for decision in decisions for flag in decision.flags]
    flags += [reason] if reason in _BY_REGION else [] if seen or reason else [UNSEEN]
    estimate = merged(estimates)
    return Finding(label, replace(estimate, flags=(*estimate.flags, *dict.fromkeys(flags))), names[0], reason)
