"""Several fitted lesions as one."""

from collections.abc import Sequence

import numpy as np

from petjoint.lesions.estimates import Estimate, Quantity
from petjoint.model.patch import added_up


def merged(parts: Sequence[Estimate]) -> Estimate:
    """Volumes and totals add up. So do their errors, as the parts share a FWHM and a model."""
    if len(parts) == 1:
        return parts[0]
    volumes_ml, totals = [part.volume_ml.value for part in parts], [part.total.value for part in parts]

    def combined(value: float, quantities: list[Quantity], weights: list[float]) -> Quantity:
        return Quantity(value, float(np.average([each.log_sd for each in quantities], weights=weights)))

    return Estimate(
        mask=added_up([part.mask for part in parts]),
        fractions=added_up([part.fractions for part in parts]),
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
