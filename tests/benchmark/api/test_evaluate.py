"""`evaluate` on in-memory embeddings and distances."""

import numpy as np
import pandas as pd
import pytest
import torch

from writerbench import InputError, evaluate

WRITERS = ["007", "007", "7", "7"]
VECTORS = np.array([[1, 0], [1, 0.25], [0, 1], [0.25, 1]])


@pytest.mark.parametrize(
    "embeddings",
    [
        VECTORS.tolist(),
        VECTORS.astype(np.float16),
        np.asfortranarray(VECTORS),
        pd.DataFrame(VECTORS),
        torch.tensor(VECTORS, requires_grad=True),
        torch.tensor(VECTORS, dtype=torch.bfloat16),
        list(torch.tensor(VECTORS, requires_grad=True)),
    ],
)
def test_evaluate_accepts_any_array_or_tensor(embeddings):
    assert evaluate(embeddings, WRITERS).scores == evaluate(VECTORS, torch.tensor([0, 0, 1, 1])).scores


@pytest.mark.parametrize("diagonal", [0, 1e9, -5, np.nan, np.inf])
def test_evaluate_ignores_diagonal_without_modifying_it(diagonal):
    matrix = 1 - VECTORS @ VECTORS.T
    np.fill_diagonal(matrix, diagonal)
    original = matrix.copy()
    assert evaluate(matrix, WRITERS, "precomputed").scores["map"] == 1
    np.testing.assert_array_equal(matrix, original)


@pytest.mark.parametrize(
    ("vectors", "writers", "metric", "message"),
    [
        ([[1.0], [np.nan], [1], [2]], WRITERS, "cosine", "NaN.*page 1"),
        ([[1.0], [1], [-1], [2]], WRITERS, "chi2", "negative.*page 2"),
        (np.where(np.eye(4)[::-1], np.inf, 1), WRITERS, "precomputed", "page 0 to page 3"),
        (VECTORS, WRITERS, "precomputed", r"shape \(4, 4\)"),
        (VECTORS, WRITERS[:3], "cosine", "3 writers"),
        (VECTORS, list("abcd"), "cosine", "nothing to score"),
        (VECTORS, ["a", "a", None, None], "cosine", "page 2 has no writer"),
        (VECTORS, ["a", "a", np.nan, np.nan], "cosine", "page 2 has no writer"),
        (VECTORS, [0, 0, -1, -1], "cosine", "2 pages have the writer '-1'"),
        (VECTORS, torch.tensor([0.0, 0, -1, -1]), "cosine", "2 pages have the writer '-1.0'"),
        (VECTORS, np.array(["a", "a", np.nan, np.nan]), "cosine", "2 pages have the writer 'nan'"),
        (VECTORS, WRITERS, "cosin", "unknown metric"),
        ([[1], [1, 2], [1], [1]], WRITERS, "cosine", "one length"),
    ],
)
def test_evaluate_rejects_invalid_input_with_its_cause(vectors, writers, metric, message):
    with pytest.raises(InputError, match=message):
        evaluate(vectors, writers, metric)


def test_failure_case_lists_nearest_pages():
    result = evaluate([0.0, 10.0, 1.0, 2.5], WRITERS, "euclidean")
    assert (result.worst[0].name, [match.name for match in result.worst[0].matches]) == ("0", ["2", "3", "1"])


NOISE, NOISE_WRITERS = np.random.default_rng(0).normal(size=(40, 16)), np.arange(40) // 4


@pytest.mark.parametrize(
    ("vectors", "query_rows", "gallery_rows"),
    [
        (NOISE, np.arange(40), np.arange(40)),
        (NOISE > 0, np.arange(40), np.arange(40)[::-1]),
        (NOISE, np.arange(0, 40, 4), np.arange(40)),
        (NOISE, np.arange(0, 40, 2), np.r_[0, 1:40:2]),
    ],
    ids=["the same", "binary codes, reversed", "a subset", "one page"],
)
def test_evaluate_rejects_queries_that_are_also_in_gallery(vectors, query_rows, gallery_rows):
    gallery = {"gallery": vectors[gallery_rows], "gallery_writers": NOISE_WRITERS[gallery_rows]}
    with pytest.raises(InputError, match="also in the gallery"):
        evaluate(vectors[query_rows], NOISE_WRITERS[query_rows], **gallery)


def test_evaluate_rejects_query_to_query_distances_as_gallery():
    with pytest.raises(InputError, match="also in the gallery"):
        evaluate(-NOISE @ NOISE.T, NOISE_WRITERS, "precomputed", gallery_writers=NOISE_WRITERS)


@pytest.mark.parametrize(("codes", "expected_score"), [(np.eye(10), 1), (np.ones((10, 4)), 0.1)])
def test_evaluate_accepts_repeated_vectors_of_perfect_or_constant_method(codes, expected_score):
    result = evaluate(codes[NOISE_WRITERS], NOISE_WRITERS, gallery=codes[NOISE_WRITERS], gallery_writers=NOISE_WRITERS)
    assert result.scores["soft@1"] == pytest.approx(expected_score)
