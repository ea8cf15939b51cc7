"""Where the marks of a plot go; plots.html draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

_MARGIN_PX, _DIGIT_PX, _LINE_PX = 8, 6.5, 16

Mark = tuple[float, float, float]
"""An x, and the lowest and highest y."""


@dataclass(frozen=True)
class Curve:
    """`style` is a class of the page's stylesheet. Bands have only `spans`; on a line they are error bars."""

    name: str
    style: str
    points: Sequence[tuple[float, float]] = ()
    spans: Sequence[Mark] = ()


@dataclass(frozen=True)
class Plot:
    """`level` is a y worth a line of its own, such as full recovery."""

    title: str
    x_label: str
    curves: Sequence[Curve]
    x_ticks: Sequence[float] = (10, 13, 17, 22, 28, 37)
    level: float | None = None
    size: tuple[int, int] = (340, 205)

    @cached_property
    def y_ticks(self) -> list[float]:
        heights = [0, self.level or 0]
        for curve in self.curves:
            heights += [y for _, y in curve.points] + [high for _, _, high in curve.spans]
        return ticks(min(heights), 1.02 * max(heights), self.size[1] // 32)

    def x(self, value: float) -> float:
        (first, *_, last), (left, right, _bottom) = self.x_ticks, self.frame
        return round(left + _LINE_PX + (value - first) / (last - first) * (right - left - 2 * _LINE_PX), 1)

    def y(self, value: float) -> float:
        (first, *_, last), bottom = self.y_ticks, self.frame[2]
        return round(bottom - (max(value, first) - first) / (last - first) * (bottom - _MARGIN_PX), 1)

    @property
    def frame(self) -> tuple[float, float, float]:
        """The left, right and bottom of the axes, with room for their labels."""
        width, height = self.size
        left = _MARGIN_PX + _DIGIT_PX * max(len(f"{tick:g}") for tick in self.y_ticks)
        return left, width - _MARGIN_PX, height - 2 - _LINE_PX * (2 if self.x_label else 1)


def ticks(low: float, high: float, steps: int = 6) -> list[float]:
    """Round values that enclose a range."""
    span = high - low if high - low > 1e-9 else 1
    power = 10 ** math.floor(math.log10(span / steps))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor * steps >= span)
    first = math.floor(low / step + 1e-6)
    return [
        float(f"{index * step:.6g}") for index in range(first, max(math.ceil(high / step), first + 1) + 1)
    ]
