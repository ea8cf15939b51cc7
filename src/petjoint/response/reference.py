"""PERCIST's reference tissue around a point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from petjoint.model.comparison import Point, Reference, ReferenceOrgan, Track
from petjoint.model.errors import PetjointError
from petjoint.model.reference_tissue import LIVER_RADIUS_MM, voxels_near
from petjoint.response.timeline import Timeline

AORTA_RADIUS_MM, AORTA_LENGTH_MM = 5.0, 20.0
# Neither blood nor liver is as cold as lung or air.
_LEAST_SUL = 0.4


@dataclass(frozen=True)
class ReferenceChoice:
    """The points that the user gave, by time. Without the baseline's, each run's own liver is taken."""

    organ: ReferenceOrgan
    given_mm: Sequence[Point | None]

    def centre_mm(self, timeline: Timeline, time: int) -> Point | None:
        """A scan that has no point gets that of another, through the alignment."""
        known = [
            given or (None if self.given_mm[0] else run.liver_mm)
            for given, run in zip(self.given_mm, timeline.runs, strict=True)
        ]
        carried = (timeline.moved(point, other, time) for other, point in enumerate(known) if point)
        return known[time] or next(carried, None)

    def references(
        self, timeline: Timeline, tracks: Sequence[Track], time: int
    ) -> tuple[Reference, Reference] | str:
        """Those of the baseline and that time, or why there are none. A user's bad point is an error."""
        before_mm, after_mm = (self.centre_mm(timeline, each) for each in (0, time))
        if not before_mm or not after_mm:
            return "PERCIST needs a reference, and no run found the liver. Give --liver or --aorta."
        try:
            return (
                _measure(timeline, tracks, 0, self.organ, before_mm),
                _measure(timeline, tracks, time, self.organ, after_mm),
            )
        except PetjointError as error:
            if any(self.given_mm):
                raise
            return str(error)


def _measure(
    timeline: Timeline, tracks: Sequence[Track], time: int, organ: ReferenceOrgan, centre_mm: Point
) -> Reference:
    """The voxels whose centres are in a 3 cm sphere, or in an upright cylinder 1 cm wide and 2 cm long."""
    run, position = timeline.runs[time], ",".join(str(round(value)) for value in centre_mm)
    scan, where = run.scan, f"The {organ} reference at {position} mm in the {timeline.title(time)} scan"
    options = "--liver or --aorta" + (
        ", or for the follow-up alone with --followup-reference" if time else ""
    )
    remedy = f"Give a point in normal tissue, in RAS mm, with {options}."
    voxels, offsets_mm = voxels_near(scan, centre_mm, LIVER_RADIUS_MM)
    if organ == "liver":
        inside = np.linalg.norm(offsets_mm, axis=-1) <= LIVER_RADIUS_MM
    else:
        inside = np.linalg.norm(offsets_mm[..., :2], axis=-1) <= AORTA_RADIUS_MM
        inside &= np.abs(offsets_mm[..., 2]) <= AORTA_LENGTH_MM / 2
    chosen = voxels[inside]
    if len(chosen) < 2 or (chosen < 0).any() or (chosen >= scan.data.shape).any():
        raise PetjointError(f"{where} is not wholly inside the scan. {remedy}")
    if label := run.labels[tuple(chosen.T)].max():
        number = next(track.number for track in tracks if label in track.sightings[time].labels)
        raise PetjointError(f"{where} touches lesion {number} (label {label} of that run). {remedy}")
    values = scan.data[tuple(chosen.T)].astype(float) * (run.sul_per_unit or 0)
    if values.mean() < _LEAST_SUL:
        raise PetjointError(f"{where} has an SUL of {values.mean():.2f}, as lung or air has. {remedy}")
    return Reference(centre_mm, float(values.mean()), float(values.std(ddof=1)))
