"""The method interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from writerbench.images.pixels import Page
from writerbench.utils.errors import InputError
from writerbench_protocols.array_types import Floats
from writerbench_protocols.distances.pairwise import DISTANCE_CLASSES

DistanceSpec = str | Callable[[Floats, Floats], Any]
"""The name of a distance, or a function from (A, D) and (B, D) embeddings to (A, B) distances."""


class Method(Protocol):
    """The interface of a method for `run`. Inheriting from it is optional, and a plain function serves as `embed`.

    A method has `embed`, or else `embed_pages`. Every other member is optional:

    embed_pages(pages):
        Return a vector for each of `Pages`, in order. Each must depend on its page alone, which is verified on a few.
    fit(pages), fit(pages, writers), fit(pages, writers=None):
        Train from scratch: without labels, with labels, or with labels if there are any. See also `hold_out`.
    state(), restore(state):
        Return and load named arrays or tensors, so that a fit can be cached and saved. Each keeps its type.
    metric:
        "cosine" (the default), "euclidean", "manhattan", "chi2", or a function from (A, D) and (B, D)
        embeddings to (A, B) distances.
    rerank(embeddings):
        Return new embeddings, computed from those of all test pages. It adds the result `<name>+rerank`.
    colour:
        True to receive RGB pages.
    features:
        A `Feature` for each column of the embedding.
    describe(words, embeddings):
        Return the distance of each page from the description `words`, for `search --describe`.
    trained_on:
        A description of the data that the method was pretrained on.
    tuned_on:
        The names of the protocols that its design was tuned on.
    cache_key:
        Text that changes with anything that only `fit` reads. Without it, a fit is never reused.

    A constructor receives `seed`, `device` and a `checkpoints` directory if it has parameters of those names.
    """

    def embed(self, page: Page) -> Any:
        """Return a vector (a list, array or tensor) for `page`, a uint8 image with dark ink on a light background."""


@dataclass(frozen=True)
class Feature:
    """One interpretable column of an embedding, which is also scored alone and has its own curve.

    Attributes:
        name: The name in figures and tables.
        meaning: A one-line description, for `writerbench profile`.
        metric: The distance between the column's values, specified as for `Method.metric`.
        own_row: Whether the leaderboard also lists this feature alone, as `<method>:<name>`.
    """

    name: str
    meaning: str = ""
    metric: DistanceSpec = "euclidean"
    own_row: bool = False


def validate_distance(metric: Any) -> DistanceSpec:
    """Return `metric` if it is a distance's name or a callable. Raise `InputError` otherwise."""
    if callable(metric) or (isinstance(metric, str) and metric in DISTANCE_CLASSES):
        return metric
    raise InputError(f"unknown metric {metric!r}; use {', '.join(DISTANCE_CLASSES)} or a function of two matrices")
