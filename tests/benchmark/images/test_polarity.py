import cv2
import numpy as np
import pytest

import writerbench
from support import draw_toy_page, embed_bar, get_handwriting_page, save_image, write_icdar2013
from writerbench import InputError
from writerbench.images.image_file import ImageFile
from writerbench.images.polarity import has_light_ink

PAGE = get_handwriting_page(1)
SCAN = cv2.GaussianBlur(np.where(PAGE < 128, 50, 235).astype(np.uint8), (0, 0), 0.8)


def test_page_with_wide_dark_border_is_not_inverted(tmp_path):
    photograph = np.pad(PAGE, 300, constant_values=20)
    np.testing.assert_array_equal(ImageFile(save_image(tmp_path / "a.png", photograph)).read(), photograph)


def add_borders(page):
    """Return `page`, and both it and its centre with a black and a white border."""
    height, width = page.shape
    fragment = page[height // 4 : -height // 4, width // 4 : -width // 4]
    return [
        page,
        *(np.pad(image, height // 2, constant_values=level) for image in (page, fragment) for level in (0, 255)),
    ]


def is_polarity_detected(page):
    return (has_light_ink(page), has_light_ink(~page)) == (False, True)


def test_polarity_is_independent_of_the_border():
    assert [is_polarity_detected(page) for page in add_borders(SCAN)] == [True] * 5


def test_polarity_of_real_manuscripts_is_detected_with_any_border(get_real_data):
    pages = [ImageFile(path, ink="dark").read() for path in sorted(get_real_data("manuscripts").glob("*/*.jp*g"))]
    is_correct = np.array(
        [[is_polarity_detected(variant_page) for variant_page in add_borders(page)] for page in pages]
    )
    assert is_correct[:, 0].all()
    assert is_correct.mean() >= 0.99


def test_inverted_pages_are_reported_and_recorded_unless_ink_is_dark(toy_dataset):
    save_image(toy_dataset / "w1/2.png", ~draw_toy_page(1, 2))
    with pytest.warns(writerbench.WriterbenchWarning, match=r"1 inverted.*w1/2\.png"):
        (detected,) = writerbench.run(embed_bar, toy_dataset)
    (declared,) = writerbench.run(embed_bar, toy_dataset, ink="dark")
    assert (detected.pages.inverted, detected.scores["map"]) == (["w1/2.png"], 1)
    assert (declared.pages.inverted, declared.scores["map"] < 1) == ([], True)


def test_inverted_copy_of_a_public_dataset_requires_ink_light(tmp_path):
    dataset = write_icdar2013(tmp_path / "i")
    files = sorted((tmp_path / "i").rglob("*.tif"))
    for path in files:
        save_image(path, ~ImageFile(path).read())
    assert np.median(writerbench.load(dataset).pages[0]) == 0
    with pytest.raises(InputError, match="--ink light"):
        writerbench.run(embed_bar, dataset)
    assert writerbench.run(embed_bar, dataset, ink="light")[0].scores["map"] == 1
