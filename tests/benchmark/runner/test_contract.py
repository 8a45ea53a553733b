"""A vector depends on its page alone: not on the order, the batch, the process or the number of jobs."""

import random
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import writerbench
from support import draw_toy_page, embed_bar, save_image, write_toy_dataset
from writerbench import MethodError, WriterbenchWarning


@pytest.fixture
def pages(tmp_path):
    return write_toy_dataset(tmp_path / "pages", range(8), 4)


def compute_features(page):
    return np.append(embed_bar(page), page[30].argmin() / 20)


def create_batch_method(function):
    return type("Batched", (), {"embed_pages": staticmethod(function)})


def embed_all(pages):
    return np.array([compute_features(page) for page in pages])


def embed_with_network(pages, is_training):
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(0.3)).train(is_training)
    return network(torch.tensor(embed_all(pages)).float())


def reverse_within_batches(pages):
    vectors = embed_all(pages)
    return np.concatenate([vectors[start : start + 8][::-1] for start in range(0, len(vectors), 8)])


VIOLATIONS = {
    "sorted": (lambda pages: sorted(embed_all(pages), key=tuple), "another order"),
    "reversed": (lambda pages: embed_all(pages)[::-1], "another order"),
    "reversed within batches": (reverse_within_batches, "another order"),
    "shuffled": (lambda pages: np.random.permutation(embed_all(pages)), "another order"),  # noqa: NPY002
    "sorted as text": (lambda pages: embed_all(pages)[sorted(range(len(pages)), key=str)], "another order"),
    "sorted, with an offset": (lambda pages: sorted(embed_all(pages) + 1000, key=tuple), "another order"),
    "shuffled, with random crops": (
        lambda pages: np.random.permutation(embed_all(pages) + 0.02 * np.random.randn(len(pages), 3)),  # noqa: NPY002
        "another order",
    ),
    "centred on the batch": (lambda pages: embed_all(pages) - embed_all(pages).mean(axis=0), "other pages in its"),
    "training mode": (lambda pages: embed_with_network(pages, is_training=True), "training mode"),
}


@pytest.mark.parametrize("name", VIOLATIONS)
@pytest.mark.parametrize("seed", [0, 1])
def test_violation_is_rejected_with_its_likely_cause(name, seed, pages):
    function, cause = VIOLATIONS[name]
    for _ in range(2):  # the second run must not reuse the rejected vectors
        with pytest.raises(MethodError, match=cause):
            writerbench.run(create_batch_method(function), pages, seed=seed, jobs=1)


@pytest.mark.parametrize(
    "command", [writerbench.embed, lambda method, pages: writerbench.search(pages, pages / "w0/0.png", method=method)]
)
def test_embed_and_search_check_the_contract(command, pages):
    with pytest.raises(MethodError, match="another order"):
        command(create_batch_method(VIOLATIONS["sorted"][0]), pages)


def test_padding_to_the_widest_page_of_a_batch_is_rejected(pages):
    def embed_padded(pages):
        return embed_all(pages) / max(page.shape[1] for page in pages)

    save_image(pages / "w0/wide.png", np.pad(draw_toy_page(0, 9), ((0, 0), (0, 30)), constant_values=255))
    with pytest.raises(MethodError, match="other pages in its batch"):
        writerbench.run(create_batch_method(embed_padded), pages)


def test_training_mode_is_an_error_for_dropout_and_a_warning_for_per_page_batch_norm(pages):
    dropout, batch_norm = torch.nn.Dropout(), torch.nn.BatchNorm1d(120)
    with pytest.raises(MethodError, match=r"training mode \(Dropout\)"):
        writerbench.run(lambda page: dropout(torch.tensor(embed_bar(page))), pages)
    with pytest.warns(WriterbenchWarning, match=r"training mode \(BatchNorm1d\)"):
        writerbench.run(lambda page: batch_norm(torch.tensor(page).float())[11], pages)


def test_embed_draws_from_one_seeded_global_stream(pages):
    """The pinned scores of earlier releases depend on this."""
    values = writerbench.embed(lambda page: [random.random()], pages, seed=3).values
    rng = random.Random(3)
    assert sorted(values[:, 0]) == sorted(rng.random() for _ in range(32))


def test_running_statistic_is_rejected(pages):
    class RunningMean:
        mean = 0

        def embed(self, page):
            self.mean = 0.8 * self.mean + 0.2 * compute_features(page)
            return compute_features(page) - self.mean

    with pytest.raises(MethodError, match="embedded before it"):
        writerbench.run(RunningMean, pages)


def test_global_variable_that_workers_do_not_receive_is_rejected(pages):
    Path("settings.py").write_text("ROW = 30\ndef describe(page): return page[ROW] < 9")
    Path("m.py").write_text(
        "import settings\nclass Net:\n    def __init__(self): settings.ROW = 11\n"
        "    def embed_pages(self, pages): return pages.map(settings.describe)"
    )
    with pytest.raises(MethodError, match="differs in a worker"):
        writerbench.run("m.py:Net", pages, jobs=2)
    assert writerbench.run("m.py:Net", pages, jobs=1)[0].scores["map"] == 1


def test_two_projects_can_have_modules_with_the_same_name(pages):
    for directory, row in (("a", 11), ("b", 30)):
        Path(directory).mkdir()
        Path(directory, "helper.py").write_text(f"def describe(page): return page[{row}] < 9")
        Path(directory, "m.py").write_text(
            "import helper\nclass Net:\n    def embed_pages(self, pages): return pages.map(helper.describe)"
        )
    first, second = writerbench.run(["a/m.py:Net", "b/m.py:Net"], pages, jobs=2)
    assert first.scores["map"] == 1 > 0.5 > second.scores["map"]


def add_draws_by_position(pages, rng):
    return embed_all(pages) + 0.3 * rng.normal(size=(len(pages), 3))


def draw_in_sorted_order(pages):
    order = embed_all(pages)[:, 0].argsort()
    return add_draws_by_position(pages[order.tolist()], np.random)[order.argsort()]


VALID_METHODS = {
    "evaluation mode": lambda pages: embed_with_network(pages, is_training=False),
    "half-precision rounding": lambda pages: embed_all(pages) * (1 + 0.004 * (len(pages) % 2)),
    "global generator": lambda pages: add_draws_by_position(pages, np.random),
    "sorted, drawn and restored": draw_in_sorted_order,
    "generator seeded on each call": lambda pages: add_draws_by_position(pages, np.random.default_rng(0)),
}


@pytest.mark.parametrize("name", VALID_METHODS)
def test_rounding_and_seeded_randomness_are_accepted_and_independent_of_the_cache(name, pages):
    method = create_batch_method(VALID_METHODS[name])
    writerbench.embed(method, pages, jobs=1)
    save_image(pages / "w0/new.png", draw_toy_page(0, 9))
    actual, expected = (writerbench.embed(method, pages, jobs=1, cache=cache).values for cache in (True, False))
    np.testing.assert_allclose(actual, expected, rtol=0.005)


def test_unseeded_randomness_is_accepted_with_a_warning(pages):
    with pytest.warns(WriterbenchWarning, match="not reproducible"):
        assert writerbench.run(lambda page: np.random.default_rng().normal(size=50), pages)[0].scores


def test_random_draws_are_independent_of_the_job_count(pages):
    class RandomCrops:
        def __init__(self, seed):
            self.rng, self.legacy_rng = np.random.default_rng(seed), np.random.RandomState(seed)
            self.python_rng, self.buffer = random.Random(seed), np.zeros(6)

        def draw_values(self, page):
            self.buffer[:3] = self.rng.random(), self.legacy_rng.rand(), self.python_rng.random()
            self.buffer[3:] = random.random(), np.random.rand(), cv2.randu(np.zeros(1), 0, 1)[0]  # noqa: NPY002
            return self.buffer

        def fit(self, pages):
            draws = [*pages.map(self.draw_values), *pages.map(self.draw_values)]
            self.offset = np.mean(draws, axis=0) + np.random.rand()  # noqa: NPY002

        def embed_pages(self, pages):
            return np.array(list(pages.map(self.draw_values))) + self.offset

    serial, parallel = (writerbench.embed(RandomCrops, pages, jobs=jobs, cache=False).values for jobs in (1, 2))
    np.testing.assert_array_equal(serial, parallel)
    assert len(np.unique(serial)) == serial.size


def test_torch_is_seeded_in_a_worker_that_imports_it_late(pages):
    Path("m.py").write_text(
        "def draw(page):\n    import torch\n    return torch.rand(3).numpy()\n"
        "class Net:\n    def embed_pages(self, pages): return pages.map(draw)"
    )
    serial, parallel = (writerbench.embed("m.py:Net", pages, jobs=jobs, cache=False).values for jobs in (1, 2))
    np.testing.assert_array_equal(serial, parallel)


def test_random_draws_depend_on_the_seed_and_not_on_other_pages(pages):
    method = create_batch_method(lambda pages: pages.map(lambda page: np.random.rand(3)))  # noqa: NPY002
    first, other_seed = (writerbench.embed(method, pages, seed=seed, cache=False).values for seed in (0, 1))
    save_image(pages / "w9/new.png", draw_toy_page(9, 0))
    np.testing.assert_array_equal(writerbench.embed(method, pages, cache=False).values[:-1], first)
    assert not np.isin(first, other_seed).any()


def test_random_draws_differ_between_epochs(pages):
    epochs = []

    class Augmenting:
        embed = staticmethod(embed_bar)

        def fit(self, pages):
            epochs.extend(list(pages.map(lambda page: random.random())) for _ in range(2))

    writerbench.run(Augmenting, pages, jobs=1)
    assert len({*epochs[0], *epochs[1]}) == 2 * 32
