"""`contour_patches`."""

import numpy as np

from support import get_handwriting_page
from writerbench.stages import binarise, contour_patches


def test_patches_are_centred_on_the_contour():
    patches = contour_patches(binarise(get_handwriting_page(1)), most=300)
    assert patches.shape == (300, 32, 32)
    assert patches[:, 16, 16].all()
    assert not patches[:, 15:18, 15:18].all(axis=(1, 2)).any()


def test_blank_page_has_no_patches():
    assert contour_patches(np.zeros((9, 9), np.uint8)).shape == (0, 32, 32)
