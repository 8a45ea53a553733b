"""Rows are matched to pages by name, and a file is rejected if its names or its row order are ambiguous."""

import numpy as np
import pytest

import writerbench
from submission_data import EXPECTED_SCORES, MATRIX, PERMUTATION, VECTORS, format_lines, score_lines, write_labels
from support import touch_files, write_icdar2013
from writerbench import InputError

ROW_NUMBERS = [str(row) for row in range(1, 61)]


@pytest.fixture
def numeric_names():
    """The page names 1 to 60 in random order, for which `truth.csv` is written."""
    names = [str(index + 1) for index in PERMUTATION]
    write_labels(names=[f"{name}.jpg" for name in names])
    return names


@pytest.mark.parametrize(
    "lines",
    [
        format_lines(np.argsort(MATRIX)[:, 1:] + 1, ROW_NUMBERS),
        format_lines(np.argsort(np.argsort(MATRIX)) + 1, ROW_NUMBERS),
        ["name,1,2,3,4,5,6", *format_lines(VECTORS, ROW_NUMBERS)],
    ],
    ids=["ranked lists", "matrix of ranks", "embeddings"],
)
def test_score_infers_input_type_with_numeric_page_names(lines):
    write_labels(names=[f"{name}.jpg" for name in ROW_NUMBERS])
    assert score_lines(lines) == pytest.approx(EXPECTED_SCORES)


def test_score_never_reads_row_index_as_page_names(numeric_names):
    indexed_lines = [f"{row},{line}" for row, line in enumerate(format_lines(VECTORS, numeric_names), 1)]
    assert score_lines([",name,a,b,c,d,e,f", *indexed_lines]) == pytest.approx(EXPECTED_SCORES)
    with pytest.raises(InputError, match="is a row index"):
        score_lines(indexed_lines)
    with pytest.raises(InputError, match="could be a row index or page names"):
        score_lines([",a,b,c,d,e,f", *format_lines(VECTORS, ROW_NUMBERS)])


def test_score_rejects_consecutive_names_only_if_dataset_order_scores_better(numeric_names):
    assert score_lines(format_lines(VECTORS[np.argsort(PERMUTATION)], ROW_NUMBERS)) == pytest.approx(EXPECTED_SCORES)
    with pytest.raises(InputError, match="as the data set lists them"):
        score_lines(format_lines(VECTORS, ROW_NUMBERS))


@pytest.mark.parametrize("length", [1, 10])
def test_score_rejects_truncated_lists_of_numeric_names(length, numeric_names):
    rankings = np.array(numeric_names)[np.argsort(MATRIX)[:, 1 : length + 1]]
    with pytest.raises(InputError, match="must not be truncated"):
        score_lines(format_lines(rankings, numeric_names))


def test_name_in_training_directory_does_not_match_test_page(tmp_path):
    dataset = write_icdar2013(tmp_path / "icdar2013")
    names = writerbench.load(dataset).names
    paths = [f"experimental_dataset_2013/{names[0]}.tif", *(f"any/{name}.png" for name in names[1:])]
    np.savez("file.npz", names=paths, values=VECTORS[:16])
    with pytest.raises(InputError, match=r"missing pages: 027_1$"):
        writerbench.score(dataset, "file.npz")


def test_score_rejects_unnamed_rows_in_another_sort_order(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"w{writer}/{page}.png" for writer in range(12) for page in range(2 + writer % 3)]
    dataset = writerbench.load(touch_files(tmp_path / "pages", names))
    for order, file in ((dataset.names, "dataset-order.npy"), (names, "numeric-order.npy")):
        np.save(file, [np.eye(12)[int(name[1:-6])] + 0.1 * rng.random(12) for name in order])
    assert writerbench.score(dataset, "dataset-order.npy")[0].scores["map"] == 1
    with pytest.raises(InputError, match="sorted by number"):
        writerbench.score(dataset, "numeric-order.npy")
