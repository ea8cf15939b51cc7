"""All that a run asks of this layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from petjoint.anatomy.layout import Layout, find_layout
from petjoint.anatomy.normal import Judgement, judge
from petjoint.anatomy.overview import Overview
from petjoint.anatomy.reference import doubts, liver_reference
from petjoint.model.image import Image
from petjoint.model.patch import Patch
from petjoint.model.region import Region
from petjoint.model.result import LiverReference


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The organs of a scan in the working layout. Where there is no `layout`, none is assumed."""

    scan: Image
    overview: Overview | None
    layout: Layout | None

    @classmethod
    def of(cls, scan: Image, organ_map: Sequence[Region] = ()) -> "Anatomy":
        overview = Overview.of(scan)
        return cls(scan, overview, find_layout(scan, overview, organ_map))

    def judge(self, masks: Sequence[Patch]) -> list[Judgement]:
        return judge(self.scan, self.layout, masks) if self.layout else [Judgement()] * len(masks)

    def sites(self, points_ras_mm: Sequence[Sequence[float]]) -> list[str]:
        if not self.layout or not points_ras_mm:
            return [""] * len(points_ras_mm)
        return self.layout.sites(
            apply_affine(np.linalg.inv(self.scan.affine), points_ras_mm) * self.scan.spacing_mm
        )

    def liver(self, lesions: Sequence[Patch]) -> LiverReference | None:
        return liver_reference(self.scan, self.layout, lesions) if self.layout else None

    def warnings(self, liver: LiverReference | None, *, leaves_out: bool) -> tuple[str, ...]:
        found = doubts(self.scan, self.overview, self.layout, liver)
        if leaves_out and self.layout and (tracer := self.layout.other_tracer):
            organs = (
                "kidneys, liver, spleen and bladder"
                if "bladder" in self.layout.mapped
                else "kidneys, liver and spleen"
            )
            found += (
                f"The tracer is {tracer}, not FDG, so only the normal uptake of the {organs} is left out.",
            )
        return found
