"""The pdf of a page's contour orientations (Atanasiu 2011, II)."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from writerbench.stages import Contours, Ink, Page, binarise, rescale, x_height

ANGLES = np.arange(-89, 91)
"""The orientation bins, in degrees from upright; a right slant is positive (II.2, II.4)."""
SIGMA_ALONG, SIGMA_ACROSS = 2.0, 0.5  # II.1
KERNEL_SIZE = 30  # II.1
MIN_X_HEIGHT = 25  # II.1
MAX_SUPERSAMPLING_FACTOR = 4
MAX_SUPERSAMPLED_PIXELS = 100_000_000
KERNEL_RADIUS = 8.1  # pixels; further out, the kernel is below 0.03 % of its peak
PIXEL_CHUNK_SIZE = 2048  # so that a chunk's filter responses fit in the CPU cache
CONTOUR_SMOOTHING = (8, 4)  # width and passes of a moving average
GRID_ROTATIONS = (-37.5, -22.5, -7.5, 7.5, 22.5, 37.5)  # degrees, evenly spaced over the grid's period of 90
SAMPLED_FRACTION = 0.4  # of the contour pixels, as adjacent pixels have nearly the same orientation
SAMPLE_SIZE_LIMITS = (6_000, 40_000)
TIE_TOLERANCE = 1e-6  # degrees
MIN_BANDWIDTH = 1.0


def supersample_mask(mask: Ink) -> Ink:
    """Upscale `mask` towards `MIN_X_HEIGHT`, from which one filter size suffices; never downscale (II.1)."""
    size = x_height(mask) or MIN_X_HEIGHT
    factor = min(MIN_X_HEIGHT / size, MAX_SUPERSAMPLING_FACTOR, (MAX_SUPERSAMPLED_PIXELS / mask.size) ** 0.5)
    return rescale(mask, factor) if factor > 1 else mask


def build_filter_bank() -> NDArray[np.floating]:
    """Return the (180, 30, 30) anisotropic Gaussian kernels for `ANGLES`, centred on pixel (15, 15) (II.1)."""
    dy, dx = np.mgrid[:KERNEL_SIZE, :KERNEL_SIZE] - KERNEL_SIZE // 2
    sine, cosine = (function(np.radians(ANGLES))[:, None, None] for function in (np.sin, np.cos))
    along, across = dx * sine - dy * cosine, dx * cosine + dy * sine
    return np.exp(-0.5 * ((along / SIGMA_ALONG) ** 2 + (across / SIGMA_ACROSS) ** 2))


@cache
def build_filter_taps() -> tuple[NDArray[np.integer], NDArray[np.integer], NDArray[np.floating]]:
    """Return the row offsets, column offsets and (taps, 180) weights of half of each point-symmetric kernel."""
    dy, dx = np.mgrid[:KERNEL_SIZE, :KERNEL_SIZE] - KERNEL_SIZE // 2
    is_tap = (np.hypot(dy, dx) <= KERNEL_RADIUS) & (dy * KERNEL_SIZE + dx > 0)
    weights = build_filter_bank()[:, is_tap].T
    # Denormal numbers would slow the product tenfold.
    return dy[is_tap], dx[is_tap], np.where(weights > 1e-12, weights, 0).astype(np.float32)


def find_dominant_orientations(
    x: NDArray[np.integer], y: NDArray[np.integer], sample_indices: NDArray[np.integer]
) -> NDArray[np.integer]:
    """Return the angle of the strongest filter response at `sample_indices` of the contour pixels `x`, `y` (II).

    The paper convolves the full image 180 times; this evaluates the filters at the sampled pixels only.
    """
    dy, dx, weights = build_filter_taps()
    margin = int(KERNEL_RADIUS)
    width = np.ptp(x) + 2 * margin + 1
    indices = (y - y.min()) * width + x - x.min()
    origin = margin * (width + 1)
    flat_image = np.zeros(indices.max() + 2 * origin + 1, np.uint8)
    flat_image[indices + origin] = 1
    offsets, centres = dy * width + dx, indices[sample_indices]
    neighbours = np.empty((len(offsets), len(centres)), np.uint8)
    for offset, row in zip(offsets, neighbours, strict=True):
        np.add(flat_image[origin + offset :].take(centres), flat_image[origin - offset :].take(centres), out=row)
    strongest = np.empty(len(centres), np.intp)
    for start in range(0, len(centres), PIXEL_CHUNK_SIZE):
        chunk = slice(start, start + PIXEL_CHUNK_SIZE)
        strongest[chunk] = (neighbours[:, chunk].astype(np.float32).T @ weights).argmax(axis=1)
    return ANGLES[strongest]


def compute_unbiased_histogram(contours: Contours) -> NDArray[np.floating]:
    """Return the length of `contours` at each of `ANGLES`, without the bias of the pixel grid.

    On a pixel grid a line near an axis is a staircase of runs longer than the filter, and is measured as
    exactly on the axis. The contour is therefore smoothed to sub-pixel positions and rasterised on several
    rotated grids, whose errors cancel in the circular mean. This is not in the paper.
    """
    # Coordinates are relative to the centre, so that a mirrored page gives exactly the mirrored histogram.
    double_x, double_y = (2 * values - values.min() - values.max() for values in (contours.x, contours.y))
    width, passes = CONTOUR_SMOOTHING
    window_centres = contours.ahead((width - 1) * passes // 2)
    points = np.empty(len(contours), np.complex64)
    points[window_centres] = contours.smoothed((double_x + 1j * double_y).astype(np.complex64) / 2, width, passes)
    steps = points[contours.following] - points
    lengths = np.abs(steps) / 2
    lengths[contours.following] += lengths.copy()
    hashes = (np.abs(double_x) * 7919 + double_y) ** 2 % 1009
    sample_size = np.clip(SAMPLED_FRACTION * len(contours), *SAMPLE_SIZE_LIMITS)
    sample_indices = np.flatnonzero(hashes < 1009 * sample_size / len(contours))
    dense_points = np.append(points, points + steps / 2)
    # Angles are doubled for the circular mean, as orientations have a period of 180 degrees.
    resultants = np.zeros(len(sample_indices), complex)
    for rotation in GRID_ROTATIONS:
        rotated = dense_points * np.complex64(np.exp(1j * np.radians(rotation)))
        coordinates = np.rint(rotated.view(np.float32)).astype(np.intp)
        orientations = find_dominant_orientations(coordinates[::2], coordinates[1::2], sample_indices)
        resultants += np.exp(2j * np.radians(ANGLES - rotation))[orientations - ANGLES[0]]
    return compute_angle_histogram(np.degrees(np.angle(resultants)) / 2, lengths[sample_indices])


def compute_angle_histogram(degrees: NDArray[np.floating], lengths: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the histogram of `degrees` over `ANGLES`, weighted by `lengths`.

    Many values lie exactly between two bins. Each bin gets half, so that floating-point rounding does not decide.
    """
    nearest = np.rint([degrees - TIE_TOLERANCE, degrees + TIE_TOLERANCE]).astype(np.intp).ravel()
    return np.bincount((nearest - ANGLES[0]) % len(ANGLES), np.tile(lengths, 2), len(ANGLES)) / 2


def compute_orientation_histogram(page: Page, binarisation: str = "edges") -> NDArray[np.floating]:
    """Return the sampled contour length of `page` at each of `ANGLES`, in pixels."""
    contours = Contours.of(supersample_mask(binarise(page, binarisation)))
    return compute_unbiased_histogram(contours) if len(contours) else np.zeros(len(ANGLES))


def wrap_angles(degrees: NDArray[np.floating] | float) -> NDArray[np.floating]:
    """Return the orientations `degrees`, wrapped into (-90, 90]."""
    return 90 - (90 - np.asarray(degrees)) % 180


def compute_silverman_bandwidth(counts: NDArray[np.floating]) -> float:
    """Return `0.9 min(sd, IQR / 1.34) n^(-1/5)` for the histogram `counts`, about its circular mean (II.3)."""
    mean = np.degrees(np.angle(counts @ np.exp(2j * np.radians(ANGLES)))) / 2
    deviations = wrap_angles(ANGLES - mean)
    std = np.sqrt(np.average(deviations**2, weights=counts))
    lower, upper = np.quantile(deviations, [0.25, 0.75], weights=counts, method="inverted_cdf")
    return float(0.9 * min(std, (upper - lower) / 1.34) * counts.sum() ** -0.2)


def estimate_density(counts: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the circular Gaussian kernel density of the histogram `counts`; uniform if it is empty (II.3)."""
    if not counts.any():
        return np.full(len(ANGLES), 1 / len(ANGLES))
    bandwidth = max(compute_silverman_bandwidth(counts), MIN_BANDWIDTH)
    kernel = np.exp(-0.5 * (wrap_angles(np.arange(len(ANGLES), dtype=float)) / bandwidth) ** 2)
    pdf = np.convolve(np.tile(counts, 2)[1:], kernel, "valid")
    return pdf / pdf.sum()


def compute_orientation_pdf(page: Page, binarisation: str = "edges") -> NDArray[np.floating]:
    """Return the 180 orientation probabilities of `page`, which are the paper's measurement vector."""
    return estimate_density(compute_orientation_histogram(page, binarisation))
