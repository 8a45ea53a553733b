"""Ten perceptual features of the orientation pdf (Atanasiu 2011, III)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from writerbench import Feature
from writerbench_baselines.atanasiu.orientation import ANGLES, wrap_angles

MIN_PROMINENCE = 0.03  # of the highest density; a less prominent peak is noise
MAX_SLANT = 70  # degrees; larger angles are the ligatures between letters, which follow the text line
MIN_SLANT_PEAK_FRACTION = 0.4  # of the highest density


@dataclass(frozen=True)
class OrientationPeak:
    """A peak of `pdf` at `mode`, in degrees. `left` and `right` are its inflection points, and may exceed +-90."""

    pdf: NDArray[np.floating]
    mode: float
    left: float
    right: float

    def interpolate_density(self, angles: NDArray[np.floating] | float) -> NDArray[np.floating]:
        """Return the density at `angles`, in degrees, by circular linear interpolation."""
        return np.interp(angles, ANGLES, self.pdf, period=180)  # type: ignore[return-value]


def find_modes(pdf: NDArray[np.floating]) -> NDArray[np.integer]:
    """Return the ascending indices of the prominent peaks of the circular `pdf`; for a plateau, its first index."""
    # scipy.signal.find_peaks would do this, but importing it takes over a second in every worker.
    maxima = np.flatnonzero((pdf > np.roll(pdf, 1)) & (pdf >= np.roll(pdf, -1)))
    prominences = np.array([compute_prominence(np.roll(pdf, -index)) for index in maxima])
    return maxima[prominences >= MIN_PROMINENCE * pdf.max()]


def compute_prominence(pdf: NDArray[np.floating]) -> float:
    """Return the height of `pdf[0]` above the higher of the two minima that separate it from a higher density."""
    minima = (side[np.maximum.accumulate(side) <= pdf[0]].min(initial=pdf[0]) for side in (pdf[1:], pdf[:0:-1]))
    return float(pdf[0] - max(minima))


def find_principal_peak(pdf: NDArray[np.floating]) -> OrientationPeak:
    """Return the highest mode of `pdf` within `MAX_SLANT` of upright, or the global maximum if none is high enough."""
    peaks = find_modes(pdf)
    slanted = peaks[(np.abs(ANGLES[peaks]) <= MAX_SLANT) & (pdf[peaks] >= MIN_SLANT_PEAK_FRACTION * pdf.max())]
    peak_index = slanted[pdf[slanted].argmax()] if len(slanted) else pdf.argmax()
    curvature = np.roll(pdf, 1) - 2 * pdf + np.roll(pdf, -1)
    curvature = np.roll(curvature, -peak_index)
    if curvature[0] >= 0:  # the pdf is flat
        return OrientationPeak(pdf, 0.0, -90.0, 90.0)
    vertex = (pdf[peak_index - 1] - pdf[(peak_index + 1) % len(pdf)]) / (2 * curvature[0])
    centre = float(ANGLES[peak_index])
    shift = float(wrap_angles(centre + vertex)) - (centre + vertex)
    left, right = find_inflection_offset(np.roll(curvature[::-1], 1)), find_inflection_offset(curvature)
    return OrientationPeak(pdf, centre + vertex + shift, centre - left + shift, centre + right + shift)


def find_inflection_offset(curvature: NDArray[np.floating]) -> float:
    """Return the offset, in degrees from its start, at which `curvature` first crosses zero."""
    index = int((curvature >= 0).argmax())
    return max(0.51, index - float(curvature[index] / (curvature[index] - curvature[index - 1])))


def compute_angular_distances(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the (A, B) circular distances between (A, 1) and (B, 1) modes: 89 and -89 are 2 degrees apart."""
    return np.abs(wrap_angles(first - second.T))


FEATURES = (
    Feature("modality", "number of strong writing directions", "manhattan"),
    Feature("mode", "slant in degrees from upright, right positive", compute_angular_distances, own_row=True),
    Feature("support", "how much the slant varies, in degrees", "manhattan"),
    Feature("full_amplitude", "share of the contour per degree at the slant; high for linear scripts", "manhattan"),
    Feature("basic_amplitude", "how far the slant's peak stands out", "manhattan"),
    Feature("basic_aspect", "sharpness of the peak; high for linear scripts, low for round ones", "manhattan"),
    Feature("full_aspect", "the same, from the peak's full height", "manhattan"),
    Feature("symmetry", "side to which strokes stray from the slant, right positive; 1 or -1 is even", "manhattan"),
    Feature("mass", "share of the contour that follows the slant", "manhattan"),
    Feature("entropy", "spread over all directions, in bits; high for round scripts", "manhattan"),
)
FEATURE_COLUMNS = {feature.name: column for column, feature in enumerate(FEATURES)}


def compute_perceptual_features(pdf: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the values of `FEATURES` for `pdf`, as sections III.1 to III.10 of the paper define them."""
    peak = find_principal_peak(pdf)
    modality = max(1, len(find_modes(pdf)))
    support = peak.right - peak.left
    full_amplitude = peak.interpolate_density(peak.mode)
    basic_amplitude = full_amplitude - peak.interpolate_density(np.array([peak.left, peak.right])).mean()
    aspects = basic_amplitude / support, full_amplitude / support
    left_width, right_width = peak.mode - peak.left, peak.right - peak.mode
    symmetry = right_width / left_width if right_width >= left_width else -left_width / right_width
    angles = np.linspace(peak.left, peak.right, 181)
    mass = np.trapezoid(peak.interpolate_density(angles), angles)
    entropy = -pdf[pdf > 0] @ np.log2(pdf[pdf > 0])
    return np.array([modality, peak.mode, support, full_amplitude, basic_amplitude, *aspects, symmetry, mass, entropy])


def compute_feature_differences(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the absolute difference in each feature. `first` and `second` broadcast; features are the last axis."""
    differences = first - second
    differences[..., FEATURE_COLUMNS["mode"]] = wrap_angles(differences[..., FEATURE_COLUMNS["mode"]])
    return np.abs(differences)
