"""Several fitted lesions as one."""

from collections.abc import Sequence

import numpy as np

from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.model.patch import Patch, box_between, box_start


def merged(parts: Sequence[Estimate]) -> Estimate:
    """Volumes and totals add up. So do their errors, as the parts share a FWHM and a model."""
    if len(parts) == 1:
        return parts[0]
    volumes_ml, totals = [part.volume_ml.value for part in parts], [part.total.value for part in parts]

    def combined(value: float, quantities: list[Quantity], weights: list[float]) -> Quantity:
        return Quantity(value, float(np.average([each.log_sd for each in quantities], weights=weights)))

    return Estimate(
        mask=_sum([part.mask for part in parts]),
        fractions=_sum([part.fractions for part in parts]),
        centre_vox=np.average([part.centre_vox for part in parts], axis=0, weights=volumes_ml),
        volume_ml=combined(sum(volumes_ml), [part.volume_ml for part in parts], volumes_ml),
        mean=combined(sum(totals) / sum(volumes_ml), [part.mean for part in parts], totals),
        total=combined(sum(totals), [part.total for part in parts], totals),
        flags=tuple(dict.fromkeys(flag for part in parts for flag in part.flags)),
        active_volume_share=float(
            np.average([part.active_volume_share for part in parts], weights=volumes_ml)
        ),
        active_total_share=float(np.average([part.active_total_share for part in parts], weights=totals)),
    )


def _sum(patches: list[Patch]) -> Patch:
    box = box_between(
        np.min([box_start(patch.box) for patch in patches], axis=0),
        np.max([box_start(patch.box) + patch.values.shape for patch in patches], axis=0),
    )
    values = patches[0].within(box)
    for patch in patches[1:]:
        values += patch.within(box)
    return Patch(box, values)
