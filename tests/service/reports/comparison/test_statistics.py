import random
from itertools import combinations
from math import sqrt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.reports.comparison.statistics import (
    PairedSample,
    compute_paired_difference,
    compute_pass_k,
    compute_pooled_difference,
    estimate_required_sample_size,
)

TRIAL_OUTCOMES = st.lists(st.sampled_from([0.0, 1.0]), min_size=1, max_size=5)
GOAL_SAMPLES = st.lists(
    st.lists(st.builds(PairedSample, TRIAL_OUTCOMES, TRIAL_OUTCOMES), min_size=1, max_size=2), min_size=2, max_size=8
)


def simulate_samples(rng, before, after, goals, repeats, clients=1, concentration=2):
    """Draw each goal's success probability from a beta distribution with mean `before`, and scale it to `after`."""

    def sample_outcomes(probability):
        return [float(rng.random() < probability) for _ in range(repeats)]

    probabilities = [rng.betavariate(before * concentration, (1 - before) * concentration) for _ in range(goals)]
    return [
        [
            PairedSample(sample_outcomes(probability), sample_outcomes(probability * after / before))
            for _ in range(clients)
        ]
        for probability in probabilities
    ]


def measure_worse_rate(*arguments, simulation_count, **options):
    rng = random.Random(1)
    return (
        sum(
            compute_paired_difference(simulate_samples(rng, *arguments, **options), is_proportion=True).direction < 0
            for _ in range(simulation_count)
        )
        / simulation_count
    )


@pytest.mark.parametrize(("rate", "goals", "repeats"), [(0.8, 20, 4), (0.5, 20, 1), (0.5, 3, 2), (0.95, 8, 4)])
def test_false_positive_rate_is_at_most_5_percent(rate, goals, repeats):
    assert measure_worse_rate(rate, rate, goals, repeats, simulation_count=400) <= 0.05


def test_a_drop_from_80_to_50_percent_is_detected():
    assert measure_worse_rate(0.8, 0.5, 20, 4, simulation_count=600) >= 0.9


def test_the_estimated_repeats_detect_the_change():
    rng, detected = random.Random(2), []
    while len(detected) < 40:
        goals = simulate_samples(rng, 0.8, 0.6, 20, 2)
        sample_size = estimate_required_sample_size(goals, compute_paired_difference(goals, is_proportion=True))
        if sample_size and sample_size.repeats and 0.15 <= sample_size.change <= 0.25:
            detected.append(
                compute_paired_difference(
                    simulate_samples(rng, 0.8, 0.6, 20, sample_size.repeats), is_proportion=True
                ).direction
                < 0
            )
    assert sum(detected) >= 26


def test_repeats_of_one_goal_are_not_independent_samples():
    broken, unchanged = [PairedSample([1] * 50, [0] * 50)], [PairedSample([1] * 50, [1] * 50)]
    goals = [broken, *[unchanged] * 4]
    success = compute_paired_difference(goals, is_proportion=True)
    assert (success.change, success.direction) == (-0.2, 0)
    sample_size = estimate_required_sample_size(goals, success)
    assert sample_size.repeats is None
    assert compute_paired_difference(goals * (sample_size.goals // 5), is_proportion=True).direction == -1


def test_it_is_the_paired_t_interval_where_goals_differ_more_than_their_repeats():
    changes = [10, 30, 20, 60, 5]
    goals = [[PairedSample([100] * 30, [100 + change] * 30)] for change in changes]
    half_width = 2.776445 * sqrt(475 / 5)
    assert compute_paired_difference(goals).interval == pytest.approx((25 - half_width, 25 + half_width))


def test_a_few_identical_outcomes_are_not_significant():
    assert compute_paired_difference([[PairedSample([1], [0])]] * 3, is_proportion=True).direction == 0
    assert compute_paired_difference([[PairedSample([1] * 9, [0] * 9)]], is_proportion=True).interval is None
    assert compute_paired_difference([[PairedSample([1], [1])]] * 10, is_proportion=True).interval == pytest.approx(
        (-0.259, 0.259), abs=0.001
    )


@given(GOAL_SAMPLES)
def test_swapping_the_sides_negates_the_interval(goals):
    forward = compute_paired_difference(goals, is_proportion=True)
    backward = compute_paired_difference(
        [[PairedSample(pair.after, pair.before) for pair in goal] for goal in goals], is_proportion=True
    )
    assert -1 <= forward.interval[0] <= forward.change <= forward.interval[1] <= 1
    assert backward.interval == pytest.approx((-forward.interval[1], -forward.interval[0]))
    if sample_size := estimate_required_sample_size(goals, forward):
        assert sample_size.repeats or sample_size.goals >= len(goals)


@given(st.lists(st.lists(st.sampled_from([0, 1]), min_size=4, max_size=4), min_size=1, max_size=6))
def test_pass_k_is_the_share_of_k_subsets_that_all_succeed(tasks):
    entries = compute_pass_k([[PairedSample(task, [1] * 4)] for task in tasks])
    assert [entry.k for entry in entries] == [1, 2, 3, 4]
    for entry in entries:
        choices = [all(chosen) for task in tasks for chosen in combinations(task, entry.k)]
        assert (entry.before, entry.after) == pytest.approx((sum(choices) / len(choices), 1))


@given(GOAL_SAMPLES)
def test_pooled_difference_has_the_mean_of_all_values(goals):
    difference = compute_pooled_difference(goals)
    for side in ("before", "after"):
        values = [value for goal in goals for pair in goal for value in getattr(pair, side)]
        assert getattr(difference, side) == pytest.approx(sum(values) / len(values))
    assert difference.interval[0] <= difference.change <= difference.interval[1]


def test_pooled_interval_equals_the_paired_one_for_goals_of_equal_size():
    goals = simulate_samples(random.Random(1), 0.8, 0.5, goals=20, repeats=4)
    assert compute_pooled_difference(goals).interval == pytest.approx(compute_paired_difference(goals).interval)
