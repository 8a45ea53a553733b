"""`Vlad` and `FisherVector`."""

import numpy as np
import pytest
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from writerbench.stages import FisherVector, Vlad


def test_fisher_vector_matches_scikit_image_for_the_same_mixture(monkeypatch):
    mixtures, fit = [], GaussianMixture.fit
    monkeypatch.setattr(GaussianMixture, "fit", lambda mixture, points: mixtures.append(fit(mixture, points)))
    descriptors = np.random.default_rng(0).random((300, 12), np.float32)
    codebook = FisherVector(cells=4, dimensions=6).fit(descriptors)
    points = codebook.project_descriptors(descriptors[:40]).astype(float)
    expected = fisher_vector(points, mixtures[0], improved=True)
    np.testing.assert_allclose(codebook.transform(descriptors[:40]), expected, atol=1e-6)
    np.testing.assert_array_equal(codebook.assign_clusters(descriptors[:40]), mixtures[0].predict(points))


@pytest.mark.parametrize("codebook_class", [Vlad, FisherVector])
def test_seed_determines_the_centres(codebook_class):
    descriptors = np.random.default_rng(0).random((200, 6), np.float32)
    first, same_seed, other_seed = (codebook_class(cells=4, seed=seed).fit(descriptors).centres for seed in (1, 1, 2))
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize("codebook_class", [Vlad, FisherVector])
@pytest.mark.parametrize("cells", [1, 8])
@pytest.mark.parametrize("sample", [np.eye(2, 3), np.ones((20, 3)), np.arange(20.0)[:, None]])
def test_degenerate_sample_gives_finite_vectors_and_zeros_for_no_descriptors(codebook_class, cells, sample):
    descriptors = sample.astype(np.float32)
    codebook = codebook_class(cells=cells).fit(descriptors)
    vector = codebook.transform(descriptors[:1])
    assert np.isfinite(vector).all()
    np.testing.assert_array_equal(codebook.transform(descriptors[:0]), np.zeros_like(vector), strict=True)
    assert codebook.assign_clusters(descriptors[:0]).shape == (0,)
