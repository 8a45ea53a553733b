import numpy as np


def embed(page):
    """Return the histograms of the gap lengths between strokes, along rows and along columns."""
    histograms = []
    for ink in (page < 128, page.T < 128):
        gaps = np.diff(np.flatnonzero(ink))
        histograms.append(np.bincount(gaps[(gaps > 1) & (gaps < 60)], minlength=60))
    return np.sqrt(np.concatenate(histograms))
