import cv2
import numpy as np
import pytest

from support import get_handwriting_page
from writerbench.reporting.excerpts import find_excerpt_box


@pytest.mark.parametrize("scale", [1, 3])
def test_excerpt_box_covers_text_and_not_ornament(scale):
    ornament = cv2.resize(np.random.default_rng(0).integers(2, size=(150, 215), dtype=np.uint8) * 255, (1720, 1200))
    text = np.tile(np.vstack([get_handwriting_page(1, text_id) for text_id in (1, 2, 3)]), (1, 2))
    _, top, _, bottom = find_excerpt_box(cv2.resize(np.vstack([ornament, text]), None, fx=scale, fy=scale))
    assert top > 0.95 * scale * len(ornament)
    assert 200 < (bottom - top) / scale < 600
