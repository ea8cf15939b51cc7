"""The measures of a user's own regions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from nibabel.affines import apply_affine

from petjoint.kernels.threads import parallel_map
from petjoint.measures.thresholds import THRESHOLD_COLUMNS, threshold_volumes_within_ml
from petjoint.measures.uptake import uptake_in
from petjoint.model.image import Image
from petjoint.model.patch import box_start
from petjoint.model.region import Region
from petjoint.model.tables import Row
from petjoint.model.totals import Totals, totals_of

_SHARED_COLUMNS = ("volume_ml", "mean", "max", "peak", "sd", "tlg", "unit", "x_mm", "y_mm", "z_mm")
COLUMNS = ("label", "name", *_SHARED_COLUMNS, *THRESHOLD_COLUMNS.values())
_FRAME_COLUMNS = ("label", "name", "frame", "start_s", "duration_s", *_SHARED_COLUMNS)


class RegionRow(Row):
    """A region with no voxel on the scan has a volume of 0 and no other measure."""

    label: int
    name: str
    volume_ml: float
    mean: float | None
    max: float | None
    peak: float | None
    sd: float | None
    tlg: float | None
    unit: str
    x_mm: float | None
    y_mm: float | None
    z_mm: float | None


def region_rows(scan: Image, regions: Sequence[Region]) -> tuple[RegionRow, ...]:
    if not scan.is_dynamic:
        return tuple(parallel_map(lambda region: _row(scan, region, COLUMNS), regions))

    def frame_row(pair: tuple[Region, int]) -> RegionRow:
        region, frame = pair
        row = _row(replace(scan, data=scan.data[..., frame], frames=None), region, _FRAME_COLUMNS)
        return RegionRow(row, **scan.frame_columns(frame))

    return tuple(parallel_map(frame_row, product(regions, range(scan.data.shape[3]))))


def region_totals(scan: Image, regions: Sequence[Region], rows: Sequence[RegionRow]) -> Totals:
    """Where regions overlap, as a tumour and its margin do, the voxel counts once."""
    totals = totals_of(rows)
    covered, surplus_vox, surplus_uptake = np.zeros(scan.data.shape, np.float32), 0.0, 0.0
    for region in regions:
        box = region.fractions.box
        covered[box] += region.fractions.values
        twice = covered[box] > 1
        surplus = covered[box][twice].astype(float) - 1
        surplus_vox, surplus_uptake = (
            surplus_vox + surplus.sum(),
            surplus_uptake + surplus @ scan.data[box][twice],
        )
        covered[box][twice] = 1
    return Totals(
        totals,
        volume_ml=totals.volume_ml - float(surplus_vox) * scan.voxel_ml,
        tlg=totals.tlg - float(surplus_uptake) * scan.voxel_ml,
    )


def _row(scan: Image, region: Region, columns: Sequence[str]) -> RegionRow:
    row = RegionRow(
        dict.fromkeys(columns), label=region.label, name=region.name, volume_ml=0.0, unit=scan.unit
    )
    if region.is_empty:
        return row
    box, fractions, mask = region.fractions.box, region.fractions.values, region.mask
    touched = fractions > 0
    weights, values = fractions[touched].astype(float), scan.data[box][touched]
    volume_ml, mean = float(weights.sum()) * scan.voxel_ml, float(np.average(values, weights=weights))
    profiles = [fractions.sum(axis=others, dtype=float) for others in ((1, 2), (0, 2), (0, 1))]
    centre_vox = box_start(box) + [np.arange(each.size) @ each / each.sum() for each in profiles]
    x_mm, y_mm, z_mm = apply_affine(scan.affine, centre_vox).tolist()
    uptake = uptake_in(scan, mask)
    return RegionRow(
        row,
        volume_ml=volume_ml,
        mean=mean,
        max=uptake.max,
        peak=uptake.peak,
        sd=float(np.sqrt(np.average(np.square(values - np.float64(mean)), weights=weights))),
        tlg=mean * volume_ml,
        x_mm=x_mm,
        y_mm=y_mm,
        z_mm=z_mm,
        **({} if "frame" in columns else threshold_volumes_within_ml(scan, region, uptake)),
    )
