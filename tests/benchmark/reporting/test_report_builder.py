from pathlib import Path

import pytest

import writerbench
from reporting_support import create_results_on_three_datasets, parse_csv_records
from support import create_noisy_result, embed_bar, embed_dot
from writerbench import InputError, WriterbenchWarning


@pytest.mark.parametrize("directories", [["first", "second"], ["second", "first"]])
def test_table_merges_directories_and_json_lists_and_uses_newest_result(directories, toy_dataset, run_cli, monkeypatch):
    monkeypatch.setattr("writerbench.reporting.report.build_charts", lambda leaderboards: {})  # for speed
    writerbench.run(embed_dot, toy_dataset, name="m", out="first")
    writerbench.run(embed_bar, toy_dataset, name="m", out="second")
    Path("list.json").write_text(run_cli("run", toy_dataset, "-m", "random", "--format", "json").stdout)
    with pytest.warns(WriterbenchWarning, match="twice"):
        records = parse_csv_records(writerbench.table([*directories, "list.json"]))
    assert (set(records), records["m"]["map"]) == ({"m", "random"}, "100.0")


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("methods", "unknown method 'typo'; available: m"),
        ("protocols", "unknown protocol 'typo'; available: custom"),
        ("criteria", "unknown criterion 'typo'; available: soft@1"),
    ],
)
def test_table_rejects_unknown_name_and_lists_available_names(parameter, message):
    with pytest.raises(InputError, match=message):
        writerbench.table(create_noisy_result("m", 1), **{parameter: ["typo"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": "god=Ours"}, "unknown row or header 'god'"),
        ({"rename": "good=poor"}, "two rows named 'poor'"),
        ({"rename": "good"}, "OLD=NEW"),
        ({"rename": "good="}, "exactly one non-empty new name for 'good'"),
        ({"rename": ["good=A", "good=B"]}, "exactly one non-empty new name for 'good'"),
        ({"drop": "colour"}, "unknown --drop value 'colour'"),
        ({"label": "a}b"}, "--label must consist of"),
        ({"by": "training"}, "requires --wide"),
        ({"caption": "Three tables"}, "requires one table, got 4"),
    ],
)
def test_table_rejects_invalid_option(options, message):
    with pytest.raises(InputError, match=message):
        writerbench.table(create_results_on_three_datasets(), **options).render()


def test_drop_removes_every_optional_column():
    results = create_results_on_three_datasets()
    report = writerbench.table(results, criteria="map", drop="interval,trained-on,rank-sum,time")
    labels = {column.label for table in report.get_tables() for column in table.columns}
    assert labels == {"Method", "mAP", "icdar-like", "letters", "historical-manuscripts"}
    assert "Rank sum" not in report.render()
