"""A reviewer's edits. They point at lesions by RAS position, so they hold when the settings change."""

import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from petjoint.model.errors import PetjointError

FORMAT_VERSION = 2

Action = Literal["add", "split", "cut", "resize", "merge", "name", "exclude", "count"]
Position = tuple[float, float, float]

# The actions that change outlines, which must then be fitted again.
RESHAPING = ("add", "split", "cut", "resize")
# Why a user's edits or regions leave a lesion out.
STRUCK_OUT, OUTSIDE, IN_EXCLUDED = "excluded in review", "outside the given regions", "in an excluded region"
# The flag that an action gives its lesions.
FLAGS = {
    "add": "added in review",
    "split": "split in review",
    "cut": "split in review",
    "resize": "resized in review",
    "merge": "merged in review",
}

_FARTHEST_MM, _LARGEST_ML = 1e6, 1e6
_SEVERAL = 2, math.inf, "two points or more"
_POINTS = {
    "merge": _SEVERAL,
    "split": _SEVERAL,
    "add": (1, 2, "one point, or two for a mass"),
    "cut": (3, math.inf, "a point in the lesion and two or more of the stroke"),
}


@dataclass(frozen=True)
class Edit:
    """A merge has a point in each lesion and a split one in each part. The other actions have one.

    The addition of a mass has a second, on its farthest edge. A cut goes on with the points of its stroke,
    and passes through the lesion in the direction `along`. To resize, give the new `volume_ml`.

    Examples
    --------
    >>> print(petjoint.Edit("exclude", [(10, -20, 30)]))
    exclude at (10.0, -20.0, 30.0) mm
    """

    action: Action
    points_mm: tuple[Position, ...]
    name: str = ""
    volume_ml: float | None = None
    along: Position | None = None

    def __post_init__(self) -> None:
        if self.action not in get_args(Action):
            raise PetjointError(f"{self.action!r} is no action. Use one of {', '.join(get_args(Action))}.")
        object.__setattr__(self, "points_mm", _positions(self.points_mm))
        least, most, wanted = _POINTS.get(self.action, (1, 1, "one point"))
        if not least <= len(self.points_mm) <= most:
            raise PetjointError(f"To {self.action}, give {wanted}, not {len(self.points_mm)}.")
        if not isinstance(self.name, str):
            raise PetjointError(f"{self.name!r} is no name. Give it as text.")
        # A control character would reach the tables and DICOM, where it ends or breaks the text.
        name = re.sub(r"[\x00-\x1f\x7f]", " ", self.name.encode(errors="replace").decode())
        object.__setattr__(self, "name", " ".join(name.split()))
        has_volume = isinstance(self.volume_ml, int | float) and 0 < self.volume_ml < _LARGEST_ML
        if not (has_volume if self.action == "resize" else self.volume_ml is None):
            raise PetjointError("To resize, and only then, give a positive volume_ml.")
        if self.along is not None:
            object.__setattr__(self, "along", _positions((self.along,))[0])
        if (self.action == "cut") != any(self.along or ()):
            raise PetjointError("To cut, and only then, give the direction `along` as [x, y, z].")

    @property
    def in_lesions_mm(self) -> tuple[Position, ...]:
        return self.points_mm if self.action in ("merge", "split") else self.points_mm[:1]

    def as_record(self) -> dict[str, Any]:
        """Its entry in an edits file."""
        # The action "name" keeps even an empty name, which takes a lesion's name away.
        return {key: value for key, value in asdict(self).items() if value or key == self.action}

    def __str__(self) -> str:
        places = " and ".join(f"({x:z.1f}, {y:z.1f}, {z:z.1f})" for x, y, z in self.in_lesions_mm)
        return f"{self.action} at {places} mm"


@dataclass(frozen=True)
class Edits:
    """Outlines are changed first, then merged, and then the other edits apply, unless they are `in_order`.

    What is said of a lesion then holds for all the parts that later edits make of it.

    `kept_mm` has a point in each lesion that the reviewer saw and kept. None accepts whatever is left.
    A review that is not `confirmed` is under way, and its totals are not called reviewed.

    Examples
    --------
    >>> edits = petjoint.Edits((petjoint.Edit("name", [(10, -20, 30)], "Iliac node"),))
    >>> edits.edits[0].name
    'Iliac node'
    """

    edits: tuple[Edit, ...] = ()
    kept_mm: tuple[Position, ...] | None = None
    confirmed: bool = True
    in_order: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        stages = sorted(self.edits, key=lambda edit: (edit.action not in RESHAPING, edit.action != "merge"))
        object.__setattr__(self, "edits", tuple(self.edits if self.in_order else stages))
        if self.kept_mm is not None:
            object.__setattr__(self, "kept_mm", _positions(self.kept_mm))

    def as_record(self) -> dict[str, Any]:
        """The content of its file."""
        edits = [edit.as_record() for edit in self.edits]
        return {
            "format_version": FORMAT_VERSION,
            "edits": edits,
            "kept_mm": self.kept_mm,
            "confirmed": self.confirmed,
        }


@dataclass(frozen=True)
class LeftOut:
    """Why a lesion is not counted until a review counts it. Those of one name share a row.

    An organ that `is_background` to the lesions in it does not count even inside a user's regions.
    """

    name: str
    reason: str
    is_background: bool = False


@dataclass(frozen=True)
class Piece:
    """A lesion before any is merged, the label of the row that it is in, and what it is without edits."""

    label: int
    row: int
    name: str = ""
    reason: str = ""


@dataclass(frozen=True)
class ReplayedEdit:
    """The pieces that an edit points at or has made, None where it finds none, and whether it took effect."""

    edit: Edit
    pieces: tuple[Piece | None, ...]
    applied: bool

    @property
    def labels(self) -> tuple[int, ...]:
        return tuple(piece.row if piece else 0 for piece in self.pieces)


def _positions(points: tuple[Position, ...]) -> tuple[Position, ...]:
    try:
        if all(math.fabs(value) < _FARTHEST_MM for point in points for value in point):
            return tuple((float(x), float(y), float(z)) for x, y, z in points)
    except (TypeError, ValueError, OverflowError):
        pass
    raise PetjointError(f"{points!r:.80} is not a list of points. Give them as [[x, y, z]], in RAS mm.")
