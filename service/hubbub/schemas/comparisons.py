"""The statistics in a comparison of two runs."""

from typing import Literal

from pydantic import BaseModel, Field

MetricName = Literal["success", "rating", "calls", "tokens", "latency"]


class PairedDifference(BaseModel):
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    """The 95% confidence interval of `change`. None for a single goal."""
    goals: int

    @property
    def direction(self) -> int:
        """1 for a significant increase, -1 for a significant decrease, and otherwise 0."""
        return (self.interval[0] > 0) - (self.interval[1] < 0) if self.interval else 0


class MetricDifference(PairedDifference):
    metric: MetricName
    rough: bool = False
    """Whether the built-in model judged it, in which case it does not affect the result."""


class PassK(BaseModel):
    """The probability that all of k attempts at a goal succeed."""

    k: int
    before: float
    after: float


class RequiredSampleSize(BaseModel):
    """The repeats, or the goals if repeats cannot suffice, needed to detect `change` with 80% power."""

    change: float
    repeats: int | None = None
    goals: int | None = None


class MetricComparison(BaseModel):
    differences: list[MetricDifference] = Field(default_factory=list)
    """Means per conversation with goals weighted equally, but the rating is per turn. Latency is in milliseconds."""
    pass_k: list[PassK] = Field(default_factory=list)
    need: RequiredSampleSize | None = None

    def get_difference(self, metric: MetricName) -> MetricDifference | None:
        return next((difference for difference in self.differences if difference.metric == metric), None)

    def get_direction(self, metric: MetricName) -> int:
        difference = self.get_difference(metric)
        return difference.direction if difference and not difference.rough else 0
