"""`binarise`: background removal by the default method, and scikit-image's thresholds."""

import cv2
import numpy as np
import pytest
from skimage.filters import threshold_otsu, threshold_sauvola

from support import add_ruling, get_handwriting_page
from writerbench import InputError
from writerbench.stages import binarise, ink_coverage

STANDARD_METHODS = ["otsu", "sauvola"]


def compute_iou(actual, expected):
    return (actual.astype(bool) & expected).sum() / (actual.astype(bool) | expected).sum()


@pytest.fixture
def grey_page():
    return cv2.GaussianBlur(get_handwriting_page(1)[:130, :500] // 2 + 80, (0, 0), 1)


def test_shadows_stains_and_dark_border_are_removed():
    expected = np.pad(get_handwriting_page(1), 120, constant_values=255) < 128
    rows, columns = np.indices(expected.shape)
    background = 220 - 0.05 * columns - 50 * np.exp(-((rows - 250) ** 2 + (columns - 400) ** 2) / 90**2)
    background[:50] = background[:, -50:] = 25
    page = background * np.where(expected, 0.45, 1) + np.random.default_rng(0).normal(0, 3, expected.shape)
    assert compute_iou(binarise(page.clip(0, 255).astype(np.uint8)), expected) > 0.97


def test_low_contrast_page_keeps_its_strokes():
    page = get_handwriting_page(1)
    low_contrast = (235 + page // 16 + np.random.default_rng(0).integers(2, size=page.shape)).astype(np.uint8)
    np.testing.assert_array_equal(binarise(low_contrast), page < 128)


@pytest.mark.parametrize("is_grid", [False, True])
@pytest.mark.parametrize(
    ("grey", "thickness", "degrees"), [(0, 1, 0), (10, 1, 1.2), (0, 2, 2), (110, 2, -4), (180, 3, 1)]
)
def test_ruling_is_removed_and_text_is_preserved(grey, thickness, degrees, is_grid):
    page = cv2.resize(get_handwriting_page(2), None, fx=1.5, fy=1.5, interpolation=cv2.INTER_NEAREST)
    assert compute_iou(binarise(add_ruling(page, grey, thickness, degrees, is_grid)), page < 128) > 0.87


def test_text_that_touches_a_frame_is_preserved():
    page = np.tile(get_handwriting_page(1), (5, 1)) // 2 + 100
    framed = page.copy()
    framed[:, 58:62] = framed[:, 700:704] = 105
    assert compute_iou(binarise(framed), page < 128) > 0.95


def test_bleed_through_is_background():
    recto = np.pad(get_handwriting_page(1) < 128, [(0, 200), (0, 0)])
    verso = np.flip(get_handwriting_page(1, 2) < 128)
    bleed_through = cv2.GaussianBlur(np.pad(verso, [(len(recto) - len(verso), 0), (0, 0)]) * 70.0, (0, 0), 1.5)
    assert compute_iou(binarise(np.where(recto, 70, 220 - bleed_through).astype(np.uint8)), recto) > 0.97


@pytest.mark.parametrize(("noise_std", "blur_sigma"), [(1, 0), (6, 0), (15, 0), (20, 1), (30, 2)])
def test_blank_noisy_page_has_no_foreground(noise_std, blur_sigma):
    noise = np.random.default_rng(0).normal(0, noise_std, (1200, 900))
    page = 200 + np.linspace(-15, 15, 900) + (cv2.GaussianBlur(noise, (0, 0), blur_sigma) if blur_sigma else noise)
    assert binarise(page.clip(0, 255).astype(np.uint8)).sum() == 0


def test_sparse_text_on_large_noisy_page_is_detected():
    expected = np.pad(get_handwriting_page(1)[:90, :300] < 128, 700)
    page = np.where(expected, 110, 200) + np.random.default_rng(0).normal(0, 6, expected.shape)
    assert compute_iou(binarise(page.astype(np.uint8)), expected) > 0.9


def test_otsu_matches_scikit_image(grey_page):
    expected = (grey_page <= threshold_otsu(grey_page)).view(np.uint8)
    np.testing.assert_array_equal(binarise(grey_page, "otsu"), expected, strict=True)


@pytest.mark.parametrize(("repeat_count", "window_size"), [(1, 31), (4, 51)])
def test_sauvola_matches_scikit_image_with_window_scaled_to_page(repeat_count, window_size, grey_page):
    page = np.tile(grey_page, repeat_count)
    np.testing.assert_array_equal(binarise(page, "sauvola"), page <= threshold_sauvola(page, window_size))


@pytest.mark.parametrize("method", STANDARD_METHODS)
@pytest.mark.parametrize(("dark", "light"), [(0, 255), (230, 231)])
def test_standard_method_preserves_two_level_page_with_ruling(method, dark, light):
    expected = get_handwriting_page(1) < 128
    expected[20] = expected[60:120, :60] = True
    np.testing.assert_array_equal(binarise(np.where(expected, dark, light).astype(np.uint8), method), expected)


@pytest.mark.parametrize("method", ["edges", *STANDARD_METHODS])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_uniform_page_has_no_foreground(method, level):
    assert not binarise(np.full((40, 50), level, np.uint8), method).any()


@pytest.mark.parametrize("method", STANDARD_METHODS)
def test_page_smaller_than_window_is_binarised(method):
    assert binarise(np.array([[0, 255, 230]], np.uint8), method).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("function", [binarise, ink_coverage])
def test_unknown_method_is_rejected_even_for_blank_page(function):
    with pytest.raises(InputError, match="must be one of edges, otsu, sauvola, got 'Otsu'"):
        function(np.zeros((3, 3), np.uint8), "Otsu")
