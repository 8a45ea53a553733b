"""Preprocessing (Fiel and Sablatnig 2015, 3.1): the line strip and window positions of a page, without torch."""

import warnings
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from writerbench.stages import Ink, Line, Page, binarise, find_lines, x_height

WINDOW_SIZE = 56  # pixels; the paper gives no size
WINDOW_STRIDE = 20
STRIP_HEIGHT = 96  # leaves room to rotate and scale a window
MIN_FOREGROUND_FRACTION = 0.04  # of a window's x-height zone; emptier windows show a gap between words
MAX_WINDOWS_PER_PAGE = 3000


@dataclass(frozen=True)
class LineStrip:
    """Deskewed text lines at one scale, concatenated, and the centre column of each window."""

    columns: Page
    """A (length, `STRIP_HEIGHT`) image that is 255 on strokes. It is transposed, so that a window is contiguous."""
    window_centres: NDArray[np.integer]

    @classmethod
    def from_strips(cls, strips: "list[LineStrip]") -> "LineStrip":
        """Concatenate `strips`, which may be an empty list."""
        starts = np.cumsum([0, *(len(strip.columns) for strip in strips)])
        columns = [np.empty((0, STRIP_HEIGHT), np.uint8), *(strip.columns for strip in strips)]
        centres = [starts[:0], *(strip.window_centres + start for strip, start in zip(strips, starts, strict=False))]
        return cls(np.concatenate(columns), np.concatenate(centres))


def estimate_page_x_height(mask: Ink, lines: list[Line]) -> float:
    """Return the mean of two estimates with different errors: the x-height of `lines`, and that of `mask`."""
    fitted = np.average([line.x_height for line in lines], weights=[line.length for line in lines])
    return float(fitted + x_height(mask)) / 2


def deskew_and_scale_line(image: Page, line: Line, scale: float) -> Page:
    """Return the strip columns around `line` in `image`, deskewed, scaled and padded. The slant is preserved."""
    tangent, margin = np.array([np.cos(line.skew), np.sin(line.skew)]) / scale, STRIP_HEIGHT // 2
    normal = np.array([-tangent[1], tangent[0]])
    origin = np.array([line.left, line.intercept + line.slope * line.left]) - (STRIP_HEIGHT - 1) / 2 * normal
    size = (STRIP_HEIGHT, max(1, round(line.length * scale)))
    transform = np.column_stack([normal, tangent, origin])
    columns = cv2.warpAffine(image, transform, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.pad(columns, [(margin, margin), (0, 0)])


def locate_windows(columns: Page) -> LineStrip:
    """Return `columns` as a strip with a window every `WINDOW_STRIDE` pixels, except in gaps between words."""
    middle, half = STRIP_HEIGHT // 2, WINDOW_SIZE // 2
    centres = np.arange(middle + WINDOW_STRIDE, len(columns) - middle - WINDOW_STRIDE + 1, WINDOW_STRIDE)
    zone = columns[:, middle - half // 2 : middle + half // 2].mean(axis=1) / 255
    density = np.convolve(zone, np.full(2 * WINDOW_STRIDE, 0.5 / WINDOW_STRIDE), "same")
    return LineStrip(columns, centres[density[centres] > MIN_FOREGROUND_FRACTION])


def extract_line_strip(
    page: Page, max_window_count: int = MAX_WINDOWS_PER_PAGE, binarisation: str = "edges"
) -> LineStrip:
    """Return the text lines of `page`, binarised, deskewed and scaled so that the x-height is half a window.

    If the page has more than `max_window_count` windows, evenly spaced lines are selected. Warn if it has none.
    """
    mask = binarise(page, binarisation)
    strips = []
    if lines := find_lines(mask):
        scale = WINDOW_SIZE / 2 / estimate_page_x_height(mask, lines)
        image: Ink = mask * np.uint8(255)
        if scale < 0.6:  # anti-aliasing, or thin strokes would fall between the samples
            image = cv2.GaussianBlur(image, (0, 0), 0.4 / scale)
        fraction = max_window_count * WINDOW_STRIDE / (scale * sum(line.length for line in lines))
        line_count = min(len(lines), int(fraction * len(lines)) + 1)
        indices = np.unique(np.linspace(0, len(lines) - 1, line_count).round().astype(int))
        strips = [locate_windows(deskew_and_scale_line(image, lines[index], scale)) for index in indices]
    strip = LineStrip.from_strips(strips)
    if not len(strip.window_centres):
        warnings.warn("no text line found", stacklevel=1)
    return strip
