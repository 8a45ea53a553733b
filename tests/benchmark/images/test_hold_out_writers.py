"""`hold_out` splits pages by writer, independently of their order."""

import pytest

import writerbench
from support import embed_bar, write_toy_dataset


@pytest.fixture
def dataset(tmp_path):
    return writerbench.load(write_toy_dataset(tmp_path / "pages", range(10)))


def test_hold_out_returns_writer_disjoint_labelled_splits(dataset):
    training, validation = writerbench.hold_out(dataset.pages, dataset.writers, share=0.3)
    assert (len(set(validation.writers)), len(training.pages)) == (3, 21)
    assert set(training.writers).isdisjoint(validation.writers)
    assert writerbench.evaluate([embed_bar(page) for page in validation.pages], validation.writers).scores["map"] == 1


def test_hold_out_selects_same_writers_in_any_page_order(dataset):
    _, validation = writerbench.hold_out(dataset.pages, dataset.writers, share=0.3)
    _, reversed_validation = writerbench.hold_out(dataset.pages[::-1], dataset.writers[::-1], share=0.3)
    assert set(reversed_validation.writers) == set(validation.writers)
