"""A PDF page is rendered at the highest resolution of any object that it draws."""

from pathlib import Path

import numpy as np
import pikepdf
import pytest
from PIL import Image

from writerbench import ImageFile

WIDTH, HEIGHT = 144, 72  # points
STROKES = np.where(np.indices((300, 600)).sum(axis=0) % 7 < 2, 0, 255).astype(np.uint8)  # 300 dpi
BACKGROUND = np.full((100, 200), 255, np.uint8)  # 100 dpi


def create_image(document, pixels, is_stencil=False):
    height, width = pixels.shape
    entries = {"Type": pikepdf.Name.XObject, "Subtype": pikepdf.Name.Image, "Width": width, "Height": height}
    if is_stencil:
        return document.make_stream(np.packbits(pixels > 0, axis=1).tobytes(), ImageMask=True, **entries)
    return document.make_stream(pixels.tobytes(), ColorSpace=pikepdf.Name.DeviceGray, BitsPerComponent=8, **entries)


def render_page(document, placed_images, content="", **entries):
    """Return the pixels of a page with `placed_images`: each an image with left, bottom, width and height in points."""
    page = document.add_blank_page(page_size=(WIDTH, HEIGHT))
    font = pikepdf.Dictionary(Type=pikepdf.Name.Font, Subtype=pikepdf.Name.Type1, BaseFont=pikepdf.Name.Helvetica)
    images = {f"/I{index}": image for index, (image, *_) in enumerate(placed_images)}
    page.Resources = pikepdf.Dictionary(XObject=images, Font={"/F": font})
    operators = [f"q {w} 0 0 {h} {x} {y} cm /I{index} Do Q" for index, (_, x, y, w, h) in enumerate(placed_images)]
    page.Contents = document.make_stream(" ".join([*operators, content]).encode())
    for key, value in entries.items():
        page[f"/{key}"] = value
    document.save("page.pdf")
    file = ImageFile(Path("page.pdf"))
    pixels = file.read()
    assert file.read_size() == pixels.shape[::-1]
    return pixels


@pytest.fixture
def document():
    with pikepdf.new() as pdf:
        yield pdf


@pytest.mark.parametrize("key", ["/Mask", "/SMask"])
def test_mask_of_low_resolution_image_is_rendered_at_the_mask_resolution(key, document):
    ink = create_image(document, np.zeros_like(BACKGROUND))
    ink[key] = create_image(document, STROKES, True) if key == "/Mask" else create_image(document, 255 - STROKES)
    layers = [(image, 0, 0, WIDTH, HEIGHT) for image in (create_image(document, BACKGROUND), ink)]
    np.testing.assert_array_equal(render_page(document, layers) < 128, STROKES < 128)


@pytest.mark.parametrize("is_stencil", [False, True])
def test_scan_in_strips_is_rendered_at_its_resolution(is_stencil, document):
    pixels = STROKES.repeat(2, axis=0).repeat(2, axis=1)
    strips = [
        (create_image(document, strip, is_stencil), 0, HEIGHT - 3 * (index + 1), WIDTH, 3)
        for index, strip in enumerate(np.split(pixels, 24))
    ]
    rendered = render_page(document, [(create_image(document, BACKGROUND), 0, 0, WIDTH, HEIGHT), *strips])
    np.testing.assert_array_equal(rendered, pixels)


INK_ANNOTATION = {"/Subtype": pikepdf.Name.Ink, "/Rect": [0, 0, 99, 60], "/InkList": [[5, 5, 90, 50]]}
OVERLAYS = {
    "stroked ink": ("10 10 m 40 60 80 5 130 50 c S", {}, 600),
    "filled ink": ("10 10 m 40 60 l 80 5 l 130 50 l 80 9 l 40 64 l 10 12 l f", {}, 600),
    "an ink annotation": ("", {"Annots": [INK_ANNOTATION]}, 600),
    "hidden OCR text": ("BT /F 9 Tf 3 Tr 9 9 Td (text) Tj ET", {}, 200),
    "a footer": ("BT /F 9 Tf 9 9 Td (Scanned with an app) Tj ET", {}, 200),
    "a filled rectangle": ("1 g 0 0 9 9 re f", {}, 200),
}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_only_vector_ink_raises_a_low_resolution_page_to_300_dpi(overlay, document):
    content, entries, expected_width = OVERLAYS[overlay]
    pixels = render_page(document, [(create_image(document, BACKGROUND), 0, 0, WIDTH, HEIGHT)], content, **entries)
    assert pixels.shape[1] == expected_width


def test_small_image_raises_the_resolution_to_at_most_600_dpi(document):
    placed_images = [
        (create_image(document, BACKGROUND), 0, 0, WIDTH, HEIGHT),
        (create_image(document, STROKES), 0, 0, 4, 2),
    ]
    assert render_page(document, placed_images).shape == (600, 1200)


def test_scan_of_any_size_and_resolution_is_not_resampled():
    rng = np.random.default_rng(0)
    for dpi in rng.choice([72, 96, 100, 150, 200, 300, 400, 600], 60):
        scan = rng.random(rng.integers(60, 300, 2)) > 0.2
        Image.fromarray(scan).save("scan.pdf", resolution=float(dpi))
        np.testing.assert_array_equal(ImageFile(Path("scan.pdf"), ink="dark").read(), 255 * scan)


def test_vector_ink_does_not_enlarge_a_photograph_placed_at_72_dpi():
    Image.new("1", (6000, 4000), 1).save("photograph.pdf", resolution=72.0)
    with pikepdf.open("photograph.pdf") as document:
        document.pages[0].contents_add(b" 10 10 m 900 700 l S")
        document.save("page.pdf")
    assert ImageFile(Path("page.pdf")).read_size() == (6000, 4000)
