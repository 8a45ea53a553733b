"""Split training pages by writer into a training set and a validation set."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from writerbench.images.sequence import Pages
from writerbench.utils.errors import InputError


class LabelledPages(NamedTuple):
    """A sequence of pages with the writer of each."""

    pages: Pages
    writers: list[str]


def hold_out(
    pages: Pages, writers: Sequence[str], *, share: float = 0.2, seed: int = 0
) -> tuple[LabelledPages, LabelledPages]:
    """Split the pages that `fit` receives by writer, into a training set and a validation set.

    Args:
        pages: The pages that `fit` received.
        writers: The writer of each page.
        share: The fraction of the writers with several pages to hold out. At least two are held out.
        seed: Seeds the selection, which is independent of the order of `pages`.

    Returns:
        `(training, validation)`, each with `pages` and `writers`. No writer is in both.
    """
    if writers is None or len(writers) != len(pages):
        actual = None if writers is None else len(writers)
        raise InputError(f"hold_out: writers must have one label per page: expected {len(pages)}, got {actual}")
    if not 0 < share < 1:
        raise InputError(f"hold_out: share must be greater than 0 and less than 1, got {share}")
    page_counts = Counter(writers)
    eligible_writers = sorted(writer for writer, count in page_counts.items() if count > 1)
    count = max(2, round(share * len(eligible_writers)))
    if count > len(eligible_writers) or count == len(page_counts):
        raise InputError(
            f"hold_out needs {count} writers with several pages each and another writer to train on, "
            f"got {len(eligible_writers)} with several pages among {len(page_counts)} writers"
        )
    order = np.random.default_rng(seed).permutation(len(eligible_writers))
    held_out_writers = {eligible_writers[index] for index in order[:count]}

    def select_pages(is_held_out: bool) -> LabelledPages:
        indices = [index for index, writer in enumerate(writers) if (writer in held_out_writers) == is_held_out]
        return LabelledPages(pages[indices], [writers[index] for index in indices])

    return select_pages(is_held_out=False), select_pages(is_held_out=True)
