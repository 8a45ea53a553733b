from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from writerbench.indexing.vector_file import VectorFile


@pytest.mark.parametrize(
    ("metric", "scipy_metric"), [("cosine", "cosine"), ("euclidean", "euclidean"), ("manhattan", "cityblock")]
)
def test_compute_distances_matches_scipy_across_blocks(metric, scipy_metric, tmp_path, monkeypatch):
    monkeypatch.setattr("writerbench.indexing.vector_file.BLOCK_BYTES", 100)
    vectors, rows = np.random.default_rng(0).random((30, 8), np.float32), np.array([29, 0, 13])
    vector_file = VectorFile(tmp_path / "vectors")
    vector_file.append_rows(vectors)
    distances = vector_file.compute_distances(vector_file.read_rows(rows), metric)
    assert distances == pytest.approx(cdist(vectors[rows], vectors, scipy_metric), abs=1e-6)


def test_append_rows_overwrites_rows_of_interrupted_search(tmp_path):
    vector_file = VectorFile(tmp_path / "vectors")
    vector_file.append_rows(np.ones((1, 4)))
    replace(vector_file).append_rows(np.full((3, 4), 2.0))  # `vector_file` does not record these rows
    rows = vector_file.append_rows(np.full((1, 4), 3.0))
    assert vector_file.read_rows(np.array(rows)).tolist() == [[3.0] * 4]
