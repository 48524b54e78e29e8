"""Formats metric differences as text for the terminal and pages."""

from typing import NamedTuple

from hubbub.core.text import format_count
from hubbub.reports.comparison.statistics import MIN_EFFECT_SIZE
from hubbub.schemas.comparisons import MetricComparison, MetricDifference, MetricName


class _MetricFormat(NamedTuple):
    label: str
    scale: float
    digits: int
    unit: str
    change_unit: str
    improvement_direction: int
    """1 if a higher value is better, -1 if a lower value is."""


_METRIC_FORMATS: dict[MetricName, _MetricFormat] = {
    "success": _MetricFormat("Success", 100, 0, "%", " points", 1),
    "rating": _MetricFormat("Rating", 1, 2, "", "", 1),
    "calls": _MetricFormat("Calls", 1, 2, "", "", -1),
    "tokens": _MetricFormat("Tokens", 1, 0, "", "", -1),
    "latency": _MetricFormat("Latency", 0.001, 2, " s", " s", -1),
}


class FormattedMetric(NamedTuple):
    label: str
    before: str
    after: str
    change: str
    interval: str
    goals: str
    assessment: str
    """`better`, `worse`, `rough`, or empty."""


def format_metric(difference: MetricDifference) -> FormattedMetric:
    metric_format = _METRIC_FORMATS[difference.metric]

    def format_value(value: float, sign: str = "") -> str:
        return f"{value * metric_format.scale:{sign}z,.{metric_format.digits}f}"

    return FormattedMetric(
        label=metric_format.label,
        before=format_value(difference.before) + metric_format.unit,
        after=format_value(difference.after) + metric_format.unit,
        change=format_value(difference.change, "+") + metric_format.change_unit,
        interval=" to ".join(format_value(bound, "+") for bound in difference.interval)
        if difference.interval
        else "none",
        goals=f"{difference.goals:,}",
        assessment="rough"
        if difference.rough
        else {1: "better", -1: "worse", 0: ""}[difference.direction * metric_format.improvement_direction],
    )


def describe_change(difference: MetricDifference) -> str:
    """Return text such as "success went from 80% to 50% over 20 goals (-30 points, 95% interval -45 to -15)"."""
    formatted = format_metric(difference)
    interval_text = f" ({formatted.change}, 95% interval {formatted.interval})" if difference.interval else ""
    return (
        f"{difference.metric} went from {formatted.before} to {formatted.after} "
        f"over {format_count(difference.goals, 'goal')}{interval_text}"
    )


def describe_uncertainty(comparison: MetricComparison) -> str:
    """Explain why the change in success is inconclusive, and which sample size would decide it."""
    if not (success := comparison.get_difference("success")):
        return "no goal has a known outcome on both sides"
    if success.rough:
        return "the built-in model's verdicts are too rough to decide; name another judge, or give the goals `expect`"
    if not success.interval:
        return f"{describe_change(success)}, and an interval needs two goals or more"
    if not (sample_size := comparison.need):
        return f"{describe_change(success)}, so any change is under {MIN_EFFECT_SIZE * 100:.0f} points"
    change = f"a change of {sample_size.change * 100:.0f} points"
    if sample_size.repeats:
        return f"{describe_change(success)}. About {sample_size.repeats:,} repeats on each side would settle {change}"
    return (
        f"{describe_change(success)}. No number of repeats would settle {change}, "
        f"but about {sample_size.goals:,} goals would"
    )
