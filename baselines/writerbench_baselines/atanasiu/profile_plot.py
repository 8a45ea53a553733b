"""Plots of orientation profiles (Atanasiu 2011, Fig. 2)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from writerbench_baselines.atanasiu.features import find_principal_peak
from writerbench_baselines.atanasiu.orientation import ANGLES, estimate_density, wrap_angles

PANELS_PER_ROW = 3
PDF_COLOUR = "#1f5fa8"


def plot_profiles(histograms: Sequence[NDArray[np.floating]], titles: Sequence[str]) -> Figure:
    """Return a figure with a panel for each of `histograms`, on a shared y axis."""
    column_count = min(PANELS_PER_ROW, len(histograms))
    row_count = -(-len(histograms) // column_count)
    figure = Figure((4.6 * column_count, 3 * row_count + 0.4), layout="constrained")
    for number, (counts, title) in enumerate(zip(histograms, titles, strict=True), 1):
        axes = figure.add_subplot(row_count, column_count, number, sharey=figure.axes[0] if figure.axes else None)
        draw_profile(axes, counts)
        axes.set_title(title, parse_math=False, fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def draw_profile(axes: Axes, counts: NDArray[np.floating]) -> None:
    """Draw the pdf of `counts` with its mode and inflections, and `counts` rescaled to the pdf's mean and variance."""
    pdf = estimate_density(counts)
    peak = find_principal_peak(pdf)
    rescaled = pdf.mean() + (counts - counts.mean()) * pdf.std() / (counts.std() or 1)
    axes.plot(ANGLES, rescaled, color="0.7", linewidth=0.7, label="counts")
    axes.plot(ANGLES, pdf, color=PDF_COLOUR, label="pdf")
    is_in_support = (ANGLES - peak.left) % 180 <= peak.right - peak.left
    axes.fill_between(ANGLES, pdf, where=is_in_support.tolist(), color=PDF_COLOUR, alpha=0.15, linewidth=0)
    axes.vlines(peak.mode, 0, peak.interpolate_density(peak.mode), color="#b8402e", label="mode")
    inflections = np.array([peak.left, peak.right])
    densities = peak.interpolate_density(inflections)
    axes.plot(wrap_angles(inflections), densities, "o", color=PDF_COLOUR, markersize=4, label="inflections")
    axes.set(xlim=(-90, 90), xticks=range(-90, 91, 30))
    axes.set(xlabel="Orientation (degrees from upright)", ylabel="Probability")
