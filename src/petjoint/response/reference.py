"""PERCIST's reference tissue around a point."""

import numpy as np
from nibabel.affines import apply_affine

from petjoint.model.comparison import Point, Reference, ReferenceOrgan, TimePoint
from petjoint.model.errors import PetjointError

LIVER_RADIUS_MM = 15.0
AORTA_RADIUS_MM, AORTA_LENGTH_MM = 5.0, 20.0
# Neither blood nor liver is as cold as lung or air.
_LEAST_SUL = 0.4


def measure_reference(
    run: TimePoint, organ: ReferenceOrgan, centre_mm: Point, sul_per_unit: float, title: str
) -> Reference:
    """The voxels whose centres are in a 3 cm sphere, or in an upright cylinder 1 cm wide and 2 cm long."""
    scan = run.scan
    where = f"The {organ} reference at {','.join(f'{value:.0f}' for value in centre_mm)} mm in the {title}"
    remedy = "Give a point in normal tissue, in RAS mm" + (
        ", with --followup-reference." if title != "baseline" else "."
    )
    centre_vox = apply_affine(np.linalg.inv(scan.affine), centre_mm)
    reach_vox = np.ceil(LIVER_RADIUS_MM / scan.spacing_mm) + 1
    start = np.clip(np.rint(centre_vox), -1e6, 1e6) - reach_vox
    voxels = np.moveaxis(np.indices(tuple((2 * reach_vox + 1).astype(int))), 0, -1) + start
    offsets_mm = apply_affine(scan.affine, voxels) - centre_mm
    if organ == "liver":
        inside = np.linalg.norm(offsets_mm, axis=-1) <= LIVER_RADIUS_MM
    else:
        inside = np.linalg.norm(offsets_mm[..., :2], axis=-1) <= AORTA_RADIUS_MM
        inside &= np.abs(offsets_mm[..., 2]) <= AORTA_LENGTH_MM / 2
    chosen = voxels[inside].astype(int)
    if len(chosen) < 2 or (chosen < 0).any() or (chosen >= scan.data.shape).any():
        raise PetjointError(f"{where} is not wholly inside the scan. {remedy}")
    if label := run.labels[tuple(chosen.T)].max():
        raise PetjointError(f"{where} touches lesion {label}. {remedy}")
    values = scan.data[tuple(chosen.T)].astype(float) * sul_per_unit
    if values.mean() < _LEAST_SUL:
        raise PetjointError(f"{where} has an SUL of {values.mean():.2f}, as lung or air has. {remedy}")
    return Reference(centre_mm, float(values.mean()), float(values.std(ddof=1)))
