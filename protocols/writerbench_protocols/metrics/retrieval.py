"""Retrieval metrics. Each returns a (queries,) array: the exact expected score over all orders of tied pages."""

from functools import lru_cache

import numpy as np

from writerbench_protocols.array_types import Floats
from writerbench_protocols.ranking.relevant_ranks import RelevantRanks


def compute_hit_rate(ranks: RelevantRanks, cutoff: int) -> Floats:
    """Return the probability that at least one of the first `cutoff` pages is relevant (soft, ICDAR 2011)."""
    return compute_hit_rate_curve(ranks, cutoff)[:, -1]


def compute_hit_rate_curve(ranks: RelevantRanks, max_cutoff: int) -> Floats:
    """Return the (queries, max_cutoff) hit rates at the cutoffs 1 to `max_cutoff`: the CMC curve of each query."""
    first_groups = ranks.select_groups(ranks.relevant_before == 0)
    # The ranks of the first tie group are filled by drawing its pages without replacement.
    draw_counts = np.arange(max_cutoff) - first_groups.start[:, None]
    remaining_counts = first_groups.length[:, None] - draw_counts
    miss_probabilities = np.maximum(remaining_counts - first_groups.relevant_count[:, None], 0) / np.maximum(
        remaining_counts, 1
    )
    miss_probabilities[draw_counts < 0] = 1
    return 1 - miss_probabilities.cumprod(axis=1)


def compute_hard_hit_rate(ranks: RelevantRanks, cutoff: int) -> Floats:
    """Return the probability that all of the first `cutoff` pages are relevant (hard, ICDAR 2011)."""
    # Only the group that contains the cutoff counts, and only if every page before it is relevant.
    contains_cutoff = (ranks.start < cutoff) & (cutoff <= ranks.start + ranks.length)
    groups = ranks.select_groups(contains_cutoff & (ranks.start == ranks.relevant_before))
    draw_counts = cutoff - groups.start
    draw_indices = np.arange(draw_counts.max(initial=0))[:, None]
    hit_probabilities = np.maximum(groups.relevant_count - draw_indices, 0) / np.maximum(
        groups.length - draw_indices, 1
    )
    return groups.sum_per_query(np.prod(hit_probabilities, axis=0, where=draw_indices < draw_counts))


def compute_precision(ranks: RelevantRanks, cutoff: int) -> Floats:
    """Return precision@k: the relevant pages among the first `cutoff`, divided by `cutoff` (retrieval, CVL)."""
    draw_counts = np.clip(cutoff - ranks.start, 0, ranks.length)
    return ranks.sum_per_query(ranks.relevant_count * draw_counts / ranks.length) / cutoff


def compute_capped_precision(ranks: RelevantRanks, cutoff: int) -> Floats:
    """Return the hits within `cutoff`, divided by `min(cutoff, relevant pages)` (precision, HisFrag20)."""
    return compute_precision(ranks, cutoff) * cutoff / np.minimum(cutoff, ranks.relevant_total)


def compute_average_precision(ranks: RelevantRanks) -> Floats:
    """Return the average precision: the mean of the precision at each relevant page's rank.

    A relevant page is at each position k of its tie group with equal probability, and then expects
    `(k - 1) * fraction` of the group's other relevant pages before it. The mean over k of
    `(relevant_before + 1 + (k - 1) * fraction) / (start + k)` needs only harmonic numbers.
    """
    fraction = np.where(ranks.length > 1, (ranks.relevant_count - 1) / np.maximum(ranks.length - 1, 1), 1)
    precision = fraction + (ranks.relevant_before + 1 - fraction * (ranks.start + 1)) * compute_mean_reciprocals(ranks)
    return ranks.sum_per_query(precision * ranks.relevant_count) / ranks.relevant_total


def compute_reciprocal_rank(ranks: RelevantRanks) -> Floats:
    """Return 1 / the rank of the first relevant page."""
    first_groups = ranks.select_groups(ranks.relevant_before == 0)
    scores = compute_mean_reciprocals(first_groups)  # exact for a group with one relevant page
    has_several_relevant = first_groups.relevant_count > 1
    groups = np.column_stack([first_groups.start, first_groups.length, first_groups.relevant_count])[
        has_several_relevant
    ]
    scores[has_several_relevant] = [compute_first_hit_reciprocal(*group) for group in groups.tolist()]
    return scores


@lru_cache(maxsize=4096)
def compute_first_hit_reciprocal(start: int, length: int, relevant_count: int) -> float:
    """Return the expected reciprocal rank of the first hit in a tie group of `length` pages after rank `start`."""
    remaining_counts = np.arange(length, relevant_count - 1, -1)
    hit_probabilities = relevant_count / remaining_counts
    no_earlier_hit = np.append(1, np.cumprod(1 - hit_probabilities[:-1]))
    return float((no_earlier_hit * hit_probabilities / (start + length + 1 - remaining_counts)).sum())


def compute_ndcg(ranks: RelevantRanks, cutoff: int | None = None) -> Floats:
    """Return the sum of 1 / log2(1 + rank) over the relevant pages within `cutoff`, divided by its maximum."""
    discount_sums = compute_discount_sums(int(ranks.gallery_size.max()))[: cutoff + 1 if cutoff else None]
    end_sums = discount_sums.take(ranks.start + ranks.length, mode="clip")
    group_discounts = end_sums - discount_sums.take(ranks.start, mode="clip")
    dcg = ranks.sum_per_query(group_discounts * (ranks.relevant_count / ranks.length))
    return dcg / discount_sums.take(ranks.relevant_total, mode="clip")


def compute_mean_reciprocals(ranks: RelevantRanks) -> Floats:
    """Return the (groups,) mean of 1 / rank over the positions of each tie group."""
    ends = ranks.start + ranks.length
    harmonic_numbers = compute_harmonic_numbers(int(ends.max()).bit_length())
    return (harmonic_numbers[ends] - harmonic_numbers[ranks.start]) / ranks.length


@lru_cache
def compute_harmonic_numbers(bit_count: int) -> Floats:
    """Return `1 + 1/2 + ... + 1/n` for every n of up to `bit_count` bits."""
    return np.append(0, np.cumsum(1 / np.arange(1, 1 << bit_count)))


@lru_cache(maxsize=8)
def compute_discount_sums(max_rank: int) -> Floats:
    """Return `1/log2(2) + ... + 1/log2(n + 1)` for every n from 0 to `max_rank`."""
    return np.append(0, np.cumsum(1 / np.log2(np.arange(2, max_rank + 2))))
