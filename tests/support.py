"""Toy pages and methods, and the slow references that the fast code must agree with."""

import functools
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import writerbench
from writerbench.datasets.synthetic_handwriting import LATIN_WORDS, draw_page

ROOT = Path(__file__).parents[1]
CLI_COMMAND = [sys.executable, "-m", "writerbench"]
SPECIAL_CHARACTER_NAMES = ["=cmd|x", "<script>alert(1)</script>", r"a_b & 50% \input{x} #1 $^~", "[007]*", "σ=2 中文 é"]


def create_noisy_result(name, noise, seed=0, count=120):
    rng, writers = np.random.default_rng(seed), np.arange(count) // 4
    vectors = rng.normal(size=(count, 8))[writers] + noise * rng.normal(size=(count, 8))
    return writerbench.evaluate(vectors, writers, name=name).model_copy(update={"seed": seed})


def draw_toy_page(writer, page):
    """Return a page whose bar length encodes `writer`, and whose dot position encodes `page`."""
    image = np.full((40, 120), 255, np.uint8)
    image[10:14, 5 : 15 + 6 * writer] = 0
    image[30, 5 + page] = 0
    return image


def embed_bar(page):
    """Embed a toy page by its bar, which ranks perfectly."""
    angle = np.count_nonzero(page[11] < 128) / 80
    return np.array([np.cos(angle), np.sin(angle)])


def embed_dot(page):
    """Embed a toy page by its dot, which ranks another writer first for every query."""
    return (page[30] < 128).astype(float)


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)
    return path


def write_toy_dataset(directory, writers=range(4), pages=3):
    for writer in writers:
        for page in range(pages):
            save_image(directory / f"w{writer}" / f"{page}.png", draw_toy_page(writer, page))
    return directory


def write_icdar2013(directory, writers=4, training=3):
    for subdirectory, writer_count, offset in (
        ("icdar2013_benchmarking_dataset", writers, 0),
        ("experimental_dataset_2013", training, 8),
    ):
        for writer in range(writer_count):
            for text in range(1, 5):
                path = directory / subdirectory / f"{27 + writer:03}_{text}.tif"
                save_image(path, draw_toy_page(writer + offset, text))
    return f"icdar2013={directory}"


@functools.cache
def draw_handwriting(writer, text):
    return draw_page(writer, text, LATIN_WORDS).convert("L")


def get_handwriting_page(writer, text=1):
    return np.array(draw_handwriting(writer, text))


def write_handwriting(directory, writers=range(1, 5), texts=(1, 2, 3)):
    for writer in writers:
        for text in texts:
            save_image(directory / f"w{writer}" / f"{text}.png", get_handwriting_page(writer, text))
    return directory


def touch_files(directory, names):
    """Create empty files, which suffice for loaders that read only names."""
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def compute_reference_orientations(contours, shape):
    """Return each contour point's angle by the paper's algorithm: 180 convolutions in the frequency domain."""
    from scipy import fft

    from writerbench_baselines.atanasiu.orientation import ANGLES, KERNEL_SIZE, build_filter_bank

    image = np.zeros(shape)
    image[contours.y, contours.x] = 1
    size = [fft.next_fast_len(side + KERNEL_SIZE, real=True) for side in shape]
    spectrum, centre = fft.rfft2(image, size), KERNEL_SIZE // 2
    responses = [
        fft.irfft2(spectrum * fft.rfft2(kernel, size), size)[contours.y + centre, contours.x + centre]
        for kernel in build_filter_bank()
    ]
    return ANGLES[np.argmax(responses, axis=0)]


def compute_histogram_distance(first, second):
    """Return the L1 distance between the histograms of two lists of angles."""
    return np.abs(np.bincount(first + 89, minlength=180) - np.bincount(second + 89, minlength=180)).sum() / len(first)


def add_ruling(page, grey, thickness, degrees, squared):
    height, width = page.shape
    is_ruled = np.arange(2 * max(page.shape)) % 47 < thickness
    sheet = np.where(is_ruled[:, None] | (is_ruled & squared), grey, 255).astype(np.uint8)
    rotated = np.array(Image.fromarray(sheet).rotate(degrees, Image.Resampling.BILINEAR))
    return np.minimum(page, rotated[width // 2 :, width // 2 :][:height, :width])
