"""The lesion table and its label map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from petjoint.kernels.threads import map_by_size
from petjoint.lesions.estimates import Estimate
from petjoint.lesions.unfitted import NOT_FITTED
from petjoint.measures.harmonising import as_measured
from petjoint.measures.thresholds import threshold_volumes_ml, threshold_volumes_within_ml
from petjoint.measures.uptake import uptake_in
from petjoint.model.image import Image
from petjoint.model.patch import Patch, union_in
from petjoint.model.region import Region, told_apart
from petjoint.model.result import Lesion


@dataclass(frozen=True)
class Finding:
    """A fitted lesion, and what has been said of it. One with a `reason` is left out, for that reason.

    One that `is_drawn` by the user is measured as their region is.
    """

    label: int
    estimate: Estimate
    name: str = ""
    reason: str = ""
    is_drawn: bool = False

    @property
    def excluded(self) -> bool:
        return bool(self.reason)


def label_map(scan: Image, findings: Sequence[Finding]) -> np.ndarray:
    labels = np.zeros(scan.data.shape, np.uint16)
    for finding in findings:
        labels[finding.estimate.mask.box][finding.estimate.mask.values] = finding.label
    return labels


def tabulate(scan: Image, findings: Sequence[Finding], within: Sequence[Region] = ()) -> list[Lesion]:
    """A row for each finding on a scan in the working layout."""
    # An organ that was not fitted is the lesions' background, and no neighbour of theirs.
    fitted = [finding for finding in findings if NOT_FITTED not in finding.estimate.flags]
    scan, labels = as_measured(scan), label_map(scan, fitted)
    if within:
        # Thresholds stop at the regions' border, as they do at a neighbour.
        labels |= ~union_in(Patch.whole(labels).box, [region.mask for region in within])
    rows = map_by_size(partial(_row, scan, labels), findings, lambda each: each.estimate.mask.values.size)
    if not (regions := told_apart(within)):
        return rows
    return [
        replace(row, region=_holder(each.estimate.mask, regions))
        for row, each in zip(rows, findings, strict=True)
    ]


def _holder(mask: Patch, regions: Mapping[str, Region]) -> str:
    shares = {
        title: region.fractions.within(mask.box)[mask.values].sum() for title, region in regions.items()
    }
    return max(shares, key=shares.__getitem__) if any(shares.values()) else ""


def _row(scan: Image, labels: np.ndarray, finding: Finding) -> Lesion:
    estimate = finding.estimate
    measured = uptake_in(scan, estimate.mask)
    by_threshold: dict[str, Any] = {}
    if finding.is_drawn:
        shares = estimate.fractions
        by_threshold |= threshold_volumes_within_ml(scan, Region(0, "", shares), measured)
        measured = replace(measured, mean=float(np.average(scan.data[shares.box], weights=shares.values)))
    elif not (finding.excluded and NOT_FITTED in estimate.flags):
        by_threshold |= threshold_volumes_ml(scan, estimate.mask, labels=labels, uptake=measured)
    x_mm, y_mm, z_mm, _ = (scan.affine @ (*estimate.centre_vox, 1)).tolist()
    return Lesion(
        label=finding.label,
        name=finding.name,
        volume_ml=estimate.volume_ml.value,
        volume_ml_low=estimate.volume_ml.interval[0],
        volume_ml_high=estimate.volume_ml.interval[1],
        mean_corrected=estimate.mean.value,
        mean_corrected_low=estimate.mean.interval[0],
        mean_corrected_high=estimate.mean.interval[1],
        total_corrected=estimate.total.value,
        total_corrected_low=estimate.total.interval[0],
        total_corrected_high=estimate.total.interval[1],
        active_volume_ml=estimate.volume_ml.value * estimate.active_volume_share,
        active_mean_corrected=estimate.mean.value
        * estimate.active_total_share
        / estimate.active_volume_share,
        mean=measured.mean,
        max=measured.max,
        peak=measured.peak,
        tlg=measured.mean * estimate.volume_ml.value,
        **by_threshold,
        x_mm=x_mm,
        y_mm=y_mm,
        z_mm=z_mm,
        unit=scan.unit,
        flags=estimate.flags,
        excluded=finding.excluded,
        reason=finding.reason,
    )
