"""Replaying a review: outlines are added and split before the fit, and the rest acts on its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import apply_affine

from petjoint.joint import Draft
from petjoint.lesions.edits.merging import merged
from petjoint.lesions.edits.outlines import Locator, outline_at, split_outline
from petjoint.lesions.estimates import Estimate
from petjoint.measures.lesion_table import Finding
from petjoint.model.edits import (
    IN_EXCLUDED,
    OUTSIDE,
    STRUCK_OUT,
    Edit,
    Edits,
    LeftOut,
    Position,
    ReplayedEdit,
)
from petjoint.model.image import Image
from petjoint.model.patch import Patch, box_between, box_start
from petjoint.model.psf import Psf
from petjoint.model.region import Region
from petjoint.model.wording import applicable

ADDED, SPLIT, MERGED, UNSEEN = "added in review", "split in review", "merged in review", "not seen in review"
STRADDLES = "crosses a region's border"
_STRADDLING_SHARE = 0.2
_MOST_FAILURES_NAMED = 6


@dataclass(frozen=True)
class Verdict:
    """`reviewed` says that every edit took effect and that the reviewer saw every lesion that counts."""

    findings: list[Finding]
    edits: tuple[ReplayedEdit, ...]
    reviewed: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    """What a user has said about a scan in the working layout. The regions are on its grid."""

    scan: Image
    edits: Edits | None = None
    within: Sequence[Region] = ()
    exclude: Sequence[Region] = ()

    def edited_outlines(self, draft: Draft) -> tuple[list[Patch], frozenset[Edit]]:
        """The outlines after the additions and splits in their order, and the additions that gave one."""
        scene, outlines, made = draft.scene, draft.outlines, set()
        for edit in self._edits:
            points = self._voxels(edit.points_mm) - box_start(scene.body.box)
            if edit.action == "add":
                if added := outline_at(points, outlines, scene, draft.denoised, draft.psf):
                    outlines = [*outlines, added]
                    made.add(edit)
            elif edit.action == "split":
                outlines = split_outline(outlines, points, draft.denoised, scene.spacing_mm, draft.psf)
        return outlines, frozenset(made)

    def verdict(
        self, estimates: list[Estimate], psf: Psf, made: frozenset[Edit], left_out: Mapping[Estimate, LeftOut]
    ) -> Verdict:
        """The lesions, numbered from the highest total uptake down before any is merged or excluded.

        Those in `left_out` are not counted, unless the review kept, added or counted them.
        """
        estimates = sorted(estimates, key=lambda estimate: -estimate.total.value)
        locator = Locator([estimate.mask for estimate in estimates], self.scan.spacing_mm, psf)

        def labels_at(points_mm: Sequence[Position]) -> list[int]:
            found = map(locator.find, self._voxels(points_mm))
            return [0 if index is None else index + 1 for index in found]

        hits = [(edit, labels_at(edit.in_lesions_mm)) for edit in self._edits]
        kept_mm = self.edits.kept_mm if self.edits else None
        by_default = {label: left_out[each] for label, each in enumerate(estimates, 1) if each in left_out}
        final, by_default = _groups(len(estimates), hits, labels_at(kept_mm or ()), by_default)
        pointed_at = [label for _, labels in hits for label in labels]
        seen = final if kept_mm is None else final[labels_at(kept_mm) + pointed_at]
        findings = []
        for label in np.unique(final[1:]).tolist():
            members = np.flatnonzero(final == label).tolist()
            own = [
                edit for edit, labels in hits if _finds_its_lesions(edit, labels) and label in final[labels]
            ]
            estimate = merged([estimates[member - 1] for member in members])
            default = by_default[label] if by_default.keys() >= {*members} else None
            findings.append(
                self._finding(
                    label, estimate, own, default, added=not made.isdisjoint(own), seen=label in seen
                )
            )

        counted = [each.estimate.mask for each in findings if not each.excluded]
        replayed = tuple(
            ReplayedEdit(
                edit,
                tuple(final[labels].tolist()),
                _finds_its_lesions(edit, labels)
                and (edit.action != "add" or edit in made or self._is_found(edit, counted)),
            )
            for edit, labels in hits
        )
        failed = [each.edit for each in replayed if not each.applied]
        # A failed edit is reported once, and not again for the lesion that it should have made.
        unmade_mm = {point for edit in failed for point in edit.points_mm}
        kept = final[labels_at([point for point in kept_mm or () if point not in unmade_mm])].tolist()
        warnings = _failures(replayed, lists_kept=kept_mm is not None) + _surprises(findings, replayed, kept)
        return Verdict(findings, replayed, self.edits is not None and not warnings, warnings)

    @property
    def _edits(self) -> tuple[Edit, ...]:
        return self.edits.edits if self.edits else ()

    def _voxels(self, points_mm: Sequence[Position]) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.scan.affine), np.reshape(points_mm, (-1, 3)))

    def _is_found(self, edit: Edit, counted: list[Patch]) -> bool:
        """With other settings, a lesion that had been missed may be found without the edit."""
        voxel = self._voxels(edit.points_mm)[0].round()
        box = box_between(voxel, voxel + 1)
        return any(mask.within(box).any() for mask in counted)

    def _finding(
        self,
        label: int,
        estimate: Estimate,
        edits: list[Edit],
        default: LeftOut | None,
        *,
        added: bool,
        seen: bool,
    ) -> Finding:
        actions = {edit.action for edit in edits}
        outside = 1 - _share(estimate.fractions, self.within) if self.within else 0.0
        struck = _share(estimate.fractions, self.exclude)
        # Pointing at a lesion says more than a region does.
        by_region = max(outside, struck) > 0.5 and not added
        reasons = applicable(
            {
                OUTSIDE: by_region and outside > 0.5,
                IN_EXCLUDED: by_region,
                STRUCK_OUT: "exclude" in actions,
                **({default.reason: "count" not in actions} if default else {}),
                "": True,
            }
        )
        flags = {
            ADDED: added,
            SPLIT: "split" in actions,
            MERGED: "merge" in actions,
            OUTSIDE: by_region and outside > 0.5,
            IN_EXCLUDED: by_region and struck > 0.5,
            STRADDLES: _STRADDLING_SHARE < max(outside, struck) < 1 - _STRADDLING_SHARE,
            UNSEEN: not (seen or reasons[0]),
        }
        estimate = replace(estimate, flags=(*estimate.flags, *(flag for flag, up in flags.items() if up)))
        names = [default.name if default else "", *(edit.name for edit in edits if edit.action == "name")]
        return Finding(label, estimate, names[-1], reasons[0])


def _groups(
    count: int, hits: list[tuple[Edit, list[int]]], kept: list[int], by_default: dict[int, LeftOut]
) -> tuple[np.ndarray, dict[int, LeftOut]]:
    """Each label's row, which is the lowest label that it is merged with, and the defaults that still hold.

    Label 0 stands for no lesion. What a review kept or added is no part of an organ, unless it counts that
    organ as a whole, and the parts of a split keep rows of their own.
    """

    def at(action: str) -> set[int]:
        return {label for edit, labels in hits if edit.action == action for label in labels}

    freed = {*kept, *at("add")} - at("count")
    by_default = {label: why for label, why in by_default.items() if label not in freed}
    organs: dict[str, list[int]] = {}
    for label in by_default.keys() - at("split"):
        organs.setdefault(by_default[label].name, []).append(label)
    final = np.arange(count + 1)
    for labels in [*organs.values(), *(labels for edit, labels in hits if edit.action == "merge")]:
        if all(labels):
            final[np.isin(final, final[labels])] = final[labels].min()
    return final, by_default


def _share(fractions: Patch, regions: Sequence[Region]) -> float:
    """The share of a lesion's volume that lies in any of the regions."""
    covered = np.minimum(sum(region.fractions.within(fractions.box) for region in regions), 1)
    return float((fractions.values * covered).sum() / max(fractions.values.sum(), 1e-9))


def _finds_its_lesions(edit: Edit, labels: list[int]) -> bool:
    return all(labels) and (edit.action != "split" or len(set(labels)) == len(labels))


def _failures(edits: Sequence[ReplayedEdit], *, lists_kept: bool) -> tuple[str, ...]:
    """Where the kept lesions are listed, nothing can count unseen, so an idle exclusion does no harm."""
    failed = [each for each in edits if not (each.applied or (lists_kept and each.edit.action == "exclude"))]
    if len(failed) <= _MOST_FAILURES_NAMED:
        return tuple(map(_not_applied, failed))
    return (f"{len(failed)} of the {len(edits)} edits were not applied. Check that they are this scan's.",)


def _not_applied(replayed: ReplayedEdit) -> str:
    if replayed.edit.action == "add":
        cause = "nothing stands out there on its own"
    else:
        cause = "its points are too close together" if all(replayed.labels) else "it finds no lesion"
    return (
        f"The edit '{replayed.edit}' was not applied: {cause}. Make it again in this report or do without "
        "it, and save the review."
    )


def _surprises(findings: list[Finding], edits: Sequence[ReplayedEdit], kept: list[int]) -> tuple[str, ...]:
    """How the lesions differ from those that the reviewer saw. `kept` has 0 for each that is gone."""
    unseen = [each.label for each in findings if UNSEEN in each.estimate.flags]
    struck = {each.labels[0] for each in edits if each.applied and each.edit.action == "exclude"}
    disputed = sorted(struck.intersection(kept))
    return applicable(
        {
            f"The review did not cover lesion {', '.join(map(str, unseen))}. Look at this report and save "
            "the review again.": unseen,
            f"{kept.count(0)} of the lesions kept in the review were not found this time. Check that the "
            "edits are this scan's, and add what is missing.": 0 in kept,
            f"Lesion {', '.join(map(str, disputed))} is excluded, but now also holds uptake that the review "
            "kept. Split it or count it in this report, and save the review again.": disputed,
        }
    )
