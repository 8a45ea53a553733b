"""A labelled set of 60 embeddings, and helpers that write and score it as a submitted file."""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import writerbench

RNG = np.random.default_rng(0)
WRITERS = np.arange(60) // 4
NAMES = [f"page-{number}.png" for number in range(60)]
VECTORS = (RNG.normal(size=(15, 6))[WRITERS] + 0.7 * RNG.normal(size=(60, 6))).round(4)
PERMUTATION = RNG.permutation(60)
MATRIX = cdist(VECTORS, VECTORS, "cosine")
RANKINGS = [[NAMES[page] for page in np.argsort(row) if page != query] for query, row in enumerate(MATRIX)]
EXPECTED_SCORES = writerbench.evaluate(VECTORS, WRITERS).scores


def format_lines(rows, names=NAMES, delimiter=","):
    """Return a line of text for each of `rows`, starting with its name."""
    return [delimiter.join([name, *map(str, row)]) for name, row in zip(names, rows, strict=True)]


def write_labels(writers=WRITERS, names=NAMES):
    """Write `truth.csv` in the working directory."""
    Path("truth.csv").write_text("".join(f"{name},{writer}\n" for name, writer in zip(names, writers, strict=True)))


def score_file(file, **options):
    """Return the scores of `file` against `truth.csv`."""
    return writerbench.score("truth.csv", file, **options)[0].scores


def score_lines(lines, **options):
    """Write `lines` to `file.csv`, and return its scores."""
    Path("file.csv").write_bytes("\n".join(lines).encode())
    return score_file("file.csv", **options)
