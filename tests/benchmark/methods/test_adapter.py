"""Functions, classes and instances are accepted as methods, with each optional member of the interface."""

import threading

import numpy as np
import pytest
import torch

import writerbench
from support import embed_bar, embed_dot, write_icdar2013
from writerbench import Feature


class BarMethod:
    def embed(self, page):
        return embed_bar(page)


class UnpicklableMethod:
    """A method that cannot be pickled, like a model on a GPU."""

    def __init__(self):
        self.lock = threading.Lock()

    def embed_pages(self, pages):
        return pages.map(lambda page: self.lock and embed_bar(page))


def embed_into_shared_buffer(page, buffer=np.zeros(2)):  # noqa: B008
    buffer[:] = embed_bar(page)
    return buffer


@pytest.mark.parametrize(
    "method",
    [
        embed_bar,
        BarMethod,
        BarMethod(),
        UnpicklableMethod(),
        embed_into_shared_buffer,
        lambda page: torch.tensor(embed_bar(page), requires_grad=True).half()[None],
    ],
)
def test_run_accepts_functions_classes_and_instances(method, toy_dataset):
    assert writerbench.run(method, toy_dataset, jobs=2)[0].scores["map"] == 1


def test_colour_method_receives_rgb_pages(toy_dataset):
    class ColourMethod:
        colour = True

        def embed(self, page):
            return embed_bar(page[..., 2])

    assert writerbench.run(ColourMethod, toy_dataset, jobs=1)[0].scores["map"] == 1


def test_rerank_adds_a_result_except_on_cross_script_protocols(tmp_path):
    row_counts = []

    class Reranked(BarMethod):
        def rerank(self, embeddings):
            row_counts.append(len(embeddings))
            return np.ones_like(embeddings)

    results = writerbench.run(Reranked, write_icdar2013(tmp_path / "i"))
    reranked = [result for result in results if result.method == "Reranked+rerank"]
    assert [result.protocol for result in reranked] == ["icdar2013", "icdar2013-english", "icdar2013-greek"]
    assert {result.protocol for result in results} > {result.protocol for result in reranked}
    assert row_counts == [16, 8, 8]
    assert all(result.reranked and result.scores["map"] < 1 for result in reranked)


def test_named_features_get_curves_figures_and_an_upper_limit(toy_dataset, tmp_path):
    class Named:
        features = (Feature("bar", "its length", own_row=True), Feature("dot", "its position"))
        metric = "manhattan"

        def embed(self, page):
            return [embed_bar(page)[0], embed_dot(page).argmax()]

    method_result, feature_result = writerbench.run(Named, toy_dataset, out=tmp_path / "out")
    assert (feature_result.method, feature_result.scores["map"]) == ("Named:bar", 1)
    assert [feature.rank_shares for feature in method_result.features] == [[1, 0], [0, 1]]
    assert method_result.upper_limit == pytest.approx(feature_result.curve)
    filenames = {path.name for path in (tmp_path / "out").rglob("*.features/*")}
    assert {"curves.csv", "ranks.csv", "curves.pdf", "ranks.png", "upper-limit.pdf"} <= filenames
