"""Atanasiu's percentage-retrieved curve (recall against the fraction of the gallery) and its feature experiments.

Figure numbers refer to Atanasiu 2011, section IV.
"""

import numpy as np

from writerbench_protocols.array_types import Floats
from writerbench_protocols.ranking.relevant_ranks import RelevantRanks

GALLERY_FRACTIONS = np.linspace(0, 1, 101)
"""The fractions of the gallery at which a recall curve is stored."""


def compute_recall_curves(ranks: RelevantRanks) -> Floats:
    """Return the (queries, 101) expected recall at each of `GALLERY_FRACTIONS` (Fig. 3).

    A fractional cutoff counts that fraction of its last page, so a random ranking gives the diagonal.
    """
    hits = ranks.compute_expected_hits(ranks.gallery_size[:, None] * GALLERY_FRACTIONS)
    return hits / ranks.relevant_total[:, None]


def compute_full_recall_fractions(ranks: RelevantRanks) -> Floats:
    """Return the (queries,) expected rank of the last relevant page, as a fraction of the gallery size."""
    is_last = np.append(ranks.query_index[1:] != ranks.query_index[:-1], True)
    relevant_count, length = ranks.relevant_count[is_last], ranks.length[is_last]
    return (ranks.start[is_last] + relevant_count * (length + 1) / (relevant_count + 1)) / ranks.gallery_size


def compute_feature_rank_fractions(full_recall_fractions: Floats) -> Floats:
    """Return the (features, ranks) fraction of queries on which each feature ranks first, second and so on (Fig. 4).

    Features are ranked by the (features, queries) `full_recall_fractions`, smallest first. Tied features share their
    ranks equally.
    """
    better_counts = (full_recall_fractions[None] < full_recall_fractions[:, None]).sum(axis=1)[..., None]
    tied_counts = (full_recall_fractions[None] == full_recall_fractions[:, None]).sum(axis=1)[..., None]
    ranks = np.arange(len(full_recall_fractions))
    return (((better_counts <= ranks) & (ranks < better_counts + tied_counts)) / tied_counts).mean(axis=1)


def compute_oracle_curve(curves: Floats, full_recall_fractions: Floats) -> Floats:
    """Return the mean recall curve if each query used its best feature (Fig. 5), a choice that needs the labels.

    `curves` is (features, queries, points). The best feature has the smallest of the (features, queries)
    `full_recall_fractions`; tied features are averaged.
    """
    is_best = full_recall_fractions == full_recall_fractions.min(axis=0)
    return np.einsum("fq,fqs->s", is_best / is_best.sum(axis=0), curves) / curves.shape[1]
