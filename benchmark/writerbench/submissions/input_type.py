"""Infer the input type of a submitted table from its structure, never its scores. An ambiguous one needs `--kind`."""

import numpy as np

from writerbench.submissions.parsed_submission import ParsedSubmission
from writerbench.utils.errors import InputError
from writerbench_protocols.array_types import Floats, Indices

INPUT_TYPES = ("embeddings", "distances", "similarities", "ranking")
MAX_SAMPLED_ROWS = 100
MIN_PAGES_FOR_SHAPE_CHECKS = 8  # with fewer, a table may be square or sorted by chance
RELATIVE_TOLERANCE = 1e-3  # relative to the largest value; the rounding error of half precision on a diagonal
MIN_SIMILARITY_Z_SCORE = 4.0
ARGSORT_ERROR = "each row lists indices, as from argsort; save the distances, or ranked lists of all names as text"
INPUT_TYPE_HINT = "specify --kind embeddings, --kind distances or --kind similarities"


def sample_evenly_spaced_indices(count: int, max_count: int = MAX_SAMPLED_ROWS) -> Indices:
    """Return at most `max_count` evenly spaced indices from 0 to `count - 1`, including both."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)


def infer_input_type(submission: ParsedSubmission, specified_type: str | None) -> str:
    """Return `specified_type` if the structure of `submission` allows it, or else the only type that it allows."""
    resolver, width = submission.resolver, submission.width
    if submission.is_ranking:
        return "ranking"
    if specified_type == "ranking":
        raise InputError("--kind ranking needs a text file of names, best first; in this format, save the distances")
    if specified_type == "embeddings" or (submission.metadata and not specified_type):
        return "embeddings"
    if submission.columns is not None and resolver.is_query[submission.pages].all():
        if not specified_type:
            raise InputError(
                "a query-by-gallery matrix has no diagonal to infer its kind from; "
                "pass --kind distances or --kind similarities"
            )
        return specified_type
    row_count, page_count = len(submission.pages), len(resolver.names)
    rows = submission.read_rows(sample_evenly_spaced_indices(row_count))
    has_integer_column = width == row_count + 1 and is_integer_valued(np.nan_to_num(rows[:, 0]))
    if width == row_count or has_integer_column:
        return infer_matrix_type(submission, specified_type)
    if is_argsort_output(rows, max(row_count, page_count)):
        raise InputError(f"{ARGSORT_ERROR}; if they are features, pass --kind embeddings")
    if specified_type or submission.columns is not None:
        raise InputError(f"a matrix must have a column for each row, got shape {row_count} x {width}")
    if width < MIN_PAGES_FOR_SHAPE_CHECKS:
        return "embeddings"
    if abs(width - row_count) <= 1 or width in (page_count, (~resolver.is_query).sum()):
        raise InputError(
            f"{row_count} rows of {width} values look like a matrix with missing rows or columns; "
            "add them, or pass --kind embeddings"
        )
    if any((sign * np.diff(rows) > 0).mean() > 0.99 for sign in (1, -1)):
        raise InputError(
            "each row is sorted, like the distances to a page's nearest neighbours; "
            "save the distances to all pages, unsorted, or pass --kind embeddings"
        )
    return "embeddings"


def infer_matrix_type(submission: ParsedSubmission, specified_type: str | None) -> str:
    """Return `specified_type` or "distances" for a square `submission`. Raise `InputError` if it is ambiguous.

    It counts as distances if no value is negative, and its diagonal is lowest or is masked with a large constant.
    """
    pages, row_indices = submission.test_pages, sample_evenly_spaced_indices(len(submission.test_pages))
    rows = submission.read_block(pages[row_indices], pages)
    on_diagonal = row_indices[:, None] == np.arange(len(pages))
    diagonal, off_diagonal = rows[on_diagonal], rows[~on_diagonal].reshape(len(rows), -1)
    tolerance = RELATIVE_TOLERANCE * np.abs(off_diagonal[np.isfinite(off_diagonal)]).max(initial=0)
    is_lowest = not (diagonal > np.fmin.reduce(off_diagonal, axis=1) + tolerance).any()
    is_highest = bool((diagonal >= np.fmax.reduce(off_diagonal, axis=1) - tolerance).all())
    is_constant = bool(np.allclose(diagonal, diagonal[0], rtol=0, atol=tolerance, equal_nan=True))
    reject_triangular_matrix(rows, row_indices)
    if not (is_lowest or is_highest or is_constant):
        if is_argsort_output(rows, len(submission.pages)):
            raise InputError(ARGSORT_ERROR)
        if (np.abs(off_diagonal).min(axis=1) <= tolerance / 1000).mean() > 0.9 and (off_diagonal > 0).mean() > 0.7:
            raise InputError("each row has its zero off the diagonal; put the columns in the order of the rows")
    if specified_type:
        return specified_type
    is_masked = is_constant and diagonal[0] > 2 * np.fmax.reduce(off_diagonal, axis=None) + tolerance
    if is_highest and not (is_masked or is_lowest):
        raise InputError(f"the diagonal is highest, as with similarities, which rank in reverse; {INPUT_TYPE_HINT}")
    if (is_lowest or is_masked) and not (off_diagonal < -tolerance).any() and not (diagonal < -tolerance).any():
        if compute_triangle_balance(rows[:, row_indices]) > MIN_SIMILARITY_Z_SCORE:
            raise InputError(f"the table is more consistent as similarities than as distances; {INPUT_TYPE_HINT}")
        return "distances"
    raise InputError(
        "a square table is read as distances only if no value is negative and its diagonal is lowest; "
        f"{INPUT_TYPE_HINT}"
    )


def compute_triangle_balance(matrix: Floats) -> float:
    """Return a z-score that is positive if `matrix` holds similarities, and negative for distances.

    Two pages that are both close to a third are close to each other. So around a triangle, the product of
    three centred values has the sign of closeness. The diagonal is ignored.
    """
    off_diagonal = ~np.eye(len(matrix), dtype=bool)
    _, value_indices, counts = np.unique(matrix[off_diagonal], return_inverse=True, return_counts=True)
    ranks = np.full(matrix.shape, np.nan)
    ranks[off_diagonal] = (counts.cumsum() - counts / 2)[value_indices]
    if len(matrix) < MIN_PAGES_FOR_SHAPE_CHECKS or len(counts) == 1:
        return 0.0
    for axis in (0, 1):
        ranks -= np.nanmean(ranks, axis=axis, keepdims=True)
    centred = np.nan_to_num(ranks / (np.nanstd(ranks) + 1e-9))
    return float(np.trace(centred @ centred @ centred) / (6 * len(matrix) ** 3) ** 0.5)


def reject_triangular_matrix(rows: Floats, row_indices: Indices) -> None:
    """Raise `InputError` if exactly one triangle of a square matrix is constant. `rows` are its `row_indices`."""
    columns = np.arange(rows.shape[1])
    triangles = [rows[row_indices[:, None] > columns], rows[row_indices[:, None] < columns]]
    is_constant = [len(np.unique(triangle)) == 1 for triangle in triangles]
    if rows.shape[1] > 3 and is_constant[0] != is_constant[1]:
        raise InputError("the matrix is triangular: one triangle is empty; fill it with the transpose of the other")


def is_argsort_output(rows: Floats, page_count: int) -> bool:
    """Return whether each of `rows` has distinct indices up to `page_count`, as from `argsort` or a k-NN search."""
    if min(len(rows), page_count) < MIN_PAGES_FOR_SHAPE_CHECKS or rows.shape[1] < 2 or not is_integer_valued(rows):
        return False
    has_many_indices = len(np.unique(rows)) >= min(page_count, len(rows)) / 2
    return bool(
        rows.min() >= 0 and rows.max() <= page_count and has_many_indices and (np.diff(np.sort(rows)) > 0).all()
    )


def is_integer_valued(values: Floats) -> bool:
    """Return whether all `values` are integers, whatever their dtype."""
    return bool((values == values.round()).all())
