import shutil
from pathlib import Path

import numpy as np
import pytest

import writerbench
from contest_support import SECRET_NAME_PATTERN, find_secret_names, list_page_names, write_secret_dataset
from support import embed_bar, embed_dot, save_image

pytestmark = pytest.mark.filterwarnings("ignore::writerbench.WriterbenchWarning")
FORMATS = ["text", "markdown", "latex", "csv", "json", "html"]


@pytest.fixture
def dataset():
    """A data set with a blank page and a duplicate, both of which a result would name."""
    directory = write_secret_dataset("secret")
    save_image(directory / "zqwriter0/zqpageblank.png", np.full((40, 120), 255, np.uint8))
    shutil.copy(directory / "zqwriter1/zqpage0.png", directory / "zqwriter1/zqpagecopy.png")
    return directory


def embed_failing(page):
    raise ValueError


@pytest.mark.parametrize("condition", [None, "pen:1"])
@pytest.mark.parametrize("output_format", ["text", "json", "html"])
def test_score_with_key_writes_and_prints_no_page_name(condition, output_format, dataset, run_cli):
    key_path = writerbench.export(dataset, "pages", condition=condition)
    writerbench.embed(embed_dot, "pages", "m.npz", jobs=1)
    process = run_cli("score", key_path, "m.npz", "--format", output_format, "--verification")
    assert process.exit_code == 0
    assert find_secret_names("results") == []
    assert not SECRET_NAME_PATTERN.search((process.stdout + process.stderr).encode())
    text = process.output + "".join(path.read_text("utf-8") for path in Path("results").rglob("*.json"))
    assert [name for name in list_page_names() if name in text] == []


@pytest.mark.parametrize(("width", "kind"), [(3, "embeddings"), (17, "distances")])
def test_error_of_score_with_key_has_the_opaque_name(width, kind, dataset):
    key_path = writerbench.export(dataset, "pages")
    values = np.random.default_rng(0).random((17, width))
    values[:, :2] = np.nan
    np.savez("m.npz", names=list_page_names(), values=values)
    with pytest.raises(writerbench.InputError, match=r"page p[0-9a-f]{16}\.png") as error:
        writerbench.score(key_path, "m.npz", kind=kind)
    assert not SECRET_NAME_PATTERN.search(str(error.value).encode())


def test_blind_result_is_tested_against_a_run_like_an_unredacted_one(dataset):
    key_path = writerbench.export(dataset, "pages")
    writerbench.embed(embed_dot, "pages", "m.npz", jobs=1)
    reference = writerbench.run(embed_bar, dataset, name="bar", jobs=1)
    blind, unredacted = writerbench.score(key_path, "m.npz"), writerbench.run(embed_dot, dataset, name="m", jobs=1)
    actual, expected = (writerbench.compare([*reference, *results], ["m", "bar"]) for results in (blind, unredacted))
    assert actual.differences == expected.differences
    assert len(writerbench.table([*reference, *blind]).leaderboards) == 1


def test_score_with_key_redacts_the_report_of_other_results(dataset):
    writerbench.run([embed_dot, embed_failing], dataset, out="results", jobs=1, on_failure=lambda *_: None)
    assert Path("results/report.html") in find_secret_names("results")
    key_path = writerbench.export(dataset, "pages")
    writerbench.embed(embed_bar, "pages", "m.npz", jobs=1)
    report = writerbench.score(key_path, "m.npz", out="results").report
    assert [path for path in find_secret_names("results") if path.parent.name == "results"] == []
    assert len(report.leaderboards[0].measured_rows) == 2


def test_drop_worst_omits_names_and_images_but_no_score(dataset):
    writerbench.run([embed_dot, embed_bar, embed_failing], dataset, out="results", jobs=1, on_failure=lambda *_: None)
    full, redacted = writerbench.table("results"), writerbench.table("results", drop=["worst"])
    assert "image/webp" in full.render("html")
    text = "".join(map(redacted.render, FORMATS)) + redacted.to_pandas().to_csv()
    assert not SECRET_NAME_PATTERN.search(text.encode())
    assert "image/webp" not in text
    assert redacted.get_tables()[0].rows == full.get_tables()[0].rows
