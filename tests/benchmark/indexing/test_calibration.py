import numpy as np
import pytest

from writerbench.indexing.calibration import MatchCalibration

PAGE_COUNT, DIMENSION, QUERY_COUNT = 240, 400, 60


@pytest.mark.parametrize(("pages_per_writer", "copy_count"), [(1, 1), (4, 1), (4, 2), (30, 1)])
def test_classify_hits_separates_known_from_unknown_writers(pages_per_writer, copy_count):
    rng, writer_count = np.random.default_rng(0), PAGE_COUNT // pages_per_writer
    centroids = rng.normal(size=(2 * writer_count, DIMENSION))  # the second half are not in the corpus

    def sample_vectors(writers):
        vectors = centroids[writers] + rng.normal(size=(len(writers), DIMENSION))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    corpus_vectors = np.tile(sample_vectors(np.arange(PAGE_COUNT) // pages_per_writer), (copy_count, 1))
    corpus_distances = 1 - corpus_vectors @ corpus_vectors.T
    calibration = MatchCalibration.from_distances(corpus_distances)

    def classify_nearest(distances):
        from_nearest = corpus_distances[[distances.argmin()]]
        (verdict,) = calibration.classify_hits(distances, from_nearest, distances.min(keepdims=True))
        return verdict

    def compute_likely_fraction(writers):
        query_distances = 1 - sample_vectors(writers) @ corpus_vectors.T
        return np.mean([classify_nearest(row) == "likely" for row in query_distances])

    assert compute_likely_fraction(rng.integers(writer_count, size=QUERY_COUNT)) > 0.9
    assert compute_likely_fraction(writer_count + rng.integers(writer_count, size=QUERY_COUNT)) < 0.05
