import hashlib
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import minimum_filter

import writerbench
from support import embed_bar, get_handwriting_page, save_image, write_handwriting, write_icdar2013, write_toy_dataset
from writerbench import InputError
from writerbench.images.perturbations import Condition, parse_conditions

PAGE = np.vstack([get_handwriting_page(1, text) for text in range(3)])


def perturb(name, page=PAGE):
    return Condition.from_name(name).perturbation.apply(page)


def count_edges(page):
    return np.count_nonzero(cv2.Canny(cv2.GaussianBlur(page, (0, 0), 1), 60, 140))


def draw_strokes():
    """Return a page drawn with arithmetic alone, so that no library version changes it."""
    y, x = np.mgrid[:240, :400]
    return np.where(((x + y // 3) % 11 < 3) & (y % 40 > 15) & ((x // 50 + y // 40) % 5 > 0), 40, 220).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "shape", "checksum"),
    [
        ("text:4", (111, 221), "444260564e6c"),
        ("text:16", (59, 117), "154ea5bbf31c"),
        ("resolution:2", (120, 200), "03430385116a"),
        ("pen:2", (240, 400), "13863a2d0fbd"),
        ("tilt:5", (274, 420), 0.1068),
    ],
)
def test_perturbation_output_is_pinned(name, shape, checksum):
    page = perturb(name, draw_strokes())
    assert page.shape == shape
    if name.startswith("tilt"):  # the last bit of an interpolation differs between processors
        assert (page < 130).mean() == pytest.approx(checksum, abs=1e-3)
    else:
        assert hashlib.sha256(page.tobytes()).hexdigest()[:12] == checksum


@pytest.mark.parametrize("divisor", [4, 16])
def test_text_window_has_aspect_ratio_2_and_its_fraction_of_the_edges(divisor):
    window = perturb(f"text:{divisor}")
    assert window.shape[1] / window.shape[0] == pytest.approx(2, abs=0.05)
    assert count_edges(window) / count_edges(PAGE) == pytest.approx(1 / divisor, rel=0.05)


def test_resolution_is_a_block_mean_and_pen_is_a_minimum_filter():
    page = draw_strokes()
    assert np.abs(perturb("resolution:2", page) - page.reshape(120, 2, 200, 2).mean(axis=(1, 3))).max() <= 0.5
    np.testing.assert_array_equal(perturb("pen:2"), minimum_filter(PAGE, 3))


def test_tilt_preserves_the_amount_of_ink():
    assert (perturb("tilt:5") < 128).sum() == pytest.approx((PAGE < 128).sum(), rel=0.03)
    np.testing.assert_array_equal(perturb("tilt:90"), np.rot90(PAGE))


@pytest.mark.parametrize("name", ["text:4", "resolution:3", "pen:1", "tilt:-2.5"])
def test_colour_and_grey_pages_are_perturbed_equally(name):
    np.testing.assert_array_equal(perturb(name, np.dstack([PAGE] * 3))[..., 1], perturb(name))


@pytest.mark.parametrize("name", ["blur:2", "text", "text:0", "pen:1.5", "text:4:some"])
def test_invalid_condition_is_rejected_before_the_dataset_is_loaded(name):
    with pytest.raises(InputError, match=name):
        writerbench.run(embed_bar, "missing", condition=name)


def test_standard_expands_to_six_distinct_conditions():
    names = "text:4 text:16 text:16:all resolution:2 pen:2 tilt:5"
    assert " ".join(map(str, parse_conditions(["standard", "pen:2.0"]))) == names


def embed_gaps(page):
    return np.bincount(np.diff(np.flatnonzero(page < 128)).clip(0, 60), minlength=61)[2:] ** 0.5


@pytest.fixture
def pages(tmp_path):
    return write_handwriting(tmp_path / "pages", range(1, 7))


def test_perturbed_query_is_ranked_against_the_unperturbed_gallery_without_its_page(pages):
    unperturbed, queries_only, queries_and_gallery = writerbench.run(
        embed_gaps, pages, condition=["text:4", "text:4:all"]
    )
    dataset = writerbench.load(pages)
    full_vectors, cropped_vectors = (
        [embed_gaps(page) for page in dataset.pages],
        [embed_gaps(perturb("text:4", page)) for page in dataset.pages],
    )
    gallery_indices = np.array([np.delete(np.arange(18), query) for query in range(18)])
    expected = [
        writerbench.evaluate(
            [cropped_vectors[query]],
            [dataset.writers[query]],
            gallery=np.array(full_vectors)[indices],
            gallery_writers=np.array(dataset.writers)[indices],
        ).scores["map"]
        for query, indices in enumerate(gallery_indices)
    ]
    assert [result.protocol for result in (unperturbed, queries_only, queries_and_gallery)] == [
        "custom",
        "custom@text:4",
        "custom@text:4:all",
    ]
    assert queries_only.scores["map"] == pytest.approx(np.mean(expected))
    assert queries_and_gallery.scores == pytest.approx(writerbench.evaluate(cropped_vectors, dataset.writers).scores)
    assert queries_only.pages.count == queries_only.pages.queries == 18
    assert set(queries_only.scores) == set(unperturbed.scores)


def test_identity_condition_reproduces_the_scores_of_every_protocol(tmp_path):
    results = writerbench.run(embed_gaps, write_icdar2013(tmp_path / "i"), condition="resolution:1", verification=True)
    assert [result.scores for result in results[1::2]] == [pytest.approx(result.scores) for result in results[::2]]


def test_all_conditions_share_one_unperturbed_fit_and_one_gallery_pass(toy_dataset):
    fit_shapes, embedded_shapes = [], []

    class ShapeRecorder:
        def fit(self, pages):
            fit_shapes.append({page.shape for page in pages})

        def embed(self, page):
            embedded_shapes.append(page.shape)
            return embed_gaps(page)

        def rerank(self, vectors):
            return vectors

    results = writerbench.run(
        ShapeRecorder, toy_dataset, condition=["resolution:2", "resolution:2:all", "resolution:4"]
    )
    assert fit_shapes == [{(40, 120)}]
    assert all(
        12 <= embedded_shapes.count(shape) <= 12 + 4 for shape in [(10, 30), (20, 60), (40, 120)]
    )  # with the probe
    assert [result.protocol for result in results if result.reranked] == ["custom", "custom@resolution:2:all"]


def test_leak_is_detected_on_the_unperturbed_page(pages, tmp_path):
    training_directory = write_toy_dataset(tmp_path / "other", range(8, 10))
    save_image(training_directory / "w8/copy.png", get_handwriting_page(2, 1))
    with pytest.raises(InputError, match="identical images"):
        writerbench.run("contour-vlad", writerbench.load(pages, condition="text:16:all"), train_on=training_directory)


@pytest.mark.parametrize("condition", ["pen:2", "text:4:all"])
def test_exported_and_named_submissions_reproduce_the_scores_of_run(condition, pages, run_cli):
    run_result = writerbench.run(embed_gaps, pages, condition=condition, verification=True)[1]
    assert run_cli("export", pages, "blind", "--condition", condition).exit_code == 0
    np.save("blind.npy", [embed_gaps(np.array(Image.open(file))) for file in sorted(Path("blind").iterdir())])
    dataset = writerbench.load(pages, condition=condition)
    np.savez("named.npz", names=dataset.names, values=[embed_gaps(page) for page in dataset.pages])
    for arguments in (["blind.key.json", "blind.npy"], [pages, "named.npz", "--condition", condition]):
        (score_result,) = json.loads(run_cli("score", *arguments, "--verification", "--format", "json").stdout)
        assert (score_result["protocol"], score_result["scores"]) == (
            run_result.protocol,
            pytest.approx(run_result.scores),
        )
        assert score_result["pages"] == run_result.pages.model_dump() | {"redacted": arguments[0] == "blind.key.json"}
    assert run_cli("score", "blind.key.json", "blind.npy", "--condition", "tilt:5").exit_code == 2
