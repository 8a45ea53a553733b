"""Find the columns of submitted embeddings that hold a row index or the writers' labels."""

from collections.abc import Sequence

import numpy as np

from writerbench.submissions.input_type import is_integer_valued
from writerbench.submissions.parsed_submission import format_columns
from writerbench.utils.errors import InputError
from writerbench_protocols.array_types import Floats, Indices

MIN_INDEX_ROWS = 6  # with fewer, a column may look like a row index by chance
MIN_INDEX_ROWS_AMONG_INTEGERS = 20  # applies if most other columns are integers too
MIN_REPEATED_PAGES = 3
MAX_COARSE_LEVELS = 16
MAX_SAMPLED_PAIRS, MAX_PEER_COLUMNS = 2000, 2000
MAX_RANGE_RATIO = 3
SIGNIFICANCE = 1e-3


def reject_label_columns(vectors: Floats, writers: Indices, header: Sequence[str]) -> None:
    """Raise `InputError` if a column of `vectors`, whose rows are in file order, is a row index or a writer code."""
    checks = {
        "is a row index": find_row_index_columns(vectors),
        "encodes the writers": find_writer_code_columns(vectors, writers),
    }
    for cause, columns in checks.items():
        if columns:
            names = format_columns(columns, header)
            raise InputError(f"the column {names} of the values {cause} and is not a feature; remove it")


def find_row_index_columns(vectors: Floats) -> list[int]:
    """Return the columns of `vectors` that are evenly spaced, or an integer index: shuffled, filtered or restarting."""
    row_count, first_rows = len(vectors), vectors[:100].astype(np.float64)
    if row_count < MIN_INDEX_ROWS:
        return []
    is_integer, steps = (first_rows == first_rows.round()).all(axis=0), np.diff(first_rows, axis=0)
    is_regular = (np.ptp(steps, axis=0) <= 1e-3 * np.abs(steps[0])) & (steps[0] != 0)
    is_distinct = (np.diff(np.sort(first_rows, axis=0), axis=0) > 0).all(axis=0)
    has_few_integers, has_many_rows = is_integer.mean() <= 0.5, row_count >= MIN_INDEX_ROWS_AMONG_INTEGERS
    if has_few_integers and has_many_rows:  # an index may restart, such as 1, 2, 3, 4 for each writer
        is_restart = first_rows[1:] == first_rows.min(axis=0)
        is_regular |= ((steps == 1) | is_restart).all(axis=0) & ((steps == 1).mean(axis=0) > 0.4)

    def is_integer_index(values: Floats) -> bool:
        """Return whether `values` are distinct integers that are sorted or have few gaps."""
        if len(np.unique(values)) < row_count or not is_integer_valued(values):
            return False
        is_sorted = abs(np.sign(np.diff(values)).sum()) == row_count - 1
        is_dense = np.ptp(values) < (4 * row_count if has_few_integers else row_count)
        return bool((is_sorted or is_dense) and (has_few_integers or has_many_rows))

    candidates = np.flatnonzero(is_regular | (is_integer & is_distinct)).tolist()
    return [column for column in candidates if is_regular[column] or is_integer_index(vectors[:, column])]


def find_writer_code_columns(vectors: Floats, writers: Indices) -> list[int]:
    """Return the columns of `vectors` that are constant within `writers` and differ between them, beyond chance.

    Binary codes, counts and one-hot vectors have such columns too, but then their other columns are nearly constant.
    If all of several columns are constant, none is returned: the score is then perfect, which the user will notice.
    """
    _, first_rows, writer_ids = np.unique(writers, return_index=True, return_inverse=True)
    rows = np.flatnonzero(first_rows[writer_ids] != np.arange(len(writers)))
    references, constant_columns = first_rows[writer_ids[rows]], np.arange(vectors.shape[1])
    for start in range(0, len(rows), 100):
        block = slice(start, start + 100)
        is_equal = (
            vectors[np.ix_(rows[block], constant_columns)] == vectors[np.ix_(references[block], constant_columns)]
        )
        constant_columns = constant_columns[is_equal.all(axis=0)]
    if len(rows) < MIN_REPEATED_PAGES or not len(constant_columns) or len(constant_columns) == vectors.shape[1] > 1:
        return []
    codes = vectors[np.ix_(np.unique(references), constant_columns)]
    candidates = constant_columns[np.ptp(codes, axis=0) > 0]
    sampled = np.linspace(0, len(rows) - 1, min(len(rows), MAX_SAMPLED_PAIRS)).astype(int)
    other_columns = np.setdiff1d(np.arange(vectors.shape[1]), constant_columns)[:MAX_PEER_COLUMNS]
    pairs = np.stack([vectors[np.ix_(side[sampled], [*candidates, *other_columns])] for side in (rows, references)])
    candidate_pairs, other_pairs = np.split(pairs, [len(candidates)], axis=2)
    is_coarse = len(np.unique(vectors[:100, :100])) <= MAX_COARSE_LEVELS or (pairs == pairs.round()).all()
    if is_coarse and len(np.unique(codes, axis=0)) <= max(1, len(codes) // 2):
        return []  # together these columns distinguish few writers
    return list(candidates[compute_expected_chance_matches(candidate_pairs, other_pairs) < SIGNIFICANCE].tolist())


def count_levels(pairs: Floats) -> Indices:
    """Return the number of distinct values in each column of `pairs`, which is (2, pairs of pages, columns)."""
    return np.asarray(1 + (np.diff(np.sort(np.vstack(list(pairs)), axis=0), axis=0) != 0).sum(axis=0))


def count_agreements(pairs: Floats) -> tuple[Indices, Indices]:
    """Return for each column the number of `pairs` with a value other than its median, and of equal ones of those."""
    is_active = (pairs != np.quantile(pairs, 0.5, axis=(0, 1), method="lower")).any(axis=0)
    return is_active.sum(axis=0), (is_active & (pairs[0] == pairs[1])).sum(axis=0)


def compute_expected_chance_matches(candidates: Floats, others: Floats) -> Floats:
    """Return for each of `candidates` how many columns like `others` would be expected to agree as often as it does.

    Both are (2, pairs of one writer's pages, columns). Columns with far fewer levels or a far smaller
    range than a candidate are unlike it.
    """
    if not (candidates.size and others.size):
        return np.zeros(candidates.shape[2])
    (active_counts, agreement_counts), level_counts = count_agreements(others), count_levels(others)
    # A column of distinct values never agrees, so it is no evidence of chance.
    has_ties = level_counts <= 0.5 * others[..., 0].size
    expected_counts = []
    ranges, candidate_ranges = np.ptp(others, axis=(0, 1)), np.ptp(candidates, axis=(0, 1))
    for pair_count, level_count, value_range in zip(
        count_agreements(candidates)[0], count_levels(candidates), candidate_ranges, strict=True
    ):
        is_peer = has_ties & (2 * level_counts >= level_count) & (MAX_RANGE_RATIO * ranges >= value_range)
        rates = (agreement_counts[is_peer] + 0.5) / (active_counts[is_peer] + 1)
        expected_counts.append(float((rates**pair_count).sum()))
    return np.array(expected_counts)
