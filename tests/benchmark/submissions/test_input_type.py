"""The input type of a table is inferred from its structure, and an ambiguous table needs `kind`."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import writerbench
from submission_data import EXPECTED_SCORES, MATRIX, PERMUTATION, VECTORS, format_lines, score_file, score_lines
from writerbench import InputError

SIMILARITIES = 1 - MATRIX
ARGSORT_MESSAGE = "lists indices, as from argsort"
INVALID_MATRICES = {
    "argsort": (np.argsort(MATRIX), ARGSORT_MESSAGE),
    "argsort without the query": (np.argsort(MATRIX)[:, 1:], ARGSORT_MESSAGE),
    "truncated one-based argsort": (np.argsort(MATRIX)[:, :10] + 1, ARGSORT_MESSAGE),
    "upper triangle": (np.triu(MATRIX), "one triangle is empty"),
    "lower triangle": (np.where(np.tri(60), MATRIX, np.nan), "one triangle is empty"),
    "condensed": (MATRIX[np.triu_indices(60, 1)], "pdist"),
    "no diagonal": (MATRIX[~np.eye(60, dtype=bool)].reshape(60, 59), "missing rows or columns"),
    "sorted rows": (np.sort(MATRIX)[:, :20], "nearest neighbours"),
    "shuffled columns": (MATRIX[:, PERMUTATION], "order of the rows"),
    "similarities": (SIMILARITIES, "diagonal is highest"),
    "negative diagonal": (SIMILARITIES - 2 * np.eye(60), "no value is negative"),
    "similarities with zero diagonal": ((SIMILARITIES + 1) * (1 - np.eye(60)), "more consistent as similarities"),
}


def test_similarities_need_kind():
    with pytest.raises(InputError, match=r"rank in reverse.*--kind similarities"):
        score_lines(format_lines(SIMILARITIES))
    assert score_lines(format_lines(SIMILARITIES), kind="similarities") == pytest.approx(EXPECTED_SCORES)


def test_square_embeddings_need_kind():
    lines = format_lines(VECTORS @ np.linalg.qr(np.random.default_rng(1).normal(size=(60, 6)))[0].T)
    with pytest.raises(InputError, match="--kind embeddings"):
        score_lines(lines)
    assert score_lines(lines, kind="embeddings") == pytest.approx(EXPECTED_SCORES)


@pytest.mark.parametrize("case", INVALID_MATRICES)
def test_score_explains_why_table_is_not_distance_matrix(case):
    values, message = INVALID_MATRICES[case]
    np.save("file.npy", values)
    with pytest.raises(InputError, match=message):
        score_file("file.npy")


@pytest.mark.parametrize("diagonal", [0, np.nan])
@pytest.mark.parametrize("dimension_count", [3, 100])
def test_score_detects_similarities_of_random_method(diagonal, dimension_count):
    vectors = np.random.default_rng(0).normal(size=(60, dimension_count))
    np.save("file.npy", np.where(np.eye(60), diagonal, np.exp(-cdist(vectors, vectors, "cosine"))))
    with pytest.raises(InputError, match="more consistent"):
        score_file("file.npy")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "canberra", "cosine", "noise"])
def test_score_infers_distances_of_random_method(metric):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        vectors = rng.normal(size=(60, 2 + 30 * seed)) * np.exp(rng.normal(size=(60, 1)))
        matrix = rng.random((60, 60)) * (1 - np.eye(60)) if metric == "noise" else cdist(vectors, vectors, metric)
        np.save("file.npy", matrix)
        assert writerbench.score("truth.csv", "file.npy")[0].provenance.metric == "distances"
