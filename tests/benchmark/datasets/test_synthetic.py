"""The built-in synthetic data set."""

import numpy as np

from writerbench import evaluate, load
from writerbench.datasets import synthetic


def test_synthetic_training_and_test_writers_are_disjoint(synthetic_dataset):
    dataset = load(synthetic_dataset)
    training_writers = {sample.writer for sample in dataset.training_samples}
    assert (len(set(dataset.writers)), len(training_writers)) == (20, 24)
    assert training_writers.isdisjoint(dataset.writers)


def test_synthetic_stroke_width_does_not_identify_the_writer(synthetic_dataset):
    dataset = load(synthetic_dataset)
    stroke_widths = [(page < 128).sum() / np.count_nonzero(np.diff(page)) for page in dataset.pages]
    assert evaluate(stroke_widths, dataset.writers, "euclidean").scores["soft@1"] < 0.2


def test_synthetic_page_is_rendered_again_if_corrupt(monkeypatch):
    monkeypatch.setattr(synthetic, "PAGES", synthetic.PAGES[:2])
    page = synthetic.ensure_synthetic_directory() / "test" / "001-1.png"
    original_bytes = page.read_bytes()
    page.write_bytes(b"damaged")
    synthetic.ensure_synthetic_directory()
    assert page.read_bytes() == original_bytes
    assert {path.suffix for path in page.parents[1].rglob("*") if path.is_file()} == {".png"}
