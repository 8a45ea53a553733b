"""The classes of `writerbench_protocols` that `writerbench` exports, for plug-in data sets and metrics."""

from writerbench_protocols.definitions.protocol import Protocol, Published
from writerbench_protocols.metrics.registry import RetrievalMetric
from writerbench_protocols.ranking.relevant_ranks import RelevantRanks

__all__ = ["Protocol", "Published", "RelevantRanks", "RetrievalMetric"]
