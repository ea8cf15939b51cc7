"""A reviewer's edits. They point at lesions by RAS position, so they hold when the settings change."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from petjoint.model.errors import PetjointError

FORMAT_VERSION = 2

Action = Literal["add", "split", "merge", "name", "exclude", "count"]
Position = tuple[float, float, float]

# Why a user's edits or regions leave a lesion out.
STRUCK_OUT = "excluded in review"
OUTSIDE, IN_EXCLUDED = "outside the given regions", "in an excluded region"

_FARTHEST_MM = 1e6
_SEVERAL = 2, math.inf, "two points or more"
_POINTS = {"merge": _SEVERAL, "split": _SEVERAL, "add": (1, 2, "one point, or two for a mass")}


@dataclass(frozen=True)
class Edit:
    """A merge has a point in each lesion and a split one in each part. The other actions have one.

    The addition of a mass has a second, on its farthest edge.
    """

    action: Action
    points_mm: tuple[Position, ...]
    name: str = ""

    def __post_init__(self) -> None:
        if self.action not in get_args(Action):
            raise PetjointError(f"{self.action!r} is no action. Use one of {', '.join(get_args(Action))}.")
        object.__setattr__(self, "points_mm", _positions(self.points_mm))
        least, most, wanted = _POINTS.get(self.action, (1, 1, "one point"))
        if not least <= len(self.points_mm) <= most:
            raise PetjointError(f"To {self.action}, give {wanted}, not {len(self.points_mm)}.")
        if not isinstance(self.name, str) or (self.action == "name" and not self.name.strip()):
            raise PetjointError(f"{self.name!r} is no name. Give it as text.")
        object.__setattr__(self, "name", " ".join(self.name.split()))

    @property
    def in_lesions_mm(self) -> tuple[Position, ...]:
        return self.points_mm[:1] if self.action == "add" else self.points_mm

    def __str__(self) -> str:
        places = " and ".join(f"({x:.1f}, {y:.1f}, {z:.1f})" for x, y, z in self.points_mm)
        return f"{self.action} at {places} mm"


@dataclass(frozen=True)
class Edits:
    """`kept_mm` has a point in each lesion that the reviewer saw and kept. None accepts whatever is left."""

    edits: tuple[Edit, ...] = ()
    kept_mm: tuple[Position, ...] | None = None

    def __post_init__(self) -> None:
        if self.kept_mm is not None:
            object.__setattr__(self, "kept_mm", _positions(self.kept_mm))


@dataclass(frozen=True)
class LeftOut:
    """Why petjoint itself does not count a lesion, until a review does. Those of one name share a row."""

    name: str
    reason: str


@dataclass(frozen=True)
class ReplayedEdit:
    """The lesion's label at each of an edit's `in_lesions_mm`, 0 for none, and whether it took effect."""

    edit: Edit
    labels: tuple[int, ...]
    applied: bool


def _positions(points: tuple[Position, ...]) -> tuple[Position, ...]:
    try:
        if all(math.fabs(value) < _FARTHEST_MM for point in points for value in point):
            return tuple((float(x), float(y), float(z)) for x, y, z in points)
    except (TypeError, ValueError, OverflowError):
        pass
    raise PetjointError(f"{points!r:.80} is not a list of points. Give them as [[x, y, z]], in RAS mm.")
