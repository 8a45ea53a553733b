"""Bootstrap intervals and permutation tests, checked by simulation."""

import numpy as np
import pytest

from writerbench_protocols.statistics import (
    compute_bootstrap_intervals,
    compute_p_values_against_best,
    compute_permutation_p_values,
)


def simulate_clustered_hits(rng, writer_count, trial_count):
    """Return (writers, 4, trials) hits. A writer's four queries share one hit probability, whose mean is 0.75."""
    hit_probabilities = rng.beta(1.5, 0.5, size=(writer_count, 1, trial_count))
    return (rng.random((writer_count, 4, trial_count)) < hit_probabilities).astype(float)


@pytest.mark.parametrize("writer_count", [26, 250])
def test_interval_coverage_is_about_95_percent(writer_count):
    hits = simulate_clustered_hits(np.random.default_rng(0), writer_count, 2000)
    low, high = compute_bootstrap_intervals(hits.reshape(-1, 2000), np.repeat(np.arange(writer_count), 4)).T
    coverage = ((low <= 0.75) & (high >= 0.75)).mean()
    print(f"coverage with {writer_count} writers: {coverage:.3f}")
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize("method_count", [2, 5])
def test_false_positive_rate_of_equal_methods_is_at_most_about_5_percent(method_count):
    writer_sums = np.random.default_rng(1).beta(2, 1, size=(method_count, 60, 1500))
    rate = (compute_p_values_against_best(writer_sums) <= 0.05).sum() / (1500 * (method_count - 1))
    print(f"false positive rate per method among {method_count} equal methods: {rate:.3f}")
    assert (0.035 if method_count == 2 else 0.015) <= rate <= 0.065


def test_only_the_worse_method_differs_significantly_from_the_best():
    writer_sums = np.random.default_rng(2).random((3, 50, 1))
    writer_sums[1] = writer_sums[0] - 0.3
    writer_sums[2] = writer_sums[0]
    assert (compute_p_values_against_best(writer_sums)[:, 0] <= 0.05).tolist() == [False, True, False]


def test_p_value_matches_the_exact_value_for_four_writers():
    assert compute_permutation_p_values(np.full((4, 1), 0.1))[0] == pytest.approx(2 / 16, abs=0.015)


def test_intervals_are_determined_by_the_seed():
    scores, writers = np.random.default_rng(3).random((40, 1)), np.arange(40) // 2
    first, repeated, other = (compute_bootstrap_intervals(scores, writers, seed).tolist() for seed in (0, 0, 1))
    assert first == repeated != other
