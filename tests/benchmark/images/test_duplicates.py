from pathlib import Path

import cv2
import numpy as np
import pytest

import writerbench
from support import embed_bar, get_handwriting_page, save_image, write_handwriting
from writerbench import InputError, WriterbenchWarning
from writerbench.images import duplicates
from writerbench.images.context import RunContext
from writerbench.utils.cache import Cache
from writerbench.utils.parallel import WorkerPool


def stack_pages(*writers):
    return np.vstack([get_handwriting_page(writer, text) for text, writer in enumerate(writers)])


def compress_jpeg(page, quality):
    return cv2.imdecode(cv2.imencode(".jpg", page, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


def find_duplicates(pages):
    """Return the pairs of indices of `pages`, which are arrays or paths, that are duplicates."""
    paths = [
        page if isinstance(page, Path) else save_image(Path(f"{index}.png"), page) for index, page in enumerate(pages)
    ]
    files = [writerbench.ImageFile(path, ink="dark") for path in paths]
    with WorkerPool() as workers:
        context = RunContext(workers, Cache(None))
        context.compute_fingerprints(files)
        return duplicates.find_duplicate_pairs(files, context)


def fill_form(writer, text=1, width=600, contrast=1.0):
    """Return a scan of a full page of print with one line of handwriting, or with `width` pixels of it."""
    page, rng = np.full((1700, 1200), 255, np.uint8), np.random.default_rng([writer, text])
    for row in range(28):
        line = "".join(np.random.default_rng(row).choice(list("abcdefghij klmnop qrstu vwxyz "), 64))
        cv2.putText(page, line, (90, 140 + 44 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 30, 2)
    handwriting = get_handwriting_page(writer, text)[20:110, 20 : 20 + width]
    page[1450:1540, 200 : 200 + width] = 255 - contrast * (255 - handwriting)
    transform = cv2.getRotationMatrix2D((600, 850), 0.3 * rng.normal(), 1)
    transform[:, 2] += 4 * rng.normal(size=2)
    return cv2.warpAffine(page, transform, (1200, 1700), borderValue=255)


PAGE = stack_pages(1, 1, 1)
DUPLICATES = {
    "re-encoded": compress_jpeg(PAGE, 25),
    "halved": cv2.resize(PAGE, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "enlarged": cv2.resize(PAGE, None, fx=1.7, fy=1.7),
    "made square": cv2.resize(PAGE, (500, 500), interpolation=cv2.INTER_AREA),
    "cropped on all sides": PAGE[30:-25, 35:-30],
    "cropped on one side": PAGE[:, 80:],
    "padded": np.pad(PAGE, 30, constant_values=255),
    "faded": 90 + PAGE // 2,
}


@pytest.mark.parametrize("transformation", DUPLICATES)
def test_transformed_page_is_a_duplicate(transformation):
    assert find_duplicates([stack_pages(2, 2, 2), PAGE, DUPLICATES[transformation]]) == [(1, 2)]


@pytest.mark.parametrize(("width", "contrast"), [(600, 1), (150, 1), (600, 0.4)], ids=["line", "word", "pencil"])
def test_different_writers_on_one_printed_form_are_not_duplicates(width, contrast):
    assert find_duplicates([fill_form(writer, width=width, contrast=contrast) for writer in range(4)]) == []


def test_duplicate_among_pages_of_one_form_is_found_with_few_comparisons(monkeypatch):
    form = stack_pages(7, 7)
    filled_forms = [np.vstack([form, get_handwriting_page(writer, text)]) for writer in range(5) for text in range(6)]
    comparisons, has_same_strokes = [], duplicates.has_same_strokes
    monkeypatch.setattr(duplicates, "has_same_strokes", lambda *pair: comparisons.append(1) or has_same_strokes(*pair))
    assert find_duplicates([*filled_forms, compress_jpeg(filled_forms[17][15:, :-20], 40)]) == [(17, 30)]
    assert len(comparisons) <= 4 * 31


@pytest.mark.filterwarnings("ignore:these pages share a printed form")
def test_shared_printed_form_is_not_a_leak_but_a_duplicate_is():
    for writer, text in np.ndindex(4, 2):
        split = "test" if writer < 2 else "train"
        save_image(Path(f"{split}/w{writer}/{text}.png"), fill_form(writer, text, contrast=0.4))
    writerbench.run("orientation-features", "test", train_on="train", jobs=1, out="out")
    fitted = f"orientation-features,fitted={next(Path('out/fits').iterdir())}"
    assert not writerbench.run(fitted, "test", jobs=1)[0].training.saw_test
    save_image(Path("train/w2/copy.png"), compress_jpeg(fill_form(0, 1, contrast=0.4), 60))
    with pytest.raises(InputError, match=r"copies of pages.*\(w0/1\.png\)"):
        writerbench.run("orientation-features", "test", train_on="train", jobs=1)


BINARISERS = {
    "Otsu": lambda page: cv2.threshold(page, 0, 255, cv2.THRESH_OTSU)[1],
    "adaptive": lambda page: cv2.adaptiveThreshold(
        page, 255, cv2.ADAPTIVE_THRESH_GAUSSIAN_C, cv2.THRESH_BINARY, 31, 12
    ),
}


@pytest.mark.parametrize("method", BINARISERS)
def test_binarised_duplicates_of_real_pages_are_found(method, get_real_data):
    paths = sorted(get_real_data("codices").rglob("*.jpg"))[5::45]
    binarised_pages = [BINARISERS[method](cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in paths]
    pairs = find_duplicates([*paths, *binarised_pages])
    assert set(pairs) <= {(index, index + len(paths)) for index in range(len(paths))}
    assert len(pairs) >= len(paths) - 1


def test_grey_original_is_scored_instead_of_its_binarised_duplicate(tmp_path):
    pages = write_handwriting(tmp_path / "pages")
    save_image(pages / "w1/original.png", 40 + get_handwriting_page(1, 1) // 2)
    with pytest.warns(WriterbenchWarning, match="copies of other pages"):
        assert writerbench.run("random", pages)[0].pages.copies == {"w1/1.png": "w1/original.png"}


@pytest.mark.parametrize("scale", [1, 1.5])
def test_query_that_duplicates_a_gallery_page_is_excluded(scale, tmp_path):
    write_handwriting(tmp_path / "pages/gallery", texts=[1])
    write_handwriting(tmp_path / "pages/query", texts=[2, 3])
    save_image(tmp_path / "pages/query/w1/1.png", cv2.resize(get_handwriting_page(1, 1), None, fx=scale, fy=scale))
    with pytest.warns(WriterbenchWarning, match="copies of other pages"):
        pages = writerbench.run("random", tmp_path / "pages")[0].pages
    assert (pages.copies, pages.queries, pages.strangers) == ({"query/w1/1.png": "gallery/w1/1.png"}, 8, 0)


def test_run_and_score_exclude_the_same_duplicate(tmp_path):
    pages = write_handwriting(tmp_path / "pages")
    (expected,) = writerbench.run("hinge", pages, jobs=1)
    save_image(pages / "w2/0.jpg", cv2.resize(get_handwriting_page(2, 3), None, fx=0.9, fy=0.9))
    dataset = writerbench.load(pages)
    np.savez("v.npz", names=dataset.names, values=np.random.default_rng(0).random((13, 3)))
    with pytest.warns(WriterbenchWarning, match=r"w2/0\.jpg = w2/3\.png"):
        (run_result,), (score_result,) = writerbench.run("hinge", pages, jobs=1), writerbench.score(pages, "v.npz")
    assert (run_result.scores, run_result.pages.copies) == (expected.scores, {"w2/0.jpg": "w2/3.png"})
    assert score_result.pages == run_result.pages


def test_duplicate_under_another_writer_is_rejected(tmp_path):
    pages = write_handwriting(tmp_path / "pages")
    save_image(pages / "w1/9.jpg", get_handwriting_page(2, 3))
    with pytest.raises(InputError, match=r"different writers.*w1/9\.jpg = w2/3\.png"):
        writerbench.run(embed_bar, pages)


@pytest.mark.parametrize("name", ["codices", "iam-binarised"])
def test_real_pages_of_one_book_or_one_text_are_not_duplicates(name, get_real_data):
    files = sorted(path for path in get_real_data(name).rglob("*") if path.suffix in (".jpg", ".png"))[:150]
    assert find_duplicates(files) == []
