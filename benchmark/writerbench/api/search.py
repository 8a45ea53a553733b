"""`search`: rank an archive's pages by similarity to an example, or by a description."""

import numpy as np

from writerbench.images.context import RunContext
from writerbench.images.image_file import validate_ink
from writerbench.indexing.corpus import Corpus, fit_on_corpus
from writerbench.indexing.query import (
    DEFAULT_DESCRIPTION_METHOD,
    DEFAULT_EXAMPLE_METHOD,
    Region,
    load_example,
    run_query,
)
from writerbench.indexing.search_index import SearchIndex
from writerbench.indexing.search_results import SearchResults
from writerbench.indexing.vector_file import CorruptIndexError
from writerbench.methods.spec import MethodSpec
from writerbench.runner.training import build_method
from writerbench.utils.errors import InputError
from writerbench.utils.filesystem import AnyPath


def search(
    folder: AnyPath,
    like: AnyPath | None = None,
    *,
    describe: str | None = None,
    method: object = None,
    region: Region | None = None,
    top: int = 10,
    refit: bool = False,
    jobs: int | None = None,
    ink: str | None = None,
) -> SearchResults:
    """Rank the pages of an archive. The method is fitted on it once, and later searches embed only new pages.

    Args:
        folder: Any directory of pages; or a data set as for `load`, whose hits then have writer labels.
        like: The example: an image, or one page of a file, as "letter.pdf#2". It is excluded from the hits.
        describe: Instead of `like`, words such as "right-slanted, round".
        method: The method, as for `run`. By default "contour-vlad", or "orientation-features" with `describe`.
        region: The region of `like` to search by: left, top, width and height in pixels.
        top: The maximum number of hits.
        refit: Whether to fit the method again, as after many pages have changed.
        jobs: The number of worker processes; by default, one for each core.
        ink: The ink polarity, as for `load`.

    Returns:
        A sequence of hits, each with `name`, `path`, `distance` and `verdict`. It has a `headline`, and can be
        printed, or formatted with `render` as "markdown", "latex", "csv", "json" or "html".
    """
    if (like is None) == (describe is None):
        raise InputError(f"exactly one of like and describe is required, got {'neither' if like is None else 'both'}")
    if region is not None and like is None:
        raise InputError("region requires like, and cannot be used with describe")
    if top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    polarity = validate_ink(ink) if ink else None
    spec = MethodSpec.parse(method or (DEFAULT_EXAMPLE_METHOD if like else DEFAULT_DESCRIPTION_METHOD))
    with RunContext.open(jobs) as context:
        build_method(spec)
        query = load_example(like, region, polarity, context) if like else validate_description(describe or "", spec)
        corpus = Corpus.from_source(folder, polarity)
        fitted = fit_on_corpus(corpus, spec, refit, context)
        with spec.scope.activate(), SearchIndex.open(corpus, fitted, context) as index:
            try:
                results = run_query(index, query, top)
            except CorruptIndexError:
                index.clear_entries()
                results = run_query(index, query, top)
            index.report_page_issues()
    return results


def validate_description(words: str, spec: MethodSpec) -> str:
    """Return `words`. Raise `InputError`, before any page is embedded, unless the method supports all of them."""
    if spec.method.describe is None:
        raise InputError(f"method {spec.get_run_name()} does not support describe; use {DEFAULT_DESCRIPTION_METHOD}")
    spec.method.describe(words, np.empty((0, len(spec.method.features))))
    return words
