"""The orientation pdf and its perceptual features."""

import cv2
import numpy as np
import pytest
from skimage.draw import polygon

import writerbench
from support import compute_histogram_distance, compute_reference_orientations, get_handwriting_page
from writerbench.stages import binarise, rescale, x_height
from writerbench.stages.contours import Contours
from writerbench_baselines.atanasiu.features import (
    FEATURE_COLUMNS,
    compute_angular_distances,
    compute_perceptual_features,
    find_modes,
)
from writerbench_baselines.atanasiu.methods import compute_page_features
from writerbench_baselines.atanasiu.orientation import (
    ANGLES,
    compute_orientation_histogram,
    compute_orientation_pdf,
    compute_silverman_bandwidth,
    estimate_density,
    find_dominant_orientations,
    supersample_mask,
    wrap_angles,
)
from writerbench_baselines.atanasiu.vocabulary import compute_description_distances

MODE_COLUMN = FEATURE_COLUMNS["mode"]


def draw_strokes(degrees):
    page = np.full((280, 660), 255, np.uint8)
    along = np.array([-np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    across = np.array([along[1], -along[0]])
    for centre in np.random.default_rng(0).random((12, 2)) + np.mgrid[70:280:130, 60:660:105].reshape(2, -1).T:
        corners = centre + np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) @ np.array([50 * along, 2.2 * across])
        page[polygon(*np.transpose(corners))] = 0
    return page


def create_gaussian_pdf(centre, left_std=10, right_std=None):
    offsets = wrap_angles(ANGLES - centre)
    pdf = np.exp(-0.5 * (offsets / np.where(offsets < 0, left_std, right_std or left_std)) ** 2)
    return pdf / pdf.sum()


def compute_named_features(pdf):
    return dict(zip(FEATURE_COLUMNS, compute_perceptual_features(pdf), strict=True))


def test_fast_filter_matches_180_convolutions():
    mask = binarise(get_handwriting_page(2))
    contours = Contours.of(mask)
    fast = find_dominant_orientations(contours.x, contours.y, np.arange(len(contours)))
    assert compute_histogram_distance(fast, compute_reference_orientations(contours, mask.shape)) < 0.01


def test_mode_matches_stroke_angle_at_every_slant():
    errors = [compute_page_features(draw_strokes(degrees))[MODE_COLUMN] - degrees for degrees in range(-60, 61)]
    print(f"largest error of the mode: {np.abs(errors).max():.2f} degrees")
    assert np.abs(errors).max() <= 2


@pytest.mark.parametrize("spacing", [14, 31])
def test_circles_give_a_flat_pdf(spacing):
    radius = np.hypot(*np.ogrid[-300.3:300, -299.8:300])
    pdf = compute_orientation_pdf(np.where((radius % spacing < 4) & (radius < 280), 0, 255).astype(np.uint8))
    print(f"peak over trough: {pdf.max() / pdf.min():.3f}")
    assert pdf.max() / pdf.min() <= 1.2


@pytest.mark.parametrize("writer", [1, 2, 4])
def test_mirroring_negates_mode_and_symmetry(writer):
    page = get_handwriting_page(writer)
    original, mirrored = compute_page_features(page), compute_page_features(page[:, ::-1].copy())
    mirrored[[MODE_COLUMN, FEATURE_COLUMNS["symmetry"]]] *= -1
    assert mirrored[MODE_COLUMN] == pytest.approx(original[MODE_COLUMN], abs=0.3)
    assert np.delete(mirrored, MODE_COLUMN) == pytest.approx(np.delete(original, MODE_COLUMN), rel=0.05)


@pytest.mark.parametrize("error", [-1e-15, 1e-15])
def test_histogram_is_robust_to_floating_point_rounding(monkeypatch, error):
    page, angle = get_handwriting_page(2), np.angle
    expected = compute_orientation_histogram(page)
    monkeypatch.setattr(np, "angle", lambda numbers: angle(numbers) + error)
    assert compute_orientation_histogram(page) == pytest.approx(expected)


def test_only_small_text_is_supersampled():
    mask = binarise(get_handwriting_page(1))
    assert supersample_mask(mask) is mask
    assert x_height(supersample_mask(rescale(mask, 0.6))) == pytest.approx(25, rel=0.1)


@pytest.mark.parametrize("centre", [20, 90])
def test_density_is_circular_with_silverman_bandwidth(centre):
    counts = 100_000 * create_gaussian_pdf(centre, 20)
    assert compute_silverman_bandwidth(counts) == pytest.approx(0.9 * 20 * 100_000**-0.2, rel=0.04)
    assert estimate_density(counts) == pytest.approx(create_gaussian_pdf(centre, np.hypot(20, 1.8)), abs=2e-5)


@pytest.mark.parametrize("centre", [-33.4, 0, 88])
def test_features_of_gaussian_pdf_match_closed_forms(centre):
    amplitude = 1 / (10 * np.sqrt(2 * np.pi))
    basic_amplitude = amplitude * (1 - np.exp(-0.5))
    features = compute_named_features(create_gaussian_pdf(centre))
    assert features.pop("mode") == pytest.approx(centre, abs=0.02)
    assert abs(features.pop("symmetry")) == pytest.approx(1, abs=0.01)
    expected = {
        "modality": 1,
        "support": 20,
        "full_amplitude": amplitude,
        "basic_amplitude": basic_amplitude,
        "basic_aspect": basic_amplitude / 20,
        "full_aspect": amplitude / 20,
        "mass": 0.6827,
        "entropy": np.log2(10 * np.sqrt(2 * np.pi * np.e)),
    }
    assert features == pytest.approx(expected, rel=0.01)


def test_symmetry_is_the_signed_ratio_of_peak_widths():
    assert compute_named_features(create_gaussian_pdf(5, 8, 16))["symmetry"] == pytest.approx(2, rel=0.07)
    assert compute_named_features(create_gaussian_pdf(5, 16, 8))["symmetry"] == pytest.approx(-2, rel=0.07)


def test_horizontal_peak_counts_as_a_mode_but_not_as_the_slant():
    mixture = (create_gaussian_pdf(15) + 1.5 * create_gaussian_pdf(90) + 0.5 * create_gaussian_pdf(-40)) / 3
    features = compute_named_features(mixture)
    assert (features["modality"], features["mode"]) == (3, pytest.approx(15, abs=0.1))


@pytest.mark.parametrize("shift", [0, 89, 90, 91])
def test_mode_needs_three_percent_prominence_at_any_rotation(shift):
    pdf = np.full(180, 0.1)
    pdf[89:92], pdf[30], pdf[140] = 1, 0.131, 0.129
    assert find_modes(np.roll(pdf, shift)).tolist() == sorted([(89 + shift) % 180, (30 + shift) % 180])


def test_mode_distance_is_circular():
    assert compute_angular_distances(np.array([[89.0]]), np.array([[-89.0], [0.0]])).tolist() == [[2, 89]]


def test_sheared_real_pages_rank_above_originals_for_right_slanted(get_real_data):
    def compute_original_and_sheared_features(page):
        shear, height = np.tan(np.radians(20)), len(page)
        size = (page.shape[1] + round(shear * height), height)
        transform = np.array([[1, -shear, shear * height], [0, 1, 0]])
        sheared = cv2.warpAffine(page, transform, size, flags=cv2.INTER_NEAREST, borderValue=255)
        return compute_page_features(page), compute_page_features(sheared)

    pages = writerbench.load(f"icdar2013={get_real_data('icdar2013')}").pages[::25]
    rows = np.concatenate([compute_original_and_sheared_features(page) for page in pages])
    original, sheared = compute_description_distances("right-slanted", rows).reshape(-1, 2).T
    print(f"sheared pages that rank above their original: {(sheared < original).sum()} of {len(pages)}")
    assert (sheared < original).sum() >= 38
