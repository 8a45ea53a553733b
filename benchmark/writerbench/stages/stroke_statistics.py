"""Page-level statistics of a binary mask: text size, stroke width and contour length."""

from dataclasses import dataclass

import cv2
import numpy as np

from writerbench.stages.binarisation import Ink
from writerbench.stages.contours import Contours

MIN_X_HEIGHT = 4.0
BEND_CHORD_RATIO = 0.85  # the ratio of chord to arc length at which a contour arc counts as bent
X_HEIGHT_PER_BEND_LENGTH = 1.8
MAX_ARC_COUNT = 5000
STRIP_IN_STROKE_WIDTHS = 48  # about a word: long enough for a profile, and too short to show skew
MAX_ESTIMATE_RATIO = 1.6


@dataclass(frozen=True)
class StrokeStatistics:
    """The result of `measure`, in pixels. All are 0 for a page without strokes."""

    size: float
    """The text size, which approximates the x-height."""
    pen: float
    """The mean stroke width."""
    length: float
    """The total length of the contours."""


def measure(ink: Ink) -> StrokeStatistics:
    """Return the text size, stroke width and contour length of `ink`, for any script or skew, even from one word.

    The size is proportional to the arc length over which a contour typically bends, and needs no text line.

    Args:
        ink: A binary mask, as from `binarise`.
    """
    contours = Contours.of(ink)
    if not len(contours):
        return StrokeStatistics(0, 0, 0)
    curve = contours.smoothed(contours.points, 2, passes=3)
    ends, is_cropped = contours.following, contours.on_border(ink.shape)
    arcs = np.abs(curve[ends] - curve)
    length, starts = float(arcs.sum()), np.arange(0, len(contours), -(-len(contours) // MAX_ARC_COUNT))
    mean_arcs, chord_ratios = [1.0], [1.0]
    # Each iteration doubles the length of the arcs.
    while chord_ratios[-1] > BEND_CHORD_RATIO and len(starts := starts[~is_cropped[starts]]):
        arcs, is_cropped, ends = arcs + arcs[ends], is_cropped | is_cropped[ends], ends[ends]
        mean_arcs.append(float(arcs[starts].mean()))
        chord_ratios.append(float(np.median(np.abs(curve[ends[starts]] - curve[starts]) / (arcs[starts] + 1e-6))))
    bend_length = float(np.exp(np.interp(-BEND_CHORD_RATIO, np.negative(chord_ratios), np.log(mean_arcs))))
    size = max(X_HEIGHT_PER_BEND_LENGTH * bend_length, MIN_X_HEIGHT)
    return StrokeStatistics(size, pen=2 * cv2.countNonZero(ink) / length, length=length)


def x_height(ink: Ink) -> float:
    """Return the height of the page's lowercase letters in pixels, or 0 if it has no strokes.

    It is estimated from the text lines. Where ornament, skew or tight spacing hides those, it is `measure(ink).size`.

    Args:
        ink: A binary mask, as from `binarise`.
    """
    estimate, text_size = estimate_x_height_from_profiles(ink), measure(ink).size
    return estimate if text_size / MAX_ESTIMATE_RATIO <= estimate <= text_size * MAX_ESTIMATE_RATIO else text_size


def find_stroke_edges(mask: Ink) -> Ink:
    """Return the transitions along each row of `mask`. They count vertical strokes regardless of stroke width."""
    edges = np.zeros_like(mask)
    np.bitwise_xor(mask[:, 1:], mask[:, :-1], out=edges[:, 1:])
    return edges


def estimate_x_height_from_profiles(mask: Ink) -> float:
    """Return the x-height in pixels from the projection profiles of narrow strips of `mask`; 0 if it has no edges.

    In the count of strokes per row, a text line is a plateau one x-height wide. A plateau's autocorrelation is a
    triangle that falls to one half at half that width.
    """
    edges = find_stroke_edges(mask)
    edge_count = cv2.countNonZero(edges)
    if not edge_count:
        return 0.0
    height, width = mask.shape
    stroke_width = 2 * cv2.countNonZero(mask) / edge_count
    strip_width = min(width, round(STRIP_IN_STROKE_WIDTHS * stroke_width))
    starts = np.arange(0, width - strip_width + 1, max(1, strip_width // 2))
    integral = cv2.integral(edges)
    profiles = np.diff(integral[:, starts + strip_width] - integral[:, starts], axis=0).T.astype(np.float32)
    profiles = np.maximum(profiles - 0.5 * profiles.mean(axis=1, keepdims=True), 0)
    fft_size = cv2.getOptimalDFTSize(2 * height)
    power = (np.abs(np.fft.rfft(profiles, fft_size)) ** 2).sum(axis=0)
    correlation = np.minimum.accumulate(np.fft.irfft(power, fft_size)[: height + 1])
    half_width = np.interp(-correlation[0] / 2, -correlation, np.arange(len(correlation)))
    return max(2 * float(half_width), MIN_X_HEIGHT)
