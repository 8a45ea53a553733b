"""Find the queries with the lowest average precision, and the pages that they retrieved and missed."""

import numpy as np

from writerbench.datasets.evaluation_split import EvaluationSplit
from writerbench.results.schema import FailureCase, PageReference, RankedPageReference
from writerbench_protocols.array_types import Floats, Indices
from writerbench_protocols.distances.base import Distances

FAILURE_CASE_COUNT = 3
MATCH_COUNT, MISSED_MATCH_COUNT = 5, 3


def find_failure_cases(
    split: EvaluationSplit, distances: Distances, queries: Indices, average_precisions: Floats
) -> list[FailureCase]:
    """Return the non-blank `queries` with the lowest `average_precisions` below 1, at most one for each writer."""
    order = np.argsort(average_precisions, kind="stable")
    order = order[(average_precisions[order] < 1) & ~split.task.is_blank[queries[order]]]
    _, first_by_writer = np.unique(split.task.writer_ids[queries[order]], return_index=True)
    worst = order[np.sort(first_by_writer)[:FAILURE_CASE_COUNT]]
    return [create_failure_case(split, distances, queries[index], average_precisions[index]) for index in worst]


def create_failure_case(
    split: EvaluationSplit, distances: Distances, query: int, average_precision: float
) -> FailureCase:
    """Return `query` with its nearest gallery pages, and the nearest relevant pages that are not among those."""

    def describe_page(page: int) -> dict[str, str]:
        """Return the name of `page`, and the label that decides its relevance."""
        return {"name": split.samples[page].name, "writer": split.protocol.get_target(split.samples[page])}

    task = split.task
    gallery = np.flatnonzero(task.is_in_gallery(query, np.arange(len(split.samples))))
    nearest = distances.find_nearest_pages(query, gallery, MATCH_COUNT)
    relevant = gallery[(task.writer_ids[gallery] == task.writer_ids[query]) & ~np.isin(gallery, nearest)]
    missed = distances.find_nearest_pages(query, relevant, MISSED_MATCH_COUNT)
    ranks = distances.compute_ranks(query, gallery, missed)
    return FailureCase(
        **describe_page(query),
        average_precision=average_precision,
        matches=[PageReference(**describe_page(page)) for page in nearest],
        missed=[
            RankedPageReference(**describe_page(page), rank=rank) for page, rank in zip(missed, ranks, strict=True)
        ],
    )
