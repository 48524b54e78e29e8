"""Pairs two sets of conversations, and computes the differences in their metrics."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from hubbub.reports.comparison.conversation_metrics import ConversationMetrics
from hubbub.reports.comparison.statistics import (
    PairedSample,
    SamplesByGoal,
    compute_paired_difference,
    compute_pass_k,
    compute_pooled_difference,
    estimate_required_sample_size,
)
from hubbub.schemas.comparisons import MetricComparison, MetricDifference, MetricName
from hubbub.schemas.conversations import COMPLETED_ENDINGS

MetricExtractor = Callable[[ConversationMetrics], list[float]]


def normalize_goal(goal: str) -> str:
    """Normalise case and whitespace, so that personas with the same goal text share one goal."""
    return " ".join(goal.casefold().split())


def compare_metrics(before: Sequence[ConversationMetrics], after: Sequence[ConversationMetrics]) -> MetricComparison:
    pairing, comparison = _ConversationPairing(before, after), MetricComparison()
    reliable_samples = pairing.build_paired_samples(
        lambda groups: [] if groups.rough else _extract_success_values(groups)
    )
    if samples_by_goal := reliable_samples or pairing.build_paired_samples(_extract_success_values):
        success = MetricDifference(
            **dict(compute_paired_difference(samples_by_goal, is_proportion=True)),
            metric="success",
            rough=not reliable_samples,
        )
        comparison = MetricComparison(
            differences=[success],
            pass_k=compute_pass_k(samples_by_goal),
            need=estimate_required_sample_size(samples_by_goal, success) if reliable_samples else None,
        )
    has_local_ratings = any(group.rated_roughly for group in (*before, *after))
    for metric, extractor in _METRIC_EXTRACTORS.items():
        if samples_by_goal := pairing.build_paired_samples(extractor):
            rough = metric == "rating" and has_local_ratings
            # A run's mean rating is that of all its rated turns, on every page.
            compute_difference = compute_pooled_difference if metric == "rating" else compute_paired_difference
            difference = compute_difference(samples_by_goal)
            comparison.differences.append(MetricDifference(**dict(difference), metric=metric, rough=rough))
    return comparison


def _extract_success_values(groups: ConversationMetrics) -> list[float]:
    return [] if groups.outcome == "unknown" else [float(groups.outcome == "met")] * groups.conversation_count


_METRIC_EXTRACTORS: dict[MetricName, MetricExtractor] = {
    "rating": attrgetter("ratings"),
    "calls": attrgetter("calls"),
    "tokens": attrgetter("tokens"),
    "latency": attrgetter("ms"),
}


def _collect_field_values(groups: Sequence[ConversationMetrics], field: str) -> set[Any]:
    return set(map(attrgetter(field), groups))


class _ConversationPairing:
    """Pairs conversations by goal, persona, client and model.

    If the two sides share no client, or no model, that field is the subject of the comparison and is ignored.
    """

    def __init__(self, *sides: Sequence[ConversationMetrics]) -> None:
        shared_fields = [
            name
            for name in ("client", "model")
            if set.intersection(*(_collect_field_values(side, name) for side in sides))
        ]
        get_pairing_key = attrgetter("persona", *shared_fields)
        normalized_goals = {
            goal: normalize_goal(goal) for side in sides for goal in _collect_field_values(side, "goal")
        }
        self._cells: dict[tuple[str, object], tuple[list[ConversationMetrics], ...]] = defaultdict(lambda: ([], []))
        for side_index, side in enumerate(sides):
            for group in side:
                if group.ending in COMPLETED_ENDINGS or group.outcome != "unknown":
                    self._cells[normalized_goals[group.goal], get_pairing_key(group)][side_index].append(group)

    def build_paired_samples(self, extractor: MetricExtractor) -> SamplesByGoal:
        samples_by_goal = defaultdict(list)
        for (goal, _), sides in self._cells.items():
            pair = PairedSample(*(list(chain.from_iterable(map(extractor, side))) for side in sides))
            if pair.before and pair.after:
                samples_by_goal[goal].append(pair)
        return list(samples_by_goal.values())
