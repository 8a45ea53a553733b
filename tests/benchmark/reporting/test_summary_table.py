import pytest

import writerbench
from reporting_support import create_results_on_three_datasets, replace_eer
from support import create_noisy_result

RANK_SUM_COLUMN, TIME_COLUMN = -3, -2


def build_summary(results, **options):
    return writerbench.table(results, **options).get_tables()[-1]


def get_rank_sums(summary):
    return [(row[0].text, row[RANK_SUM_COLUMN].text) for row in summary.rows]


def create_timed_result(name, page_count, seconds_per_page):
    result = create_noisy_result(name, 1, count=page_count)
    provenance = result.provenance.model_copy(update={"seconds_per_page": seconds_per_page})
    return result.model_copy(update={"provenance": provenance})


def test_rank_sums_cover_only_methods_on_every_leaderboard():
    results = [
        create_noisy_result(name, noise, count=page_count)
        for name, noise in (("good", 0.3), ("poor", 2))
        for page_count in (120, 80)
    ]
    summary = build_summary([*results, create_noisy_result("once", 0.1)], criteria=["map", "soft@1"])
    assert get_rank_sums(summary) == [("good", "4"), ("poor", "8"), ("once", "")]


def test_rank_sums_share_tied_ranks_favor_low_error_rates_and_skip_incomplete_metrics():
    complete = [replace_eer(create_noisy_result(name, 1), eer) for name, eer in (("a", 0.3), ("b", 0.1), ("c", 0.1))]
    incomplete = [
        replace_eer(create_noisy_result("a", 1, count=80), 0.1),
        create_noisy_result("b", 1, count=80),
        create_noisy_result("c", 1, count=80),
    ]
    assert dict(get_rank_sums(build_summary(complete + incomplete, criteria="eer"))) == {"a": "3", "b": "1", "c": "1"}


def test_rank_sums_are_empty_if_no_method_is_on_every_leaderboard():
    summary = build_summary([create_noisy_result("a", 1), create_noisy_result("b", 1, count=80)])
    assert get_rank_sums(summary) == [("a", ""), ("b", "")]


def test_summary_shows_selected_metric_and_times_from_one_leaderboard():
    results = [create_timed_result("a", 120, 1), create_timed_result("b", 120, 2), create_timed_result("b", 80, 9)]
    summary = build_summary(results, criteria="soft@1")
    assert summary.title == "Summary: soft@1 in % by protocol"
    assert [(row[0].text, row[TIME_COLUMN].value) for row in summary.rows] == [("b", 2), ("a", 1)]


@pytest.mark.parametrize(
    ("drop", "expected"),
    [((), ["Rank sum", "s/page"]), ("rank-sum", ["s/page"]), ("time", ["Rank sum"]), ("notes", [])],
)
def test_dropped_column_has_no_footnote(drop, expected):
    text = "\n".join(build_summary(create_results_on_three_datasets(), drop=drop).footnotes)
    assert [label for label in ("Rank sum", "s/page") if f"{label}:" in text] == expected
