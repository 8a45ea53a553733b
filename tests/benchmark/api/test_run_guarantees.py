"""`run` has no side effects on its caller, and agrees with `score` and `evaluate`."""

import random

import numpy as np
import pytest
import torch

import writerbench
from support import embed_bar, embed_dot, save_image, write_toy_dataset
from writerbench import InputError
from writerbench.utils.random_state import seed_global_generators


def test_run_prints_nothing_and_writes_only_the_cache(toy_dataset, tmp_path, capfd):
    result = writerbench.run(embed_bar, toy_dataset)[0]
    assert (result.method, result.training.data) == ("embed_bar", "unknown")
    assert capfd.readouterr() == ("", "")
    assert {path.name for path in tmp_path.iterdir()} <= {toy_dataset.name, "cache"}


def test_run_preserves_the_state_of_the_global_random_generators(toy_dataset):
    def sample_generators():
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    seed_global_generators(5)
    expected = sample_generators()
    seed_global_generators(5)
    writerbench.run(lambda page: [*sample_generators()], toy_dataset)
    assert sample_generators() == expected


@pytest.mark.parametrize("arguments", [([], "synthetic"), (embed_bar, [])])
def test_run_rejects_an_empty_list_of_methods_or_datasets(arguments):
    with pytest.raises(InputError, match="empty"):
        writerbench.run(*arguments)


@pytest.mark.filterwarnings("ignore::writerbench.WriterbenchWarning")
def test_run_score_and_evaluate_agree_on_a_dataset_with_a_blank_page(toy_dataset):
    def embed(page):
        return embed_bar(page) + 0.1 * embed_dot(page)[5:7]

    save_image(toy_dataset / "w0/0.png", np.full((40, 120), 255, np.uint8))
    dataset = writerbench.load(toy_dataset)
    vectors = [embed(page) for page in dataset.pages]
    np.savez("v.npz", names=dataset.names, values=vectors)
    (expected,) = writerbench.run(embed, toy_dataset)
    evaluated = writerbench.evaluate(vectors, dataset.writers, blank=[name == "w0/0.png" for name in dataset.names])
    assert expected.scores == writerbench.score(toy_dataset, "v.npz")[0].scores == evaluated.scores
    assert expected.scores != writerbench.evaluate(vectors, dataset.writers).scores


def test_failure_on_one_training_set_keeps_the_results_of_another(toy_dataset, tmp_path):
    class Head:
        def fit(self, vectors):
            assert len(vectors) > 6

        def transform(self, vectors):
            return vectors

    train_on = [write_toy_dataset(tmp_path / "a", range(5, 8)), write_toy_dataset(tmp_path / "b", range(9, 11))]
    results = writerbench.run(embed_bar, toy_dataset, train_on=train_on, then=Head, jobs=1, on_failure=lambda *_: None)
    actual = {result.method: bool(result.scores) for result in results}
    assert actual == {"embed_bar": False, "embed_bar,train-on=a+Head": True}
