"""Scales and coordinates for the charts in macros/charts.html."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10


@dataclass
class ChartPoint:
    label: str
    value: float | None
    interval: tuple[float, float] | None = None
    detail: str = ""
    rough: bool = False


@dataclass
class ChartScale:
    """Maps values to y coordinates, in pixels from the top."""

    low: float
    high: float
    top: int = 10
    bottom: int = 90

    def to_y_coordinate(self, value: float) -> float:
        return round(self.bottom - (value - self.low) / (self.high - self.low) * (self.bottom - self.top), 1)

    @property
    def ticks(self) -> tuple[float, float, float]:
        return self.low, (self.low + self.high) / 2, self.high


def compute_scale(points: Sequence[ChartPoint]) -> ChartScale:
    """Return a scale from zero to a round maximum whose half is also round."""
    max_value = max((point.value or 0 for point in points), default=0) or 1
    power = 10.0 ** floor(log10(max_value))
    return ChartScale(0, next(step * power for step in (1, 2, 4, 6, 10, 20) if step * power >= max_value))


def format_slot_center(index: int, slot_count: int) -> str:
    return format_css_percentage(index + 0.5, slot_count)


def format_css_percentage(value: float, total: float) -> str:
    return f"{min(value / total, 1) * 100 if total else 0:.2f}%"


def compute_mean_rating(counts: Sequence[int]) -> float | None:
    """Return the mean rating. `counts` holds the number of turns rated 1, 2, 3, 4 and 5."""
    return sum(rating * count for rating, count in enumerate(counts, 1)) / sum(counts) if any(counts) else None
