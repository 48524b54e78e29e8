"""Tests whether a finding is associated with one client, model or persona."""

from collections import Counter
from math import exp, lgamma
from typing import Literal

from hubbub.findings.exposure import Segment
from hubbub.schemas.findings import SegmentAssociation
from hubbub.schemas.rates import Rate

SEGMENT_DIMENSIONS: tuple[Literal["client", "model", "persona"], ...] = ("client", "model", "persona")
SIGNIFICANCE_LEVEL = 0.05


def find_segment_associations(
    affected: Counter[Segment], exposed: Counter[Segment], reused: Counter[Segment]
) -> list[SegmentAssociation]:
    """Return the segments that contain all `affected` cases and pass a Bonferroni-corrected Fisher test.

    `reused`, a part of `exposed`, narrows no interval. The test includes it: a finding that lost its association in an
    unchanged run could then be resolved by conversations of a segment that never had it.
    """
    margins = [_compute_marginal_counts(exposed, axis) for axis in range(len(SEGMENT_DIMENSIONS))]
    comparison_count = sum(len(margin) for margin in margins if len(margin) > 1)
    associations = []
    for axis, (dimension, margin) in enumerate(zip(SEGMENT_DIMENSIONS, margins, strict=True)):
        affected_counts = _compute_marginal_counts(affected, axis)
        if len(affected_counts) != 1 or len(margin) < 2 or affected_counts.total() != affected.total():
            continue
        [(value, count)] = affected_counts.items()
        p_value = comparison_count * compute_fisher_p_value(count, margin[value], margin.total())
        if p_value < SIGNIFICANCE_LEVEL:
            reused_margin = _compute_marginal_counts(reused, axis)
            within = Rate(count=count, of=margin[value], reused=reused_margin[value])
            elsewhere = Rate(of=margin.total() - within.of, reused=reused_margin.total() - within.reused)
            associations.append(
                SegmentAssociation(dimension=dimension, value=value, within=within, elsewhere=elsewhere, p=p_value)
            )
    return associations


def compute_fisher_p_value(count: int, group_size: int, total: int) -> float:
    """Return Fisher's one-sided p-value for the table in which all `count` cases are in the group."""
    return exp(lgamma(group_size + 1) - lgamma(group_size - count + 1) + lgamma(total - count + 1) - lgamma(total + 1))


def _compute_marginal_counts(counts: Counter[Segment], axis: int) -> Counter[str]:
    margin = Counter[str]()
    for segment, count in counts.items():
        if count and (value := segment[axis]) is not None:
            margin[value] += count
    return margin
