"""Detection of text lines from local projection profiles (Fiel and Sablatnig 2015, 3.1)."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from writerbench.stages.binarisation import Ink
from writerbench.stages.stroke_statistics import find_stroke_edges, x_height

# Lengths are in x-heights.
CELL_SIZE = 0.25
PROFILE_BLUR_SIGMAS = (3.5, 0.55)  # horizontal and vertical; they bridge a word gap, but not a line gap
MIN_LINE_LENGTH = 3
SEGMENT_LENGTH = 5
BAND_HALF_HEIGHT = 1.25
MIN_RIDGE_DENSITY_FRACTION = 0.25  # of a dense line's density


@dataclass(frozen=True)
class Line:
    """The centre line of a text line's x-height zone, `y = intercept + slope * x`, from `left` to `right`."""

    left: float
    right: float
    intercept: float
    slope: float
    x_height: float

    @property
    def skew(self) -> float:
        """The line's angle in radians; positive if it descends to the right."""
        return float(np.arctan(self.slope))

    @property
    def length(self) -> float:
        """The distance between the line's ends, in pixels."""
        return (self.right - self.left) / float(np.cos(self.skew))


def find_lines(ink: Ink) -> list[Line]:
    """Return the text lines of `ink`, from top to bottom. They are located, and the mask is not segmented.

    Args:
        ink: A binary mask, as from `binarise`.
    """
    text_size = x_height(ink)
    if not text_size:
        return []
    edges = find_stroke_edges(ink)
    lines = (fit_line(edges, ridge, text_size) for ridge in find_profile_ridges(edges, text_size))
    return sorted((line for line in lines if line), key=lambda line: line.intercept + line.slope * line.left)


def find_profile_ridges(edges: Ink, text_size: float) -> list[NDArray[Any]]:
    """Return an (N, 2) array of (x, y) for each ridge: a chain of peaks of the local projection profiles."""
    shape = [max(1, round(side / (CELL_SIZE * text_size))) for side in edges.shape[::-1]]
    cells = cv2.resize(edges.astype(np.float32), shape, interpolation=cv2.INTER_AREA)
    sigma_x, sigma_y = (sigma / CELL_SIZE for sigma in PROFILE_BLUR_SIGMAS)
    density = cv2.GaussianBlur(cells, (0, 0), sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_CONSTANT)
    peaks = (density == cv2.dilate(density, np.ones((2 * round(1 / CELL_SIZE) + 1, 1)))) & (density > 0)
    peaks &= density > MIN_RIDGE_DENSITY_FRACTION * np.percentile(density[peaks], 80)
    count, labels = cv2.connectedComponents(cv2.dilate(peaks.view(np.uint8), np.ones((2, 1))))
    rows, columns = np.nonzero(peaks)
    points = (np.c_[columns, rows] + 0.5) * np.divide(edges.shape[::-1], shape) - 0.5
    ridges = (points[labels[rows, columns] == label] for label in range(1, count))
    return [ridge for ridge in ridges if np.ptp(ridge[:, 0]) >= MIN_LINE_LENGTH * text_size]


def fit_line(edges: Ink, ridge: NDArray[Any], text_size: float) -> Line | None:
    """Return the mean of robust fits to the top and bottom of the x-height zone along `ridge`; None if too short."""
    from scipy.stats import siegelslopes

    slope, intercept = np.polyfit(ridge[:, 0], ridge[:, 1], 1)
    left, radius = int(ridge[:, 0].min()), round(BAND_HALF_HEIGHT * text_size)
    transform = np.array([[1, 0, left], [slope, 1, intercept + slope * left - radius]])
    shape = (int(np.ptp(ridge[:, 0])) + 1, 2 * radius + 1)
    band = cv2.warpAffine(edges, transform, shape, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    text_x = np.flatnonzero(band[radius // 2 : -radius // 2].any(axis=0))
    if len(text_x) < 2 or np.ptp(text_x) < MIN_LINE_LENGTH * text_size:
        return None
    # Segments hold equal numbers of non-empty columns, so none is a word gap.
    segments = np.array_split(text_x, np.clip(round(np.ptp(text_x) / (SEGMENT_LENGTH * text_size)), 2, len(text_x)))
    x = np.array([left + columns.mean() for columns in segments])
    profiles = (band[:, columns].sum(axis=1) for columns in segments)
    tops, bottoms = np.array([find_x_height_zone(profile, text_size) for profile in profiles]).T
    band_top = intercept + slope * x - radius
    upper, lower = siegelslopes(band_top + tops, x), siegelslopes(band_top + bottoms, x)
    return Line(
        left=float(left + text_x[0]),
        right=float(left + text_x[-1]),
        intercept=float(upper.intercept + lower.intercept) / 2,
        slope=float(upper.slope + lower.slope) / 2,
        x_height=float(np.mean(bottoms - tops)),
    )


def find_x_height_zone(profile: NDArray[Any], text_size: float) -> tuple[float, float]:
    """Return the top and bottom of the run of rows in which `profile` most exceeds half of its plateau."""
    plateau = np.sort(profile)[-max(1, round(text_size / 2)) :].mean()
    excess = np.r_[0, np.cumsum(profile - plateau / 2)]
    bottom = np.argmax(excess - np.minimum.accumulate(excess))
    top = np.argmin(excess[: bottom + 1])
    return float(top) - 0.5, float(bottom) - 0.5
