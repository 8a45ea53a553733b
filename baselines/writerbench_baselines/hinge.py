"""Bulacu and Schomaker's contour hinge (IEEE TPAMI 29(4), 2007)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from writerbench import InputError, Pages
from writerbench.stages import Contours, Page, binarise
from writerbench_baselines.cache_keys import compute_cache_key


def compute_hinge_pdf(
    page: Page, leg: int = 7, directions: int = 24, binarisation: str = "edges"
) -> NDArray[np.floating]:
    """Return the joint pdf, in `directions` bins, of the two legs of `leg` pixels that leave each contour pixel."""
    contours = Contours.of(binarise(page, binarisation))
    ends = contours.ahead(leg)
    dx, dy = np.mgrid[-leg : leg + 1, -leg : leg + 1]
    # Bins are centred on the axes and diagonals, where pixel steps concentrate.
    bin_by_offset = np.rint(np.arctan2(dy, dx) * directions / (2 * np.pi)).astype(np.intp) % directions
    leg_bins = bin_by_offset[contours.x[ends] - contours.x + leg, contours.y[ends] - contours.y + leg]
    backward, forward = (leg_bins + directions // 2) % directions, leg_bins[ends]
    counts = np.bincount(backward * directions + forward, minlength=directions**2).reshape(directions, directions)
    unordered = (counts + np.tril(counts, -1).T)[np.triu_indices(directions)]
    return unordered / max(1, len(contours))


@dataclass
class Hinge:
    """Bulacu and Schomaker's contour-hinge pdf. Needs no training."""

    leg: int = 7
    """The length of a leg, in contour pixels."""
    directions: int = 24
    binarisation: str = "edges"

    metric = "chi2"
    trained_on = "none"
    cache_key = property(compute_cache_key)

    def __post_init__(self) -> None:
        if not isinstance(self.leg, int) or self.leg < 1:
            raise InputError(f"leg must be a positive integer, got {self.leg!r}")
        if not isinstance(self.directions, int) or self.directions < 1 or self.directions % 2:
            raise InputError(f"directions must be a positive even integer, got {self.directions!r}")

    def embed_pages(self, pages: Pages) -> Iterator[NDArray[np.floating]]:
        """Yield the probability of each unordered pair of directions, for each of `pages`."""
        embed = partial(compute_hinge_pdf, leg=self.leg, directions=self.directions, binarisation=self.binarisation)
        return pages.map(embed)
