"""What the organs mean for the lesions and their table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from petjoint.anatomy.scan_anatomy import Anatomy
from petjoint.lesions.detection.mild_organs import Outline
from petjoint.lesions.estimates import Estimate
from petjoint.lesions.unfitted import NOT_FITTED
from petjoint.model.edits import LeftOut
from petjoint.model.patch import Patch
from petjoint.model.result import Lesion

_MAY_BE_LIVER = LeftOut("large, mild region", "as large and as mild as a liver")
# Less than this is what its foci left of an organ, and is in doubt.
_LEAST_MILD_ML = 100


def are_organs(outlines: Sequence[Outline], anatomy: Anatomy, place: Callable[[Patch], Patch]) -> list[bool]:
    """Which mild outlines are only the background of their foci. `place` puts a mask on the scan's grid."""
    masks = [place(Patch(outline.box, outline.rest)) for outline in outlines]
    judgements = zip(outlines, anatomy.judge(masks), strict=True)
    return [outline.may_be_liver or bool(judged.reason) for outline, judged in judgements]


def without_normal(
    estimates: Sequence[Estimate], anatomy: Anatomy, *, keep_normal: bool
) -> tuple[list[Estimate], dict[Estimate, LeftOut]]:
    """The lesions, flagged where they may be normal and count all the same, and those that are left out."""
    flagged, left_out = [], {}
    for estimate, judged in zip(estimates, anatomy.judge([each.mask for each in estimates]), strict=True):
        is_background = NOT_FITTED in estimate.flags
        if judged.reason and not keep_normal:
            left_out[estimate] = LeftOut(judged.organ, f"normal uptake: {judged.reason}", is_background)
        elif is_background and estimate.volume_ml.value > _LEAST_MILD_ML and not keep_normal:
            left_out[estimate] = _MAY_BE_LIVER
        elif judged.organ:
            estimate = replace(estimate, flags=(*estimate.flags, f"may be normal {judged.organ}"))
        flagged.append(estimate)
    return flagged, left_out


def remarks_on_mild(rows: Sequence[Lesion]) -> tuple[str, ...]:
    return tuple(
        f"A region of {row.volume_ml:.3g} mL is {row.reason}, and is listed with the excluded rows. If it "
        "is a tumour, count it in the report."
        for row in rows
        if row.reason == _MAY_BE_LIVER.reason
    )


def with_sites(rows: Sequence[Lesion], anatomy: Anatomy) -> list[Lesion]:
    sites = anatomy.sites([(row.x_mm, row.y_mm, row.z_mm) for row in rows])
    return [replace(row, site=site) for row, site in zip(rows, sites, strict=True)]
