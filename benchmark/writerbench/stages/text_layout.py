"""Detection of a page's text regions, as opposed to ornament and page edges, and of their orientation."""

from dataclasses import dataclass

import cv2
import numpy as np

from writerbench.stages.background import downsample_to_cells, upsample_cells
from writerbench.stages.binarisation import Ink
from writerbench.stages.stroke_statistics import find_stroke_edges
from writerbench_protocols.array_types import Floats

# Lengths are in cells.
CELLS_PER_X_HEIGHT = 3
WORD_WIDTH = 15
LINE_PITCH = 11
MIN_SIDE_LENGTHS = (18, 80)
BLOCK_MARGIN = 9
MIN_TEXT_DENSITY_FRACTION = 0.45  # of the line response of dense text
MIN_ORIENTATION_RATIO = 1.3


@dataclass(frozen=True)
class TextLayout:
    """A page's stroke density and line responses, on a grid of square cells of `cell_size` pixels.

    In text, the stroke density is periodic across the lines and constant along them. In ornament it is not.
    """

    cell_size: int
    stroke_density: Floats
    horizontal_line_response: Floats
    vertical_line_response: Floats

    @classmethod
    def from_mask(cls, mask: Ink, x_height: float) -> "TextLayout":
        """Compute the layout of a binary `mask` whose text has `x_height`, in pixels."""
        cell_size = min(max(1, round(x_height / CELLS_PER_X_HEIGHT)), *mask.shape)
        density, transposed_density = (
            downsample_to_cells(find_stroke_edges(image) * np.uint8(255), cell_size).astype(np.float32)
            for image in (mask, cv2.transpose(mask))
        )
        return cls(cell_size, density, compute_line_response(density), compute_line_response(transposed_density).T)

    def estimate_line_direction(self) -> str | None:
        """Return "horizontal" or "vertical"; None if neither dominates or the page is too small for several lines."""
        if (np.sort(self.stroke_density.shape) < MIN_SIDE_LENGTHS).any():
            return None
        horizontal, vertical = self.horizontal_line_response.sum(), self.vertical_line_response.sum()
        if horizontal > MIN_ORIENTATION_RATIO * vertical:
            return "horizontal"
        return "vertical" if vertical > MIN_ORIENTATION_RATIO * horizontal else None

    def compute_text_mask(self, shape: tuple[int, ...]) -> Ink:
        """Return a uint8 image of `shape` that is 255 in and around the text, and 0 elsewhere."""
        response = np.asarray(cv2.blur(self.horizontal_line_response, (WORD_WIDTH, WORD_WIDTH)), np.float32)
        dense_response = np.quantile(response.ravel(), 0.8, weights=self.stroke_density.ravel(), method="inverted_cdf")
        is_text = response > MIN_TEXT_DENSITY_FRACTION * dense_response
        blocks = cv2.dilate(is_text * np.uint8(255), np.ones((BLOCK_MARGIN, BLOCK_MARGIN)))
        return upsample_cells(blocks, self.cell_size, shape, cv2.INTER_NEAREST)


def compute_line_response(stroke_density: Floats) -> Floats:
    """Return the magnitude of a vertical band-pass filter of `stroke_density`, after a horizontal blur."""
    blurred = cv2.blur(stroke_density, (WORD_WIDTH, 1))
    return np.abs(cv2.blur(blurred, (1, CELLS_PER_X_HEIGHT)) - cv2.blur(blurred, (1, LINE_PITCH)))
