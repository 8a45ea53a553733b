"""Find vectors that two sets share because one page is in both."""

from collections import Counter

import numpy as np

from writerbench_protocols.array_types import Floats

MIN_DISTINCT_VALUES = 8  # different pages do share short vectors and binary codes


def compute_row_hashes(vectors: Floats) -> list[int]:
    """Return a hash of each row of `vectors` that is the same in single and double precision."""
    with np.errstate(over="ignore"):
        return [hash(row.astype(np.float32).tobytes()) for row in vectors]


def find_copied_rows(first: Floats, second: Floats) -> list[tuple[int, int]]:
    """Return the pairs of a row of `first` and an equal row of `second` that chance cannot explain.

    Such a vector has many distinct values, and occurs only once in each set.
    """
    first_keys, second_keys = compute_row_hashes(first), compute_row_hashes(second)
    counts, second_rows = Counter(first_keys + second_keys), {key: row for row, key in enumerate(second_keys)}
    pairs = [(row, second_rows[key]) for row, key in enumerate(first_keys) if counts[key] == 2 and key in second_rows]
    return [
        (row, second_row)
        for row, second_row in pairs
        if len(np.unique(first[row])) >= MIN_DISTINCT_VALUES and np.allclose(first[row], second[second_row], 1e-7, 0)
    ]
