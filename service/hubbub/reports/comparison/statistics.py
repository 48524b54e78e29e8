"""Paired differences with the goal as the sampling unit, since a goal's repeats and clients are not independent.

SciPy is imported inside functions, because it loads slowly and the service imports this module at startup.
"""

from collections.abc import Sequence
from math import ceil, comb, dist, sqrt
from statistics import fmean, median_low
from typing import NamedTuple

from hubbub.schemas.comparisons import PairedDifference, PassK, RequiredSampleSize

CONFIDENCE_LEVEL = 0.95
STATISTICAL_POWER = 0.8
MIN_EFFECT_SIZE = 0.05
"""The smallest change in success for which a sample size is estimated."""
MAX_PASS_K = 8


class PairedSample(NamedTuple):
    """The values of each side for one goal, client and model. Neither is empty."""

    before: Sequence[float]
    after: Sequence[float]


SamplesByGoal = Sequence[Sequence[PairedSample]]


def compute_paired_difference(goals: SamplesByGoal, *, is_proportion: bool = False) -> PairedDifference:
    """Compute the mean change and its Student's t interval. `is_proportion` means that each value is 0 or 1."""
    before = fmean(fmean(fmean(pair.before) for pair in goal) for goal in goals)
    change = round(fmean(map(_compute_mean_change, goals)), 12)
    interval = None
    if len(goals) > 1:
        half_width = _compute_half_width(goals, [*map(_compute_mean_change, goals)])
        interval = change - half_width, change + half_width
        if is_proportion:
            half_width = max(half_width, _compute_zero_event_bound(_count_trials(goals)))
            interval = max(-1, change - half_width), min(1, change + half_width)
    return PairedDifference(before=before, after=before + change, change=change, interval=interval, goals=len(goals))


def compute_pooled_difference(goals: SamplesByGoal) -> PairedDifference:
    """Compute the change in the mean of all values, so that a goal's weight is its number of values.

    Each mean is a ratio of sums over goals, and its variance is that of the linearized ratio.
    """
    means, residuals_by_side = [], []
    for side in (0, 1):
        values_by_goal = [[value for pair in goal for value in pair[side]] for goal in goals]
        mean_count = fmean(map(len, values_by_goal))
        means.append(mean := fmean(map(sum, values_by_goal)) / mean_count)
        residuals_by_side.append([(sum(values) - mean * len(values)) / mean_count for values in values_by_goal])
    change, interval = round(means[1] - means[0], 12), None
    if len(goals) > 1:
        half_width = _compute_half_width(
            goals, [after - before for before, after in zip(*residuals_by_side, strict=True)]
        )
        interval = change - half_width, change + half_width
    return PairedDifference(before=means[0], after=means[1], change=change, interval=interval, goals=len(goals))


def _compute_half_width(goals: SamplesByGoal, changes: Sequence[float]) -> float:
    """Return half the width of the interval for the mean of `changes`, which has one value for each goal."""
    # A few goals can agree by chance, which would give a zero-width interval.
    variance = max(_compute_variance(changes), fmean(map(_compute_permutation_variance, goals)))
    return _compute_t_quantile((1 + CONFIDENCE_LEVEL) / 2, len(goals)) * sqrt(variance / len(goals))


def estimate_required_sample_size(goals: SamplesByGoal, success: PairedDifference) -> RequiredSampleSize | None:
    """Return the repeats or goals needed to detect the change.

    Return None if the change is already significant or negligible, or if there is only one goal.
    """
    if success.direction or not success.interval or max(map(abs, success.interval)) <= MIN_EFFECT_SIZE:
        return None
    effect_size, goal_count = max(abs(success.change), MIN_EFFECT_SIZE), len(goals)
    repeats = median_low(min(map(len, pair)) for goal in goals for pair in goal)
    within_variance, between_variance = _decompose_variance(goals)
    allowed_variance = goal_count * (effect_size / _compute_detectable_effect(goal_count)) ** 2 - between_variance
    if allowed_variance > 0:
        repeat_factor = max(
            within_variance / allowed_variance, _compute_zero_event_bound(_count_trials(goals)) / effect_size
        )
        return RequiredSampleSize(change=effect_size, repeats=max(repeats + 1, ceil(repeats * repeat_factor)))
    while goal_count * (effect_size / _compute_detectable_effect(goal_count)) ** 2 < between_variance + within_variance:
        goal_count += 1 + goal_count // 20
    return RequiredSampleSize(change=effect_size, goals=goal_count)


def compute_pass_k(goals: SamplesByGoal) -> list[PassK]:
    """Compute tau-bench's unbiased pass^k estimate (Yao et al., 2024). Every k uses the same pairs."""
    pairs = [pair for goal in goals for pair in goal]
    max_k = min(MAX_PASS_K, median_low(min(map(len, pair)) for pair in pairs))
    pairs = [pair for pair in pairs if min(map(len, pair)) >= max_k]

    def compute_pass_probability(side: int, k: int) -> float:
        return fmean(comb(int(sum(pair[side])), k) / comb(len(pair[side]), k) for pair in pairs)

    return [
        PassK(k=k, before=compute_pass_probability(0, k), after=compute_pass_probability(1, k))
        for k in range(1, max_k + 1)
    ]


def _compute_mean_change(goal: Sequence[PairedSample]) -> float:
    return fmean(fmean(pair.after) - fmean(pair.before) for pair in goal)


def _compute_permutation_variance(goal: Sequence[PairedSample]) -> float:
    """Return the variance of a goal's change if its conversations were assigned to the sides at random."""
    parts = (_compute_variance([*before, *after]) * (1 / len(before) + 1 / len(after)) for before, after in goal)
    return sum(parts) / len(goal) ** 2


def _decompose_variance(goals: SamplesByGoal) -> tuple[float, float]:
    """Split the variance of the goals' changes into a within-goal part and a significant between-goal part."""
    from scipy.special import chdtri

    total, within_variance, degrees_of_freedom = (
        _compute_variance([*map(_compute_mean_change, goals)]),
        fmean(map(_compute_permutation_variance, goals)),
        len(goals) - 1,
    )
    return (
        (within_variance, total - within_variance)
        if total > within_variance * chdtri(degrees_of_freedom, 1 - CONFIDENCE_LEVEL) / degrees_of_freedom
        else (max(within_variance, total), 0)
    )


def _compute_variance(values: Sequence[float]) -> float:
    """`statistics.variance` uses exact fractions, which is too slow for a large run."""
    mean = fmean(values)
    return dist(values, [mean] * len(values)) ** 2 / (len(values) - 1)


def _count_trials(goals: SamplesByGoal) -> int:
    return sum(min(map(len, pair)) for goal in goals for pair in goal)


def _compute_zero_event_bound(trial_count: int) -> float:
    """Return the upper confidence bound on the rate of an event that occurred in none of the trials."""
    return float(1 - (1 - CONFIDENCE_LEVEL) ** (1 / trial_count))


def _compute_detectable_effect(goal_count: int) -> float:
    """Return the change, in standard errors, that is detected with `STATISTICAL_POWER`."""
    return _compute_t_quantile((1 + CONFIDENCE_LEVEL) / 2, goal_count) + _compute_t_quantile(
        STATISTICAL_POWER, goal_count
    )


def _compute_t_quantile(probability: float, goal_count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(goal_count - 1, probability))
