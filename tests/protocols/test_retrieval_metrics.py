"""Retrieval metrics and recall curves, compared with brute-force definitions and with scikit-learn."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score, ndcg_score

from writerbench import evaluate
from writerbench_protocols.distances.base import PrecomputedDistances
from writerbench_protocols.metrics.curves import compute_feature_rank_fractions, compute_oracle_curve
from writerbench_protocols.metrics.query_scores import score_queries
from writerbench_protocols.ranking.task import RetrievalTask

CUTOFFS = (1, 2, 3, 10)
CUTOFF_METRICS = ("soft", "hard", "retrieval", "precision", "ndcg")
KEYS = ["map", "mrr", "ndcg", *(f"{name}@{cutoff}" for name in CUTOFF_METRICS for cutoff in CUTOFFS)]


def score_ranking(is_relevant):
    """Return every metric, by its definition, for one ranked list without ties."""
    hit_counts, ranks = np.cumsum(is_relevant), np.arange(1, len(is_relevant) + 1)
    gains, ideal_gains = is_relevant / np.log2(1 + ranks), np.sort(is_relevant)[::-1] / np.log2(1 + ranks)
    scores = {
        "map": (hit_counts / ranks)[is_relevant].mean(),
        "mrr": 1 / ranks[is_relevant][0],
        "ndcg": gains.sum() / ideal_gains.sum(),
        "full_recall": ranks[is_relevant][-1] / len(ranks),
        "curve": np.interp(np.linspace(0, len(ranks), 101), [0, *ranks], [0, *hit_counts]) / is_relevant.sum(),
    }
    for cutoff in CUTOFFS:
        hit_count = is_relevant[:cutoff].sum()
        scores[f"soft@{cutoff}"] = hit_count > 0
        scores[f"hard@{cutoff}"] = hit_count == cutoff
        scores[f"retrieval@{cutoff}"] = hit_count / cutoff
        scores[f"precision@{cutoff}"] = hit_count / min(cutoff, is_relevant.sum())
        scores[f"ndcg@{cutoff}"] = gains[:cutoff].sum() / ideal_gains[:cutoff].sum()
    return scores


def average_over_tie_orders(distances, is_relevant):
    """Return the mean of `score_ranking` over every permutation that sorts `distances`."""
    orders = [
        list(order)
        for order in permutations(range(len(distances)))
        if sorted(distances) == [distances[index] for index in order]
    ]
    scores_by_order = [score_ranking(is_relevant[order]) for order in orders]
    return {key: np.mean([scores[key] for scores in scores_by_order], axis=0) for key in scores_by_order[0]}


@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(1, 4), st.booleans(), st.booleans())
def test_scores_equal_the_mean_over_all_orders_of_ties(seed, page_count, level_count, has_groups, has_blanks):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(level_count, size=(page_count, page_count)).astype(float)
    writers = np.unique(rng.integers(3, size=page_count), return_inverse=True)[1]
    groups = rng.integers(2, size=page_count) if has_groups else None
    is_blank = rng.random(page_count) < 0.3 * has_blanks
    task = RetrievalTask(writers, np.ones(page_count, bool), is_blank, groups)
    assume(len(task.queries))

    actual = score_queries(task, PrecomputedDistances(page_count, lambda rows: matrix[rows]), KEYS)

    for row, query in enumerate(task.queries):
        gallery = np.arange(page_count) != query if groups is None else groups != groups[query]
        distances = np.where(is_blank, 99, matrix[query])
        expected = average_over_tie_orders(distances[gallery], (writers == writers[query])[gallery])
        weight = 0 if is_blank[query] else 1
        assert {key: actual.scores_by_key[key][row] for key in KEYS} == pytest.approx(
            {key: weight * expected[key] for key in KEYS}
        )
        assert actual.recall_curves[row] == pytest.approx(weight * expected["curve"])
        assert actual.full_recall_fractions[row] == pytest.approx(expected["full_recall"] if weight else 1)


@pytest.mark.parametrize("writer_count", [2, 150])
def test_map_matches_scikit_learn_without_ties(writer_count):
    rng = np.random.default_rng(0)
    writers = rng.permutation(600) % writer_count
    vectors = rng.normal(size=(600, 16)) + rng.normal(size=(writer_count, 16))[writers]
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    precisions = [
        average_precision_score(
            np.delete(writers == writers[query], query), np.delete(directions @ directions[query], query)
        )
        for query in range(600)
    ]
    assert evaluate(vectors, writers).scores["map"] == pytest.approx(np.mean(precisions), abs=1e-12)


def score_random_matrix(level_count, writer_count, keys):
    """Return the scores of 200 pages at random distances, and their relevance and similarity without the diagonal."""
    matrix = np.random.default_rng(0).integers(level_count, size=(200, 200)).astype(float)
    writers, off_diagonal = np.arange(200) % writer_count, ~np.eye(200, dtype=bool)
    task = RetrievalTask(writers, np.ones(200, bool), np.zeros(200, bool))
    scores = score_queries(task, PrecomputedDistances(200, lambda rows: matrix[rows]), keys).scores_by_key
    relevance, similarity = (array[off_diagonal].reshape(200, 199) for array in (writers[:, None] == writers, -matrix))
    return scores, relevance, similarity


@pytest.mark.parametrize("level_count", [1, 5, 10**9])
@pytest.mark.parametrize("writer_count", [2, 50])
@pytest.mark.parametrize(("key", "cutoff"), [("ndcg", None), ("ndcg@3", 3), ("ndcg@50", 50), ("ndcg@500", 500)])
def test_ndcg_matches_scikit_learn_with_and_without_ties(level_count, writer_count, key, cutoff):
    scores, relevance, similarity = score_random_matrix(level_count, writer_count, [key])
    assert scores[key].mean() == pytest.approx(ndcg_score(relevance, similarity, k=cutoff), abs=1e-12)


@pytest.mark.parametrize("writer_count", [2, 50, 100])
def test_mrr_matches_scikit_learn_without_ties(writer_count):
    scores, relevance, similarity = score_random_matrix(10**9, writer_count, ["mrr"])
    # With the nearest relevant page as the only label, label ranking average precision is the reciprocal rank.
    labels = np.eye(199)[np.where(relevance, similarity, -np.inf).argmax(axis=1)]
    assert scores["mrr"].mean() == pytest.approx(label_ranking_average_precision_score(labels, similarity), abs=1e-12)


@pytest.mark.parametrize("writer_count", [2, 50, 100])
def test_mrr_with_large_tie_groups_matches_the_hit_rate_increments(writer_count):
    keys = [f"soft@{cutoff}" for cutoff in range(1, 200)]
    scores, _, _ = score_random_matrix(3, writer_count, ["mrr", *keys])
    first_hit_probabilities = np.diff([scores[key] for key in keys], axis=0, prepend=0)
    assert scores["mrr"] == pytest.approx(1 / np.arange(1, 200) @ first_hit_probabilities, abs=1e-12)


def test_evaluate_returns_mrr_and_ndcg():
    scores = evaluate([[0.0], [2.0], [0.5]], ["a", "a", "b"], "euclidean").scores
    assert (scores["mrr"], scores["ndcg"]) == pytest.approx((1 / 2, 1 / np.log2(3)))


def test_constant_embeddings_score_at_chance_level():
    result = evaluate(np.ones((400, 3)), np.arange(400) // 4)
    assert result.scores["soft@1"] == pytest.approx(3 / 399)
    assert result.scores["hard@2"] == pytest.approx(3 / 399 * 2 / 398)
    assert result.curve == pytest.approx(np.linspace(0, 1, 101))


def test_singleton_writer_is_in_the_gallery_but_not_a_query():
    result = evaluate([[0.0], [2.0], [0.5]], ["a", "a", "b"], "euclidean")
    assert (result.pages.queries, result.pages.single_pages, result.scores["map"]) == (2, 1, 0.5)


def test_automatic_cutoffs_stop_at_the_smallest_relevant_count():
    scores = evaluate(np.eye(7), list("aaabbbb")).scores
    assert {key for key in scores if key.startswith("hard")} == {"hard@1", "hard@2"}


FULL_RECALL_FRACTIONS = np.array([[0.1, 0.5], [0.1, 0.2], [0.9, 0.9]])  # features 0 and 1 tie on the first query


def test_tied_features_share_their_ranks():
    assert compute_feature_rank_fractions(FULL_RECALL_FRACTIONS).tolist() == [
        [0.25, 0.75, 0],
        [0.75, 0.25, 0],
        [0, 0, 1],
    ]


def test_oracle_curve_averages_tied_best_features():
    curves = np.array([[[0.2], [0.0]], [[0.4], [1.0]], [[0.0], [0.0]]])
    assert compute_oracle_curve(curves, FULL_RECALL_FRACTIONS) == pytest.approx([(0.3 + 1.0) / 2])
