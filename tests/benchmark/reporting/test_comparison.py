import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import writerbench
from support import create_noisy_result
from writerbench import InputError


def compare_metric(results, methods, metric_key):
    (difference,) = writerbench.compare(results, methods, criteria=metric_key).differences
    return difference


def test_compare_agrees_with_paired_t_test_over_writers():
    first, second = create_noisy_result("a", 0.70, count=400), create_noisy_result("b", 0.72, count=400)
    query_differences = np.subtract(first.queries.scores["map"], second.queries.scores["map"])
    writers = first.queries.writers
    expected = stats.ttest_1samp([query_differences[np.equal(writers, writer)].mean() for writer in set(writers)], 0)
    actual = compare_metric([first, second], ["a", "b"], "map")
    assert actual.difference == pytest.approx(first.scores["map"] - second.scores["map"])
    assert (actual.low, actual.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.002)
    assert actual.p == pytest.approx(expected.pvalue, abs=0.01)


def test_compare_is_antisymmetric():
    results = [create_noisy_result("a", 0.6), create_noisy_result("b", 1)]
    forward, backward = compare_metric(results, ["a", "b"], "map"), compare_metric(results, ["b", "a"], "map")
    assert (backward.difference, backward.low, backward.p) == pytest.approx(
        (-forward.difference, -forward.high, forward.p)
    )


def test_compare_finds_no_difference_between_identical_results():
    results = [create_noisy_result("a", 0.6), create_noisy_result("b", 0.6)]
    comparison = writerbench.compare(results, ["a", "b"], criteria="map")
    assert (comparison.differences[0].p, comparison.queries) == (1, [])


def test_compare_returns_interval_and_p_value_for_verification_metric():
    rng, writers = np.random.default_rng(0), np.arange(400) // 4
    centroids = rng.normal(size=(100, 16))[writers]
    results = [
        writerbench.evaluate(
            centroids + noise * rng.normal(size=centroids.shape), writers, verification=True, name=name
        )
        for name, noise in (("good", 0.7), ("similar", 0.7), ("poor", 1.4))
    ]
    significant, insignificant = (compare_metric(results, ["good", other], "eer") for other in ("poor", "similar"))
    assert significant.low < significant.difference < significant.high < 0
    assert significant.p < 0.001
    assert insignificant.low < 0 < insignificant.high
    assert insignificant.p > 0.05


def test_compare_lists_queries_with_largest_absolute_difference(run_cli):
    first, second = create_noisy_result("a", 0.6), create_noisy_result("b", 1)
    Path("results.json").write_text(writerbench.table([first, second]).render("json"))
    differences = np.subtract(first.queries.scores["map"], second.queries.scores["map"])
    expected = {first.queries.names[index] for index in np.argsort(-np.abs(differences), kind="stable")[:3]}
    output = run_cli("compare", "results.json", "-m", "a", "-m", "b", "--top", 3, "--format", "json").stdout
    assert {record["query"] for record in json.loads(output)["queries"]} == expected


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("a", "two different methods"),
        (["a", "a"], "two different methods"),
        (["a", "c"], "unknown method with scores 'c'"),
        (["a", "b"], "same pages"),
    ],
)
def test_compare_requires_two_methods_on_the_same_split(methods, message):
    with pytest.raises(InputError, match=message):
        writerbench.compare([create_noisy_result("a", 1), create_noisy_result("b", 1, count=80)], methods)
