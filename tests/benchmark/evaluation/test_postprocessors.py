"""A post-processor is fitted once on unperturbed pages, and sees no leak, no excluded page and no label order."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import writerbench
from support import embed_bar, get_handwriting_page, save_image, write_handwriting, write_icdar2013
from writerbench import InputError, MethodError

run_serially = partial(writerbench.run, jobs=1)
embed_serially = partial(writerbench.embed, jobs=1)


def compute_profile(page):
    return (page < 128).mean(axis=1)[:40] + (page < 128).mean(axis=0)[100:140]


@pytest.fixture
def dataset(tmp_path):
    return write_handwriting(tmp_path / "pages/test").parent


def test_one_fit_serves_all_protocols_and_conditions(tmp_path):
    sizes = []

    class Spy:
        transform = staticmethod(np.negative)

        def fit(self, vectors):
            sizes.append(len(vectors))

    run_serially(embed_bar, write_icdar2013(tmp_path / "icdar2013"), then=Spy, condition=["pen:1", "pen:2:all"])
    assert sizes == [12]


def test_postprocessor_never_receives_page_together_with_its_perturbed_copy(dataset):
    perturbed, calls = writerbench.load(dataset, condition="pen:2"), []
    page_names = {
        compute_profile(page).tobytes(): name.partition("@")[0]
        for name, page in zip(perturbed.names, perturbed.pages, strict=True)
    }

    def record_call(vectors):
        calls.append([page_names[vector.tobytes()] for vector in vectors])
        return vectors

    assert len(run_serially(compute_profile, dataset, then=record_call, condition="pen:2")) == 4
    assert [names for names in calls if len(set(names)) < len(names)] == []


def test_merging_near_duplicates_cannot_exploit_excluded_pages(dataset):
    def merge_neighbours(vectors):
        is_near = cdist(vectors, vectors, "cosine") < 0.01
        return is_near @ vectors / is_near.sum(axis=1, keepdims=True)

    embed_serially(compute_profile, dataset, "v.npz", condition="pen:1")
    original, *postprocessed = writerbench.score(dataset, "v.npz", then=merge_neighbours)
    assert all(result.scores == original.scores for result in postprocessed)


PAIRWISE_FUNCTIONS = {
    "distances": lambda vectors: cdist(vectors, vectors),
    "similarities": lambda vectors: vectors @ vectors.T,
    "ranks": lambda vectors: cdist(vectors, vectors).argsort(axis=1)[:, ::-1],
}


@pytest.mark.parametrize("name", PAIRWISE_FUNCTIONS)
@pytest.mark.parametrize("as_member", [False, True])
def test_run_rejects_pairwise_matrix_as_output(name, as_member, dataset):
    members = {"embed": staticmethod(compute_profile), "rerank": staticmethod(PAIRWISE_FUNCTIONS[name])}
    method, then = (type("Reranked", (), members), None) if as_member else (compute_profile, PAIRWISE_FUNCTIONS[name])
    with pytest.raises(MethodError, match="12 x 12 matrix over pairs"):
        run_serially(method, dataset, then=then)


def test_run_rejects_distances_to_fitted_test_pages_as_output(dataset):
    class Kernel:
        def fit(self, vectors):
            self.training = vectors

        def transform(self, vectors):
            return cdist(vectors, self.training)

    with pytest.raises(MethodError, match="matrix over pairs"):
        run_serially(compute_profile, dataset, then=Kernel)


def test_run_accepts_square_embeddings_as_output(dataset):
    _, postprocessed = run_serially(compute_profile, dataset, then=lambda vectors: vectors[:, 20:32])
    assert postprocessed.scores == run_serially(lambda page: compute_profile(page)[20:32], dataset)[0].scores


@pytest.mark.parametrize("postprocessor", ["rerank", lambda vectors: vectors + 1e-3 * np.arange(len(vectors))[:, None]])
def test_postprocessed_scores_do_not_depend_on_label_order(postprocessor):
    rng, names = np.random.default_rng(1), np.array([f"p{index:03}.png" for index in range(80)])
    np.savez("v.npz", names=names, values=rng.normal(size=(3, 8))[rng.integers(3, size=80)])
    scores = []
    for order in (range(80), rng.permutation(80)):
        Path("labels.csv").write_text("".join(f"{names[index]},w{index // 4}\n" for index in order))
        scores.append(writerbench.score("labels.csv", "v.npz", then=postprocessor)[1].scores)
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("source", ["embed", "embed, labels only", "np.savez", "np.savez, labels only", "train_on"])
def test_score_rejects_training_pages_that_are_copies_of_test_pages(source, dataset):
    write_handwriting(dataset / "train", (11, 12))
    copy = Image.fromarray(get_handwriting_page(2, 1))
    save_image(dataset / "train/w11/copy.png", copy if source == "np.savez, labels only" else copy.resize((700, 220)))
    train_on = (dataset / "train").rename("outside") if source == "train_on" else None
    names, values = embed_serially(compute_profile, dataset, "v.npz", train_on=train_on)
    if source.startswith("np.savez"):
        np.savez("v.npz", names=names, values=values)
    if source.endswith("labels only"):
        paths = [name.removeprefix("train:") for name in names]
        Path("l.csv").write_text("".join(f"{path},{path.split('/')[1]},{path.split('/')[0]}\n" for path in paths))
        shutil.rmtree(dataset)
        dataset = "l.csv"
    assert len(writerbench.score(dataset, "v.npz", then="rerank")) == 2
    with pytest.raises(InputError, match="train on other writers' pages"):
        writerbench.score(dataset, "v.npz", then="whiten")


def test_score_reads_condition_from_file(dataset):
    embed_serially(compute_profile, dataset, "v.npz", condition="pen:2:all")
    archive = shutil.make_archive("v", "zip", base_dir="v.npz")
    assert writerbench.score(dataset, archive)[0].protocol == "custom@pen:2:all"


@pytest.mark.parametrize("embedded_with", [None, "pen:1:all"])
def test_score_rejects_condition_that_differs_from_file(embedded_with, dataset):
    embed_serially(compute_profile, dataset, "v.npz", condition=embedded_with)
    with pytest.raises(InputError, match=f"embedded with condition {embedded_with or 'none'}"):
        writerbench.score(dataset, "v.npz", condition="pen:2:all")
