"""The pages that a method receives, and the validation of the vectors that it returns."""

import os

import numpy as np
import pytest

import writerbench
from support import embed_bar
from writerbench import MethodError


def test_pages_are_greyscale_and_shuffled_independently_of_their_names(toy_dataset):
    def record_bar_lengths():
        pages = []
        writerbench.run(lambda page: pages.append(page) or embed_bar(page), toy_dataset, cache=False)
        assert {(page.dtype, page.ndim) for page in pages} == {(np.dtype(np.uint8), 2)}
        return [int((page[11] == 0).sum()) for page in pages[-12:]]

    expected = record_bar_lengths()
    (toy_dataset / "w0").rename(toy_dataset / "z")
    assert record_bar_lengths() == expected != sorted(expected)


@pytest.mark.parametrize(
    ("output", "message"),
    [([np.nan, 1], "NaN.*png"), (np.ones((2, 2)), r"png gave shape \(2, 2\)"), (None, "None"), ([], "shape")],
)
def test_invalid_vector_is_rejected_on_the_probe_pages(output, message, toy_dataset):
    calls = []
    with pytest.raises(MethodError, match=message):
        writerbench.run(lambda page: calls.append(1) or output, toy_dataset)
    assert len(calls) <= 3


@pytest.mark.parametrize(
    ("alter_vectors", "message"),
    [(lambda vectors: vectors[1:], "2 vectors for 3"), (lambda vectors: 2 * vectors, "more than 3")],
)
def test_embed_pages_must_return_one_vector_per_page(alter_vectors, message, toy_dataset):
    class BatchMethod:
        def embed_pages(self, pages):
            return alter_vectors([embed_bar(page) for page in pages])

    with pytest.raises(MethodError, match=message):
        writerbench.run(BatchMethod, toy_dataset)


def test_vectors_must_have_equal_length(toy_dataset):
    with pytest.raises(MethodError, match="values, but other pages"):
        writerbench.run(lambda page: np.ones((page[11] == 0).sum()), toy_dataset)


def test_worker_crash_fails_only_its_method(toy_dataset):
    parent_pid, messages = os.getpid(), []

    class CrashingMethod:
        def embed_pages(self, pages):
            return pages.map(lambda page: embed_bar(page) if os.getpid() == parent_pid else os._exit(1))

    results = writerbench.run(
        [CrashingMethod, "hinge"], toy_dataset, jobs=2, on_failure=lambda _, error: messages.append(str(error))
    )
    assert "worker died" in messages[0]
    assert [bool(result.scores) for result in results] == [False, True]
