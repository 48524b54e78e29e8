"""Chart points for the trends across runs."""

from collections.abc import Sequence

from hubbub.core.text import format_count
from hubbub.runs.history import RunStats
from hubbub.web.views.chart_geometry import ChartPoint
from hubbub.web.views.filters import format_percent


def build_trends(history: Sequence[RunStats]) -> dict[str, list[ChartPoint]]:
    return {
        "success": [_build_success_point(stats) for stats in history],
        "rating": [
            _build_point(stats, stats.total.rating, f" over {format_count(stats.total.ratings, 'turn')}")
            for stats in history
        ],
        "latency": [ChartPoint(str(stats.run.number), stats.mean_latency_ms) for stats in history],
        "usd": [ChartPoint(str(stats.run.number), stats.usd) for stats in history],
        "tokens": [ChartPoint(str(stats.run.number), stats.tokens) for stats in history],
    }


def _build_success_point(stats: RunStats) -> ChartPoint:
    rate = stats.total.success
    low, high = rate.interval
    point = _build_point(
        stats, rate.share, f" ({rate.count} of {rate.of}; {format_percent(low)} to {format_percent(high)})"
    )
    point.interval = rate.interval
    return point


def _build_point(stats: RunStats, value: float | None, detail: str) -> ChartPoint:
    return ChartPoint(str(stats.run.number), value, detail=detail, rough=stats.rough)
