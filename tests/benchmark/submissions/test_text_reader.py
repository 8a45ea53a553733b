"""Layouts of text submissions: embeddings, matrices and ranked lists."""

import json
from pathlib import Path

import numpy as np
import pytest

import writerbench
from submission_data import (
    EXPECTED_SCORES,
    MATRIX,
    NAMES,
    PERMUTATION,
    RANKINGS,
    VECTORS,
    WRITERS,
    format_lines,
    score_lines,
    write_labels,
)
from writerbench import InputError

LINES = format_lines(VECTORS)
NAME_LAST_LINES = [",".join([*map(str, row), name]) for name, row in zip(NAMES, VECTORS, strict=True)]
GERMAN_LINES = [line.replace(",", ";").replace(".", ",").replace(",png", ".png") for line in LINES]
EMBEDDING_LAYOUTS = {
    "no header": LINES,
    "shuffled": [LINES[row] for row in PERMUTATION],
    "header": ["name,0,1,2,3,4,5", *LINES],
    "text column": ["name,a,b,c,d,e,f,remarks", *(f"{line},checked" for line in LINES)],
    "multi-line text column": ["name,a,b,c,d,e,f,remarks", *(f'{line},"torn,\n\n""faded""" ' for line in LINES)],
    "title": ["Embeddings of run 3", "", "Seite,a,b,c,d,e,f", *LINES, ",,,,,,", ""],
    "german locale": ["\ufeff" + "\r\n".join(GERMAN_LINES)],
    "tabs": format_lines(VECTORS, [f"C:\\scans\\{name[:-4]}.tif" for name in NAMES], "\t"),
    "spaces": format_lines(VECTORS, [name[:-4] for name in NAMES], "  "),
    "quoted": [",".join(f'"{cell}"' for cell in line.split(",")) for line in LINES],
    "data frame": [",name,0,1,2,3,4,5", *(f"{row},{line}" for row, line in enumerate(LINES))],
    "name last": NAME_LAST_LINES,
    "data frame, name last": [",0,1,2,3,4,5,name", *(f"{row},{line}" for row, line in enumerate(NAME_LAST_LINES))],
    "units": ["name,a,b,c,d,e,f", ",px,,,,,px", *LINES],
    "writer column": ["file,writer,a,b,c,d,e,f", *format_lines(np.column_stack([WRITERS, VECTORS]))],
}


@pytest.mark.parametrize("layout", EMBEDDING_LAYOUTS)
def test_score_reads_embeddings_in_common_layouts(layout):
    assert score_lines(EMBEDDING_LAYOUTS[layout]) == pytest.approx(EXPECTED_SCORES)


@pytest.mark.parametrize("diagonal", ["0", "1e9", "nan", "inf", "", "-"])
def test_score_reads_shuffled_matrix_with_any_diagonal(diagonal):
    cells = MATRIX[np.ix_(PERMUTATION, PERMUTATION)].astype(object)
    np.fill_diagonal(cells, diagonal)
    assert score_lines(format_lines(cells, [NAMES[row] for row in PERMUTATION])) == pytest.approx(EXPECTED_SCORES)


def test_score_ignores_integer_column_before_matrix():
    assert score_lines(format_lines([[7, *row] for row in MATRIX], delimiter="\t")) == pytest.approx(EXPECTED_SCORES)


@pytest.mark.parametrize("corner", [",", "name,", ""])
def test_score_matches_matrix_columns_by_header(corner):
    header = corner + ",".join(NAMES[column] for column in PERMUTATION)
    assert score_lines([header, *format_lines(MATRIX[:, PERMUTATION])]) == pytest.approx(EXPECTED_SCORES)


def test_score_reads_ranked_lists_in_any_line_order():
    assert score_lines(format_lines(RANKINGS)[::-1]) == pytest.approx(EXPECTED_SCORES)


def test_score_ignores_query_in_its_ranked_list():
    rankings = [[name, *ranking] for name, ranking in zip(NAMES, RANKINGS, strict=True)]
    assert score_lines(format_lines(rankings)) == pytest.approx(EXPECTED_SCORES)


def test_score_reproduces_official_scorer_on_contest_sample(run_cli, get_real_data):
    directory = get_real_data("contest-ranking")
    process = run_cli("score", directory / "gtfile.csv", directory / "test_submission.csv", "--format", "json")
    (result,) = json.loads(process.stdout)
    expected = {"soft@2": 94.71, "soft@5": 97.60, "soft@10": 98.56, "hard@2": 81.25, "hard@5": 49.04, "hard@7": 12.98}
    expected |= {"retrieval@2": 87.98, "retrieval@5": 79.62, "retrieval@7": 69.85}
    assert {name: round(100 * result["scores"][name], 2) for name in expected} == expected
    assert (result["scores"]["soft@1"], result["scores"]["map"]) == pytest.approx((0.899038, 0.769177), abs=1e-6)


def format_with_replaced_cell(rows, row_index, column_index, value):
    cells = [list(row) for row in rows]
    cells[row_index][column_index] = value
    return format_lines(cells)


INVALID_LINES_BY_MESSAGE = {
    "duplicate names: page-3.png": [*LINES, LINES[3]],
    "missing pages: page-0.png": LINES[1:],
    "unknown names: 'other.png'": ["other.png,1.5,2,3,4,5,6", *LINES],
    "(page page-7.png): 'nan' is NaN": format_with_replaced_cell(VECTORS, 7, 2, "nan"),
    "(page page-8.png): 'oops'": format_with_replaced_cell(VECTORS, 8, 2, "oops"),
    "line 10 (page page-9.png): 7 values": format_with_replaced_cell(VECTORS, 9, 2, "1,2"),
    "from page page-31.png to page page-2.png": format_with_replaced_cell(MATRIX, 31, 2, "nan"),
    "line 6 (page page-5.png): duplicate names": format_with_replaced_cell(RANKINGS, 5, 1, RANKINGS[5][0]),
    "line 1 (page page-0.png): missing pages": format_lines([ranking[:10] for ranking in RANKINGS]),
    "line 1: 8 column names": ["name,a,b,c,d,e,f,g", *LINES],
    "list the best first": format_lines([ranking[::-1] for ranking in RANKINGS]),
    "missing rows or columns": format_lines(MATRIX[:, :-1]),
    "number 1 of the values encodes the writers": format_lines(
        [[writer, *row] for writer, row in zip(WRITERS, VECTORS, strict=True)]
    ),
}


@pytest.mark.parametrize("message", INVALID_LINES_BY_MESSAGE)
def test_invalid_submission_exits_with_2_and_writes_nothing(message, run_cli):
    Path("file.csv").write_text("\n".join(INVALID_LINES_BY_MESSAGE[message]))
    process = run_cli("score", "truth.csv", "file.csv")
    assert (process.exit_code, Path("results").exists()) == (2, False)
    assert message in process.stderr
    assert "file.csv" in process.stderr


def test_score_rejects_text_without_names():
    with pytest.raises(InputError, match=r"has no names.*np\.savez"):
        score_lines([" ".join(map(str, row)) for row in VECTORS])


@pytest.mark.parametrize("cell", ["NaN", "n/a", "#VALUE!", "tensor(0.5)"])
def test_score_rejects_column_of_invalid_values_instead_of_ignoring_it(cell):
    with pytest.raises(InputError, match="not a number"):
        score_lines(["name,a,b,c,d,e,f,g", *(f"{line},{cell}" for line in LINES)])


def test_score_rejects_line_over_length_limit(monkeypatch):
    monkeypatch.setattr("writerbench.utils.delimited.MAX_LINE_LENGTH", 100)
    with pytest.raises(InputError, match="line 4: over the limit of 100 characters"):
        score_lines(format_with_replaced_cell(VECTORS, 3, 0, "0." + "1" * 100))


@pytest.mark.parametrize("delimiter", [",", "\t", " ", ";"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_score_reads_and_validates_long_lines(delimiter, quote):
    values, writers = np.random.default_rng(0).normal(size=(12, 1200)), np.arange(12) // 3
    write_labels(writers, NAMES[:12])
    lines = format_lines(values.tolist(), [quote + name + quote for name in NAMES[:12]], delimiter)
    assert score_lines(lines) == pytest.approx(writerbench.evaluate(values, writers).scores)
    for last_cell, message in (("nan", "NaN"), (f"1.5{delimiter}2.5", "values, but other lines")):
        with pytest.raises(InputError, match=f"line 12.*{message}"):
            score_lines([*lines[:-1], lines[-1].rpartition(delimiter)[0] + delimiter + last_cell])
