"""Score leaderboard entries from their data, with the labels in an export's key."""

from collections.abc import Iterator

import numpy as np

from writerbench.datasets.dataset import Dataset
from writerbench.datasets.samples import Sample
from writerbench.evaluation.distances import create_precomputed_distances
from writerbench.evaluation.scorer import RunMetadata, Scorer
from writerbench.leaderboard.board import PAGES_FILE_NAME, Board
from writerbench.leaderboard.entry import Entry
from writerbench.methods.run_key import RunKey
from writerbench.results.schema import Provenance, Result, TrainingProvenance
from writerbench.utils.errors import InputError
from writerbench_protocols.array_types import Floats, Indices
from writerbench_protocols.distances.base import Distances


class EntryScorer:
    """Scores entries on every protocol of `dataset`, which is loaded from the key. All entries share its splits."""

    def __init__(self, board: Board, dataset: Dataset) -> None:
        if sorted(dataset.names) != sorted(board.page_names):
            raise InputError(
                f"the key has other pages than {PAGES_FILE_NAME}; use the key that the board was created with"
            )
        self.config = board.config
        self.scorers = [Scorer(split) for split in dataset.create_splits()]
        row_by_opaque_name = {name: row for row, name in enumerate(board.page_names)}
        self.row_by_name = {name: row_by_opaque_name[opaque_name] for name, opaque_name in dataset.opaque_names.items()}

    def get_rows(self, samples: list[Sample]) -> Indices:
        """Return the row of each of `samples` in an entry's data."""
        return np.array([self.row_by_name[sample.name] for sample in samples])

    def create_distances(self, entry: Entry, values: Floats, scorer: Scorer) -> Distances:
        """Return the distances among the samples of `scorer`, from the embeddings or the matrix `values` of `entry`."""
        if entry.metric:
            return scorer.create_distances(values[self.get_rows(scorer.non_blank_samples)], entry.metric)
        rows = self.get_rows(list(scorer.split.samples))
        return create_precomputed_distances(lambda queries: values[np.ix_(rows[queries], rows)], scorer.public_names)

    def score_entry(self, entry: Entry, values: Floats) -> Iterator[Result]:
        """Yield the redacted result of `entry` on each protocol.

        A re-ranked entry is not scored where a query's gallery excludes other samples, as it has used those.
        """
        training = TrainingProvenance(
            declared="; ".join(entry.training_data) or ("test pages" if entry.saw_test else "none"),
            saw_test=entry.saw_test,
            outside_data=entry.has_outside_data(self.config.contest_training_data),
        )
        provenance = Provenance(
            origin=entry.name, asked_as=entry.name, submitted=True, metric=entry.metric or entry.kind
        )
        run = RunMetadata(RunKey(entry.name), training, provenance, entry.reranked)
        scorers = [scorer for scorer in self.scorers if not (entry.reranked and scorer.split.has_exclusion_groups)]
        if not scorers:
            raise InputError(
                "reranked: this contest excludes related samples from each query, and re-ranking uses them"
            )
        for scorer in scorers:
            scorer.verification = self.config.verification and entry.kind != "ranking"
            yield scorer.score_distances(run, self.create_distances(entry, values, scorer))
