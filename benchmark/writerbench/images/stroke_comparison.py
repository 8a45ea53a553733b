"""Decide whether two images with similar thumbnails show the same strokes.

Binarising or compressing a page can only lose strokes. Two writers on one printed form each add their own.
"""

from typing import Any

import cv2
import numpy as np

from writerbench.images.pixels import Page
from writerbench_protocols.array_types import Floats

MAX_PIXEL_COUNT = 1_000_000
TILE_SIZE, BORDER_WIDTH = 12, 12  # pixels; a window is 2 x 2 tiles
MIN_RELATIVE_ENERGY = 0.05  # of a window full of ink
MIN_CORRELATION = 0.3
MAX_UNMATCHED_WINDOWS = 2  # a short word fills about ten
MAX_UNMATCHED_AFTER_THRESHOLD = 10  # a local threshold draws lines along the edges of a sheet
MIN_BACKGROUND_LEVEL = 0.4  # of the brightest window
MIN_MATCHED_FRACTION = 0.3
MIN_TRACKED_POINTS = 10


def has_same_strokes(first: Page, second: Page, transform: Floats) -> bool:
    """Return whether at most one of two grey pages has strokes that the other lacks.

    `transform` is an approximate (2, 3) affine map from `first` to `second`, in fractions of their sides.
    """
    counts = count_windows(first, second, transform)
    limit = MAX_UNMATCHED_WINDOWS if is_bilevel(first) == is_bilevel(second) else MAX_UNMATCHED_AFTER_THRESHOLD
    return min(counts[:2]) <= limit and counts[2] >= MIN_MATCHED_FRACTION * sum(counts) > 0


def is_bilevel(page: Page) -> bool:
    """Return whether `page` has at most two grey levels."""
    return bool(np.count_nonzero(cv2.calcHist([page], [0], None, [256], [0, 256])) <= 2)


def count_windows(first: Page, second: Page, transform: Floats) -> tuple[int, int, int]:
    """Return the numbers of windows with strokes of only `first`, of only `second`, and of both."""
    scale = min(1, (MAX_PIXEL_COUNT / first.size) ** 0.5, (second.size / first.size) ** 0.5)
    size = np.maximum(np.rint(np.array(first.shape[::-1]) * scale / TILE_SIZE), 4).astype(int) * TILE_SIZE
    fixed, moving = (
        cv2.resize(page, size.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32) for page in (first, second)
    )
    linear = size[:, None] * transform[:, :2] / size
    pixel_transform = np.column_stack([linear, size * transform[:, 2] + (linear.sum(axis=1) - 1) / 2])
    pixel_transform = refine_transform(filter_strokes(fixed), filter_strokes(moving), pixel_transform)
    interior = np.pad(np.ones(size[::-1] - 2 * BORDER_WIDTH, np.float32), BORDER_WIDTH)
    is_shared = average_windows(interior * apply_inverse_warp(interior, pixel_transform)) > 0.999
    moving = apply_inverse_warp(moving, pixel_transform)
    for means in map(average_windows, (fixed, moving)):  # a dark area has no strokes, but may have speckle
        is_shared &= means > MIN_BACKGROUND_LEVEL * means.max()
    strokes = filter_strokes(fixed), filter_strokes(moving)
    levels = [cv2.GaussianBlur(page - page.mean(), (0, 0), 1) for page in (fixed, moving)]
    # A threshold turns a stain into a solid area, whose edge agrees with the other image only in its grey levels.
    is_matched = (correlate_windows(*strokes) > MIN_CORRELATION) | (correlate_windows(*levels) > MIN_CORRELATION)
    energies = [is_shared * average_windows(image * image) for image in strokes]
    has_ink = [energy > MIN_RELATIVE_ENERGY * np.quantile(energy, 0.95) + 0.01 for energy in energies]
    first_only, second_only = (int((mask & ~is_matched).sum()) for mask in has_ink)
    return first_only, second_only, int((has_ink[0] & has_ink[1] & is_matched).sum())


def filter_strokes(page: Floats) -> Floats:
    """Return `page` band-passed to the width of a stroke."""
    return cv2.GaussianBlur(page, (0, 0), 1) - cv2.GaussianBlur(page, (0, 0), 2)


def correlate_windows(first: Floats, second: Floats) -> Floats:
    """Return the correlation coefficient of two images in each window; 0 where one is constant."""
    first_mean, second_mean = average_windows(first), average_windows(second)
    first_variance = np.maximum(average_windows(first * first) - first_mean**2, 0)
    second_variance = np.maximum(average_windows(second * second) - second_mean**2, 0)
    covariance = average_windows(first * second) - first_mean * second_mean
    return covariance / np.sqrt((first_variance + 0.01) * (second_variance + 0.01))


def apply_inverse_warp(image: Any, transform: Floats) -> Floats:
    """Return `image` in the frame that `transform` maps from."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, transform, image.shape[::-1], flags=flags))


def refine_transform(fixed: Floats, moving: Floats, transform: Floats) -> Floats:
    """Return the affine map from `fixed` to `moving` within a pixel, by tracking corners from `transform`."""
    first, second = (
        cv2.convertScaleAbs(np.minimum(image, 0), alpha=40 / (image.std() + 1e-6)) for image in (fixed, moving)
    )
    points = cv2.goodFeaturesToTrack(cv2.pyrDown(first), 300, qualityLevel=0.01, minDistance=12)
    if points is None or len(points) < MIN_TRACKED_POINTS:
        return transform
    sources = 2 * points
    targets, _, _ = cv2.calcOpticalFlowPyrLK(
        first, second, sources, cv2.transform(sources, transform), maxLevel=2, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    refined, is_inlier = cv2.estimateAffine2D(sources, targets, ransacReprojThreshold=1)
    is_refined = refined is not None and is_inlier.sum() >= MIN_TRACKED_POINTS
    return np.asarray(refined, np.float64) if is_refined else transform


def average_windows(values: Floats) -> Floats:
    """Return the mean of `values` in each window of 2 x 2 tiles."""
    tiles: Any = cv2.resize(values, None, fx=1 / TILE_SIZE, fy=1 / TILE_SIZE, interpolation=cv2.INTER_AREA)
    return (tiles[:-1, :-1] + tiles[1:, :-1] + tiles[:-1, 1:] + tiles[1:, 1:]) / 4
