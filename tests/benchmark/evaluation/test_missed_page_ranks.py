import numpy as np

import writerbench


def test_ranks_of_missed_pages_match_a_brute_force_sort():
    embeddings, writers = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) // 5
    result = writerbench.evaluate(embeddings, writers, metric="euclidean")
    assert any(case.missed for case in result.worst)
    for case in result.worst:
        ranking = np.argsort(np.linalg.norm(embeddings - embeddings[int(case.name)], axis=1))
        expected = [
            (str(index), rank) for rank, index in enumerate(ranking) if writers[index] == int(case.writer) and rank > 5
        ]
        assert [(page.name, page.rank) for page in case.missed] == expected[:3]
