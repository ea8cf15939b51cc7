"""Totals over the lesions of one scan."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from petjoint.model.tables import Row


class Measured(Protocol):
    """A row of a lesion or region table."""

    @property
    def volume_ml(self) -> float: ...
    @property
    def mean(self) -> float | None: ...
    @property
    def x_mm(self) -> float | None: ...
    @property
    def y_mm(self) -> float | None: ...
    @property
    def z_mm(self) -> float | None: ...


class Totals(Row):
    """`tlg` is in the rows' unit times mL. `dmax_mm`, between the farthest centres, needs two lesions."""

    count: int
    volume_ml: float
    tlg: float
    dmax_mm: float | None


def totals_of(rows: Iterable[Measured]) -> Totals:
    """The totals of the rows that have a volume."""
    rows = [row for row in rows if row.volume_ml > 0]
    centres_mm = np.array([(row.x_mm, row.y_mm, row.z_mm) for row in rows], float)
    farthest = [
        np.linalg.norm(centres_mm[:index] - centres_mm[index], axis=1).max() for index in range(1, len(rows))
    ]
    return Totals(
        count=len(rows),
        volume_ml=float(sum(row.volume_ml for row in rows)),
        tlg=float(sum(row.volume_ml * (row.mean or 0) for row in rows)),
        dmax_mm=float(max(farthest)) if farthest else None,
    )
