"""What the organs mean for the lesions and their table."""

from collections.abc import Sequence
from dataclasses import replace

from petjoint.anatomy.scan_anatomy import Anatomy
from petjoint.lesions.estimates import Estimate
from petjoint.model.edits import LeftOut
from petjoint.model.result import Lesion


def without_normal(
    estimates: Sequence[Estimate], anatomy: Anatomy, *, keep_normal: bool
) -> tuple[list[Estimate], dict[Estimate, LeftOut]]:
    """The lesions, flagged where they may be normal and count all the same, and those that are left out."""
    flagged, left_out = [], {}
    for estimate, judged in zip(estimates, anatomy.judge([each.mask for each in estimates]), strict=True):
        if judged.reason and not keep_normal:
            left_out[estimate] = LeftOut(judged.organ, f"normal uptake: {judged.reason}")
        elif judged.organ:
            estimate = replace(estimate, flags=(*estimate.flags, f"may be normal {judged.organ}"))
        flagged.append(estimate)
    return flagged, left_out


def with_sites(rows: Sequence[Lesion], anatomy: Anatomy) -> list[Lesion]:
    sites = anatomy.sites([(row.x_mm, row.y_mm, row.z_mm) for row in rows])
    return [replace(row, site=site) for row, site in zip(rows, sites, strict=True)]
