"""Nothing that writerbench writes into a data directory is read as a page."""

import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import writerbench
from support import write_handwriting
from writerbench import InputError
from writerbench.datasets import generated_files

pytestmark = pytest.mark.charts


@pytest.fixture
def page_names(tmp_path, monkeypatch):
    """The page names of a custom data set, which becomes the working directory."""
    monkeypatch.chdir(write_handwriting(tmp_path / "pages", range(1, 4), (1, 2)))
    return writerbench.load(".").names


@pytest.mark.parametrize("options", [[], ["-o", "."], ["-o", "w1/notes"]])
def test_second_run_inside_the_data_directory_has_the_same_scores(options, page_names, run_cli):
    arguments = ["run", ".", "-m", "random", "-m", "orientation-features", "--jobs", 1, "--format", "json", *options]
    first, second = (json.loads(run_cli(*arguments).stdout) for _ in range(2))
    assert {".pdf", ".webp", ".png"} <= {path.suffix for path in Path().rglob("*") if not path.match("w?/?.png")}
    assert [result["scores"] for result in second] == [result["scores"] for result in first]
    assert writerbench.load(".").names == page_names


def test_exported_pages_and_the_cache_are_not_pages(page_names, run_cli, monkeypatch):
    monkeypatch.setenv("WRITERBENCH_CACHE", "my-cache")
    write_handwriting(Path("my-cache/synthetic"), (7,), (1,))
    assert run_cli("export", ".", "blind").exit_code == 0
    assert len(list(Path("blind").glob("*.png"))) == len(page_names)
    assert writerbench.load(".").names == page_names


def test_writer_directory_may_be_named_results(page_names):
    write_handwriting(Path("results"), (9,), (1, 2))
    assert writerbench.load(".").writers.count("results") == 2


def test_saved_plot_is_never_scored_as_a_page(page_names, run_cli, monkeypatch):
    for suffix in ("pdf", "png", "svg"):
        assert run_cli("profile", "w1/1.png", "--plot", f"w1/plot-{suffix}.{suffix}").exit_code == 0
    assert writerbench.load(".").names == page_names
    monkeypatch.setattr(generated_files, "MAX_OPENED_PNGS", 0)
    with pytest.raises(InputError, match=r"png\.png.*is a plot that writerbench wrote"):
        writerbench.run("random", ".")


def test_plot_with_a_long_pdf_cross_reference_table_is_not_a_page(page_names):
    figure = Figure()
    for index in range(300):  # each image is one PDF object
        figure.figimage([[index]], xo=index)
    figure.suppressComposite = True
    figure.savefig("w1/plot.pdf", metadata={"Creator": "writerbench"})
    assert b"writerbench" not in Path("w1/plot.pdf").read_bytes()[-generated_files.MARKER_RANGE :]
    assert writerbench.load(".").names == page_names


def test_chart_of_an_earlier_release_is_recognised_by_its_svg_marker(page_names):
    Path("w1/chart.svg").write_text('<svg data-made-by="writerbench"></svg>')
    Figure().savefig("w1/chart.pdf")
    assert writerbench.load(".").names == page_names


def test_pdf_from_another_program_is_a_page(page_names):
    Figure().savefig("w1/letter.pdf")
    assert writerbench.load(".").names == sorted([*page_names, "w1/letter.pdf"])
