"""Pictures measured in millimetres, so that those of several scans have one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from petjoint.model.comparison import Point
from petjoint.report.pictures import Picture

# The text of a row of panels is this share of its height or width, which is about 11 px or more on the page.
_TEXT_OF_HEIGHT, _TEXT_OF_WIDTH = 1 / 40, 1 / 62
_MOST_IN_ROW = 4
_DIGIT_WIDTH = 0.65
_LABEL_OFFSETS = [
    radius * np.array([np.cos(angle), -np.sin(angle)])
    for radius, angle in product((1.5, 2.7, 4, 5.5, 7.5), np.arange(1, 13) * np.pi / 6)
]


@dataclass(frozen=True)
class Panel:
    """A picture, and the part of the plane that is shown: left, top, width and height from its corner."""

    picture: Picture
    view_mm: tuple[float, float, float, float]

    @classmethod
    def around(cls, picture: Picture, point_mm: Point, field_mm: float) -> "Panel":
        across, down = place_mm(picture, point_mm) - field_mm / 2
        return cls(picture, (across, down, field_mm, field_mm))

    @property
    def size_mm(self) -> list[float]:
        return size_mm(self.picture).tolist()

    def labels(self, marks: Sequence[tuple[int, Point]], text_mm: float) -> list[tuple[int, list[float]]]:
        """Each number with its point and the nearest place that no other number or point has."""
        points = np.reshape([place_mm(self.picture, point_mm) for _, point_mm in marks], (-1, 2))
        # The letters of the sides are in the top corners.
        centres = np.vstack([points, (0, 0), (self.size_mm[0], 0)])
        halves = text_mm * np.vstack([np.full_like(points, 0.2), np.full((2, 2), 1.5)])
        labels = []
        for (number, _), point in zip(marks, points, strict=True):
            half = text_mm * np.array([_DIGIT_WIDTH * len(str(number)) / 2 + 0.25, 0.6])
            for offset in _LABEL_OFFSETS:
                at = point + text_mm * offset
                is_inside = (at > half).all() and (at + half < self.size_mm).all()
                if is_inside and (np.abs(centres - at) > halves + half).any(axis=1).all():
                    centres, halves = np.vstack([centres, at]), np.vstack([halves, half])
                    labels.append((number, [*point.round(1).tolist(), *at.round(1).tolist()]))
                    break
        return labels


@dataclass(frozen=True)
class PanelRow:
    """Upright pictures side by side, with one point of the body at the same height in each."""

    panels: Sequence[Panel]

    @classmethod
    def level(cls, pictures: Sequence[Picture], points_mm: Sequence[Point]) -> "PanelRow":
        downs = [place_mm(*each)[1] for each in zip(pictures, points_mm, strict=True)]
        sizes = np.array([size_mm(picture) for picture in pictures])
        above, below = max(downs), max(sizes[:, 1] - downs)
        return cls(
            [
                Panel(picture, (0, down - above, width, above + below))
                for picture, down, width in zip(pictures, downs, sizes[:, 0], strict=True)
            ]
        )

    @property
    def width_mm(self) -> float:
        return sum(sorted(panel.view_mm[2] for panel in self.panels)[-_MOST_IN_ROW:])

    @property
    def height_mm(self) -> float:
        return self.panels[0].view_mm[3]

    @property
    def text_mm(self) -> float:
        return max(_TEXT_OF_HEIGHT * self.height_mm, _TEXT_OF_WIDTH * self.width_mm)


def size_mm(picture: Picture) -> np.ndarray:
    return 1 / np.linalg.norm(picture.to_share[:, :3], axis=1)


def place_mm(picture: Picture, point_mm: Point) -> np.ndarray:
    """How far a RAS point is from the picture's left and top."""
    return size_mm(picture) * picture.position(point_mm)
