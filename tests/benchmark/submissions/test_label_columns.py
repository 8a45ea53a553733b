"""A row index or a writer code among the features is rejected, and real features are accepted."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import writerbench
from submission_data import NAMES, PERMUTATION, VECTORS, WRITERS, format_lines, score_file, score_lines, write_labels
from writerbench import InputError

LABEL_COLUMNS = {
    "row index": np.arange(60),
    "shuffled index": PERMUTATION + 1,
    "filtered index": np.cumsum(np.random.default_rng(1).integers(1, 30, 60)),
    "scaled index": np.linspace(0, 1, 60),
    "index within each writer": np.arange(60) % 4 + 1,
    "codes for groups of writers": WRITERS // 5,
    "codes": (WRITERS * 7) % 15,
    "scaled codes": WRITERS / 14,
    "one-hot codes": np.eye(15)[WRITERS],
}
DISCRETE_FEATURES = {
    "binary codes": lambda signal, rng: signal > 0,
    "signs": lambda signal, rng: np.sign(signal),
    "sparse counts": lambda signal, rng: rng.poisson(np.exp(2 * signal - 4)),
    "normalised counts": lambda signal, rng: (counts := np.floor(signal.clip(0))) / (1 + counts.sum(axis=1)[:, None]),
    "one-hot clusters": lambda signal, rng: np.eye(signal.shape[1])[signal.argmax(axis=1)],
}


@pytest.mark.parametrize("suffix", ["csv", "npy", "npz"])
@pytest.mark.parametrize("column", LABEL_COLUMNS)
def test_score_rejects_row_index_or_writer_code(column, suffix):
    values = np.column_stack([VECTORS[:, :3], LABEL_COLUMNS[column], VECTORS[:, 3:]])
    Path("file.csv").write_text("\n".join(format_lines(values)))
    np.save("file.npy", values)
    np.savez("file.npz", names=NAMES, values=values.astype(np.float32))
    with pytest.raises(InputError, match=r"number 4.* (is a row index|encodes the writers)"):
        score_file(f"file.{suffix}", kind="embeddings")


def test_score_rejects_writer_code_among_small_integer_features():
    rng, writers = np.random.default_rng(0), np.arange(20) // 2
    codes = (rng.normal(size=(10, 16, 8))[writers] + rng.normal(size=(20, 16, 8))).argmax(axis=2)
    write_labels(writers, NAMES[:20])
    with pytest.raises(InputError, match="number 17 of the values encodes the writers"):
        score_lines(format_lines(np.column_stack([codes, 100 * writers]), NAMES[:20]), kind="embeddings")


@pytest.mark.parametrize("seed", range(10))
def test_score_accepts_features_of_any_dtype_without_kind(seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(15, 200))[WRITERS] + rng.normal(size=(60, 200))
    mixed = np.column_stack([signal, rng.integers(0, 99_999, 60), np.zeros(60)])
    for values in (signal > 0, (10 * signal).astype(np.int8), rng.poisson(np.exp(signal)), signal.clip(2), mixed):
        assert score_lines(format_lines(values + 0)) == pytest.approx(writerbench.evaluate(values, WRITERS).scores)


@pytest.mark.parametrize("feature_type", DISCRETE_FEATURES)
@pytest.mark.filterwarnings("ignore::writerbench.WriterbenchWarning")
def test_score_accepts_discrete_features_of_accurate_method(feature_type):
    rng = np.random.default_rng(0)
    for pages_per_writer, width, noise in itertools.product((2, 4), (64, 512), (0.1, 0.3, 0.8)):
        writers = np.arange(60) // pages_per_writer
        signal = rng.normal(size=(30, width))[writers] + noise * rng.normal(size=(60, width))
        values = DISCRETE_FEATURES[feature_type](signal, rng).astype(float)
        write_labels(writers)
        expected = writerbench.evaluate(values, writers).scores
        assert score_lines(format_lines(values), kind="embeddings") == pytest.approx(expected)
