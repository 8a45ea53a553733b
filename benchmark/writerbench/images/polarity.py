"""Detect from the strokes alone whether a page's ink is lighter than its background."""

from typing import Any

import cv2
import numpy as np

from writerbench.images.pixels import Page

ANALYSIS_SIDE = 600
SCALE_WEIGHTS = (1, 4, 4)  # for each halving; at full size, the gaps between wide strokes resemble strokes
MEDIAN_WINDOW = 5
BORDER_SAMPLES_PER_SIDE = 100
MAX_BORDER_NOISE = 24  # grey levels
CONTRAST_CAP = 40  # grey levels; the cap prevents a few black corners from outweighing faint strokes
CONTRAST_WEIGHTS = (np.minimum(np.arange(256), CONTRAST_CAP) ** 2 * 255 // CONTRAST_CAP**2).astype(np.uint8)


def downsample_for_analysis(grey: Page) -> Page:
    """Return `grey` downsampled to about `ANALYSIS_SIDE` squared pixels, unless it has fewer."""
    return downsample_by_factor(grey, round(grey.size**0.5 / ANALYSIS_SIDE))


def downsample_by_factor(grey: Page, factor: int) -> Page:
    """Return the mean of each `factor` x `factor` block of `grey`. OpenCV is fastest for an integer factor."""
    factor = max(1, min(factor, *grey.shape))
    height, width = (side // factor for side in grey.shape)
    cropped = grey[: height * factor, : width * factor]
    return np.asarray(cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA))


def crop_uniform_border(grey: Page) -> Page:
    """Return `grey` without its uniform margins, which would leave the text too small after downsampling."""
    step = max(1, min(grey.shape) // BORDER_SAMPLES_PER_SIDE)
    samples = np.ascontiguousarray(grey[::step, ::step])
    rows, columns = (np.flatnonzero(np.ptp(samples, axis=axis) > MAX_BORDER_NOISE) for axis in (1, 0))
    if not len(rows) or not len(columns):
        return grey
    return grey[rows[0] * step : (rows[-1] + 1) * step, columns[0] * step : (columns[-1] + 1) * step]


def has_light_ink(grey: Page) -> bool:
    """Return whether the thin structures in `grey` are mostly lighter than their neighbourhood.

    A median filter removes strokes and preserves the edge of a sheet, so a border or a scanner bed has no effect.
    """
    image, light_score, dark_score = downsample_for_analysis(crop_uniform_border(grey)), 0.0, 0.0
    for weight in SCALE_WEIGHTS:
        background = cv2.medianBlur(image, MEDIAN_WINDOW)
        light_score += weight * sum_contrast_weights(cv2.subtract(image, background))
        dark_score += weight * sum_contrast_weights(cv2.subtract(background, image))
        image = downsample_by_factor(image, 2)
    return light_score > dark_score


def sum_contrast_weights(contrasts: Any) -> float:
    """Return the sum of the squared and capped `contrasts`. Squaring suppresses low-amplitude noise."""
    return cv2.sumElems(cv2.LUT(contrasts, CONTRAST_WEIGHTS))[0]
