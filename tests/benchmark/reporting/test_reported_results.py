from pathlib import Path

import pytest

import writerbench
from reporting_support import parse_csv_records
from writerbench import InputError, WriterbenchWarning
from writerbench.reporting.reported_results import read_reported_results


def test_published_rows_are_shown_with_a_citation(icdar2011_results):
    report = writerbench.table(icdar2011_results)
    assert "Tsinghua [1]" in report.render()
    assert parse_csv_records(report)["Tebessa C"]["hard@7"] == "50.0"


def test_published_false_hides_published_rows(icdar2011_results):
    assert set(parse_csv_records(writerbench.table(icdar2011_results, published=False))) == {"mine"}


def test_quoted_file_adds_rows_to_the_leaderboard(icdar2011_results):
    Path("quoted.csv").write_text(
        "From papers\nMethod;Protocol;Top-1;mAP (%);Source;Reranked\nTheirs;icdar2011;99,1;-;Doe 2020;yes\n"
    )
    record = parse_csv_records(writerbench.table(icdar2011_results, quoted="quoted.csv"))["Theirs"]
    expected = {"kind": "quoted", "source": "Doe 2020", "soft@1": "99.1", "map": "", "reranked": "True"}
    assert {column: record[column] for column in expected} == expected


def test_table_rejects_quoted_row_of_unknown_protocol(icdar2011_results):
    Path("quoted.csv").write_text("protocol,method,map\nicdar11,A,9\n")
    with pytest.raises(InputError, match="unknown protocol 'icdar11'"):
        writerbench.table(icdar2011_results, quoted="quoted.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("protocol,method,map\ncvl,A,0.99", "line 2: .* fractions"),
        ("protocol,method,map\ncvl,A,101", "from 0 to 100, got '101'"),
        ("protocol,method,map\ncvl,A,-", "at least one score"),
        ("protocol,method,map\ncvl,A,9,9", "4 cells, but the header has 3"),
        ("protocol,method,map,saw_test\ncvl,A,9,maybe", "yes or no, got 'maybe'"),
        ("protocol,method,map", "no data rows"),
        ("protocol,method,map,mAP\ncvl,A,9,9", "duplicate score column"),
        ("protocol,name,map\ncvl,A,9", "the header must have"),
    ],
)
def test_invalid_quoted_file_is_rejected(text, message):
    Path("quoted.csv").write_text(f"{text}\n")
    with pytest.raises(InputError, match=message):
        read_reported_results(Path("quoted.csv"))


def test_unknown_column_of_quoted_file_is_ignored_with_a_warning():
    Path("quoted.csv").write_text("protocol,method,Year,map\ncvl,A,2020,9\n")
    with pytest.warns(WriterbenchWarning, match="ignored: Year"):
        (row,) = read_reported_results(Path("quoted.csv"))["cvl"]
    assert row.percent == {"map": 9}
