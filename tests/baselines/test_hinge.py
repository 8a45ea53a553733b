"""The `hinge` baseline."""

import numpy as np
import pytest

from writerbench_baselines.hinge import compute_hinge_pdf


def test_pdf_of_vertical_stroke_peaks_at_opposite_vertical_legs():
    page = np.full((500, 60), 255, np.uint8)
    page[10:200, 20:24] = 0
    pdf = compute_hinge_pdf(page)
    assert pdf.shape == (300,)
    assert pdf.sum() == pytest.approx(1)
    assert np.transpose(np.triu_indices(24))[pdf.argmax()].tolist() == [6, 18]
