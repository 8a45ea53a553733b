"""Two methods based on contour orientations: their pdf, and the perceptual features of that pdf."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from writerbench import Pages
from writerbench.stages import Page, binarise
from writerbench_baselines.atanasiu.features import FEATURES, compute_feature_differences, compute_perceptual_features
from writerbench_baselines.atanasiu.orientation import compute_orientation_histogram, compute_orientation_pdf
from writerbench_baselines.atanasiu.vocabulary import compute_description_distances
from writerbench_baselines.cache_keys import compute_cache_key

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TRAINING_PAGES = 150
MIN_RELATIVE_NOISE = 1e-3  # a lower bound on a feature's weight and noise, relative to its between-page difference


@dataclass
class OrientationPdf:
    """Atanasiu's pdf of contour orientations, compared by chi-square. Needs no training."""

    binarisation: str = "edges"

    metric = "chi2"
    trained_on = "none"
    cache_key = property(compute_cache_key)

    def embed_pages(self, pages: Pages) -> Iterator[NDArray[np.floating]]:
        """Yield the 180 orientation probabilities of each of `pages`."""
        return pages.map(partial(compute_orientation_pdf, binarisation=self.binarisation))


def compute_page_features(page: Page, binarisation: str = "edges") -> NDArray[np.floating]:
    """Return the ten perceptual features of `page`."""
    return compute_perceptual_features(compute_orientation_pdf(page, binarisation))


def compute_half_page_features(page: Page, binarisation: str) -> NDArray[np.floating]:
    """Return the (2, 10) features of the left and right half of `page`, which are known to have the same writer."""
    cumulative_foreground = np.cumsum(binarise(page, binarisation).sum(axis=0))
    middle = max(1, int(cumulative_foreground.searchsorted(cumulative_foreground[-1] / 2)))
    halves = page[:, :middle], page[:, middle - 1 :]
    return np.stack([compute_page_features(half.copy(), binarisation) for half in halves])


@dataclass
class OrientationFeatures:
    """Atanasiu's ten perceptual features: the mode alone, and all ten weighted by their within-page stability."""

    binarisation: str = "edges"

    features = FEATURES
    cache_key = property(compute_cache_key)
    describe = staticmethod(compute_description_distances)

    def fit(self, pages: Pages) -> None:
        """Weight each feature by how much less it differs within a page than between pages.

        For exponentially distributed differences, these weights give the log-likelihood ratio.
        """
        halves = pages[:MAX_TRAINING_PAGES].map(partial(compute_half_page_features, binarisation=self.binarisation))
        left, right = np.stack(list(halves), axis=1)
        between = compute_feature_differences(left[:, None], right).mean(axis=(0, 1))
        between[between == 0] = 1  # a constant feature
        within = np.maximum(compute_feature_differences(left, right).mean(axis=0), MIN_RELATIVE_NOISE * between)
        self.weights = np.maximum(1 / within - 1 / between, MIN_RELATIVE_NOISE / between)

    def state(self) -> dict[str, NDArray[np.floating]]:
        """Return the fitted feature weights."""
        return {"weights": self.weights}

    def restore(self, state: dict[str, NDArray[np.floating]]) -> None:
        """Set the feature weights from `state`."""
        self.weights = state["weights"]

    def embed_pages(self, pages: Pages) -> Iterator[NDArray[np.floating]]:
        """Yield the unweighted features of each of `pages`; only `metric` depends on the fit."""
        return pages.map(partial(compute_page_features, binarisation=self.binarisation))

    def metric(self, first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the (A, B) weighted sums of the differences between (A, 10) `first` and (B, 10) `second`."""
        return compute_feature_differences(first[:, None], second) @ self.weights

    def plot(self, pages: Pages, titles: Sequence[str]) -> "Figure":
        """Plot the orientation profile of each of `pages`, as in the paper's Fig. 2."""
        from writerbench_baselines.atanasiu.profile_plot import plot_profiles

        histograms = pages.map(partial(compute_orientation_histogram, binarisation=self.binarisation))
        return plot_profiles(list(histograms), titles)
