"""Preview images of a page: an excerpt that is large enough to compare letter shapes, and the full page."""

import io

import cv2
import numpy as np
from PIL import Image

from writerbench.images.pixels import Page, to_grey
from writerbench.images.polarity import downsample_by_factor
from writerbench.stages import binarise, measure
from writerbench.stages.text_layout import TextLayout

WIDTH_IN_X_HEIGHTS, EXCERPT_ASPECT_RATIO = 34, 8 / 3
MAX_SEARCH_PIXELS = 1_000_000
FULL_PAGE_MAX_SIDE = 1400  # in pixels; fits a screen
WEBP_QUALITY = 45


def find_excerpt_box(grey_page: Page) -> tuple[int, int, int, int]:
    """Return the (left, top, right, bottom) pixel box of the few lines with the densest text, ignoring ornament.

    The box is proportional to the x-height, so that letters are displayed at one size whatever the scan resolution.
    """
    page_height, page_width = grey_page.shape
    factor = max(1, min(round((grey_page.size / MAX_SEARCH_PIXELS) ** 0.5), page_height, page_width))
    mask = binarise(downsample_by_factor(grey_page, factor))
    if not (x_height := measure(mask).size):
        return 0, 0, page_width, page_height
    layout = TextLayout.from_mask(mask, x_height)
    width = min(page_width, round(WIDTH_IN_X_HEIGHTS * x_height * factor))
    height = min(page_height, round(WIDTH_IN_X_HEIGHTS / EXCERPT_ASPECT_RATIO * x_height * factor))
    cell_size = layout.cell_size * factor
    window_size = max(1, width // cell_size), max(1, height // cell_size)
    # The square root makes a window full of text score higher than one with a single dense band.
    density = np.sqrt(np.maximum(layout.horizontal_line_response - cv2.blur(layout.vertical_line_response, (3, 3)), 0))
    window_sums = cv2.boxFilter(density, -1, window_size, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    row, column = np.unravel_index(window_sums.argmax(), window_sums.shape)
    left, top = min(int(column) * cell_size, page_width - width), min(int(row) * cell_size, page_height - height)
    return left, top, left + width, top + height


def encode_excerpt(page: Page, width: int) -> bytes:
    """Return the densest text of `page` as a WebP image of at most `width` pixels."""
    left, top, right, bottom = find_excerpt_box(to_grey(page))
    return encode_webp(page[top:bottom, left:right], width)


def encode_full_page(page: Page) -> bytes:
    """Return `page` as a WebP image of at most `FULL_PAGE_MAX_SIDE` pixels."""
    return encode_webp(page, FULL_PAGE_MAX_SIDE)


def encode_webp(pixels: Page, max_side: int) -> bytes:
    """Return `pixels` as WebP, downscaled if its longer side exceeds `max_side`."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((max_side, max_side))
    image.save(buffer, "WEBP", quality=WEBP_QUALITY, method=2)
    return buffer.getvalue()
