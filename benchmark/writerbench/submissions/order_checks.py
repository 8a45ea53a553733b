"""Reject a file whose scores suggest a reversed ranking or another row order. Scores never decide how it is read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from writerbench.submissions.input_type import sample_evenly_spaced_indices
from writerbench.submissions.number_parser import is_row_index
from writerbench.submissions.parsed_submission import NPZ_EXAMPLE, ParsedSubmission
from writerbench.utils.errors import InputError
from writerbench.utils.logs import emit_warning
from writerbench_protocols.array_types import Indices
from writerbench_protocols.definitions.protocol import encode_labels
from writerbench_protocols.distances.base import Distances
from writerbench_protocols.metrics.query_scores import score_queries
from writerbench_protocols.ranking.task import RetrievalTask

MAX_SAMPLED_QUERIES = 500
RANDOM_RANK_STD = 12**-0.5  # of a page's rank in a random list, as a fraction of the list's length
MIN_SIGNIFICANT_Z_SCORE = 3.0  # standard errors
COMMON_SORT_KEYS: dict[str, Callable[[str], Any]] = {
    "as text": str,
    "as paths": lambda name: PurePosixPath(name).parts,
    "without case": str.casefold,
    "by file name": lambda name: PurePosixPath(name).name,
    "by number": lambda name: [int(text) if text.isdecimal() else text for text in re.split(r"(\d+)", name)],
}


def compute_sampled_scores(distances: Distances, task: RetrievalTask) -> tuple[float, float]:
    """Return the mAP of a sample of the queries of `task`, and the z-score of their ranks against chance."""
    queries = task.queries[~task.is_blank[task.queries]]
    if not len(queries):
        return 0.0, 0.0
    queries = queries[sample_evenly_spaced_indices(len(queries), MAX_SAMPLED_QUERIES)]
    sampled_task = replace(task, is_query=np.isin(np.arange(len(task.writer_ids)), queries))
    scores = score_queries(sampled_task, distances, ["map"]).scores_by_key
    independent_count = min(len(queries), task.relevant_counts[queries].sum() / 2)
    return scores["map"].mean(), (scores["curve_area"].mean() - 0.5) * independent_count**0.5 / RANDOM_RANK_STD


def check_ranking_direction(distances: Distances, task: RetrievalTask, input_type: str, is_specified: bool) -> None:
    """Raise `InputError` if `distances` rank far below chance; only warn if `input_type` was specified by the user.

    Similarities with a zeroed diagonal have the same structure as distances, and a ranked list may be worst first.
    """
    if compute_sampled_scores(distances, task)[1] < -MIN_SIGNIFICANT_Z_SCORE:
        cause = "in reverse order, this file ranks far above chance"
        if is_specified:
            emit_warning(f"{cause}; is --kind {input_type} correct?")
        elif input_type == "ranking":
            raise InputError(f"{cause}; list the best first, or pass --kind ranking to confirm the order")
        else:
            raise InputError(f"{cause}; pass --kind similarities if larger is closer, else --kind distances")


def check_row_order(distances: Distances, writers: Indices, alternative_orders: Mapping[str, Indices]) -> None:
    """Raise `InputError` if unnamed rows score better under one of `alternative_orders` than under `writers`."""
    is_query, original_scores = np.ones(len(writers), bool), None
    visited = {encode_labels(writers.tolist()).tobytes()}
    for description, alternative_writers in alternative_orders.items():
        writer_ids = encode_labels(alternative_writers.tolist())
        if writer_ids.tobytes() in visited:
            continue
        visited.add(writer_ids.tobytes())
        original_scores = original_scores or compute_sampled_scores(
            distances, RetrievalTask(writers, is_query, ~is_query)
        )
        mean_ap, z_score = compute_sampled_scores(distances, RetrievalTask(writer_ids, is_query, ~is_query))
        if mean_ap > original_scores[0] and z_score > MIN_SIGNIFICANT_Z_SCORE / 1.5:
            raise InputError(
                f"the rows have no page names, and match the pages {description} better than the order "
                f"in which they were read; name them, as with {NPZ_EXAMPLE}"
            )


def list_alternative_orders(submission: ParsedSubmission, writers: Indices) -> dict[str, Indices]:
    """Return the writer of each row under other plausible orders, if rows have no names or names like a row index."""
    page_names, orders = submission.resolver.names, {}
    if submission.names:
        if not (is_row_index(submission.names) and len(submission.names) == len(writers) == len(page_names)):
            return {}
        writers = encode_labels(submission.resolver.dataset.writers)
        orders["as the data set lists them"] = writers
    for description, sort_key in COMMON_SORT_KEYS.items():
        keys = list(map(sort_key, page_names))
        orders[f"sorted {description}"] = writers[sorted(range(len(keys)), key=keys.__getitem__)]
    return orders
