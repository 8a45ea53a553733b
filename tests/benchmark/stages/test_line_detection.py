"""`find_lines`, against synthetic pages and IAM's ground truth."""

import cv2
import numpy as np
import pytest
from PIL import Image

import writerbench
from support import get_handwriting_page
from writerbench.datasets.public.iam import read_line_boxes
from writerbench.datasets.synthetic_handwriting import WriterStyle
from writerbench.stages import binarise, find_lines
from writerbench_baselines.caffenet.windows import estimate_page_x_height


@pytest.mark.parametrize(("writer", "degrees", "scale"), [(1, 0, 1), (2, 4, 1), (3, -3, 2.5), (4, 2, 0.7)])
def test_lines_have_the_rendered_skew_and_x_height(writer, degrees, scale):
    image = Image.fromarray(get_handwriting_page(writer))
    rotated = np.array(image.rotate(-degrees, Image.Resampling.BILINEAR, expand=True, fillcolor=255))
    mask = (cv2.resize(rotated, None, fx=scale, fy=scale) < 128).view(np.uint8)
    style = WriterStyle.from_seed(writer).add_page_variation(np.random.default_rng([writer, 1]))
    lines = find_lines(mask)
    assert len(lines) == 3
    assert np.degrees(np.mean([line.skew for line in lines])) == pytest.approx(degrees, abs=0.8)
    assert estimate_page_x_height(mask, lines) == pytest.approx(scale * (style.x_height + style.stroke_width), rel=0.1)


def test_lines_match_iam_ground_truth(get_real_data):
    directory = get_real_data("iam-forms")
    boxes = read_line_boxes(directory / "ascii" / "lines.txt")
    dataset = writerbench.load(f"iam={directory}")
    for sample, page in zip(dataset.test_samples, dataset.pages, strict=True):
        left, top = sample.file.crop[:2]
        for line, (x, y, width, height) in zip(find_lines(binarise(page)), boxes[sample.name], strict=True):
            assert y < top + line.intercept + line.slope * (line.left + line.right) / 2 < y + height
            assert (left + line.left, left + line.right) == pytest.approx((x, x + width), abs=100)
