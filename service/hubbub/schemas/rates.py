"""Rates with their denominator and interval."""

from math import sqrt
from statistics import NormalDist

from pydantic import BaseModel, Field, computed_field

Z_SCORE_95 = NormalDist().inv_cdf(0.975)


class Rate(BaseModel):
    count: int = 0
    of: int = 0
    reused: int = Field(0, exclude_if=lambda count: not count)
    """The conversations among `of` that an incremental run reused. They count in `share`, but are no new samples."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share(self) -> float | None:
        return self.count / self.of if self.of else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval. Importing SciPy for it would add most of a second to every command."""
        if (size := self.of - self.reused) <= 0:
            return 0, 1
        count = self.count * size / self.of
        center = (count + Z_SCORE_95**2 / 2) / (size + Z_SCORE_95**2)
        half_width = Z_SCORE_95 * sqrt(count * (size - count) / size + Z_SCORE_95**2 / 4) / (size + Z_SCORE_95**2)
        return max(0, center - half_width), min(1, center + half_width)
