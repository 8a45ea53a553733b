"""Data sets that a user's file or another package declares."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import writerbench
from support import ROOT, draw_toy_page, embed_bar, save_image
from writerbench import InputError

EXAMPLE_PATH = ROOT / "docs" / "examples" / "letters.py"


@pytest.fixture
def letters_dataset(tmp_path):
    """The DATASET argument of the documented example declaration, with 12 pages by 3 writers."""
    for writer in range(3):
        for page, language in enumerate(["de", "de", "la", "la"]):
            save_image(tmp_path / f"scans/{writer}_{language}_{page}.png", draw_toy_page(writer, page))
    shutil.copy(EXAMPLE_PATH, tmp_path)
    return "letters.py:LETTERS=scans"


def test_declared_dataset_works_with_run_export_score_and_table(letters_dataset, run_cli):
    assert run_cli("run", letters_dataset, "-m", "hinge", "--jobs", 1).exit_code == 0
    assert run_cli("export", letters_dataset, "blind").exit_code == 0
    Path("letters.py").unlink()  # `score` and `table` must work without the declaration
    files = sorted(Path("blind").iterdir())
    np.savez(
        "theirs.npz",
        names=[file.name for file in files],
        values=[embed_bar(np.array(Image.open(file))) for file in files],
    )
    assert run_cli("score", "blind.key.json", "theirs.npz").exit_code == 0
    all_pages, across_languages = writerbench.table("results").leaderboards
    for leaderboard in (all_pages, across_languages):
        assert {row.method for row in leaderboard.measured_rows} == {"hinge", "theirs"}
    assert (all_pages.pages.title, across_languages.results[0].protocol) == ("Letters", "letters-across")
    assert [(row.method, row.scores) for row in all_pages.reported_rows] == [("Their method", {"map": 0.815})]
    assert "hard@3" in all_pages.displayed_metrics


def test_export_key_preserves_the_gallery_of_each_protocol(letters_dataset):
    exported_splits = writerbench.load(writerbench.export(letters_dataset, "blind")).create_splits()
    original_splits = writerbench.load(letters_dataset).create_splits()
    assert [split.task.gallery_sizes[0] for split in exported_splits] == [11, 6]
    assert [split.digest for split in exported_splits] == [split.digest for split in original_splits]


def install_entry_point(directory, entry_point, monkeypatch):
    (directory / "theirs-1.0.dist-info").mkdir()
    (directory / "theirs-1.0.dist-info/METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (directory / "theirs-1.0.dist-info/entry_points.txt").write_text(f"[writerbench.datasets]\n{entry_point}\n")
    monkeypatch.syspath_prepend(directory)


def test_entry_point_registers_dataset_by_name(letters_dataset, run_cli, tmp_path, monkeypatch):
    install_entry_point(tmp_path, "letters = letters:LETTERS", monkeypatch)
    shutil.copytree("scans", "data/letters")
    assert "letters (found)" in run_cli("list").stdout
    assert len(writerbench.load("letters").names) == 12
    del sys.modules["letters"]


def test_broken_entry_point_is_skipped_with_a_warning(toy_dataset, run_cli, tmp_path, monkeypatch):
    install_entry_point(tmp_path, "broken = missing_module:SET", monkeypatch)
    process = run_cli("run", toy_dataset, "-m", "random", "--jobs", 1)
    assert (process.exit_code, "the data set broken is skipped" in process.stderr) == (0, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"letters-across"', '"cvl-test"', "cvl already has a protocol"), ("hard@3", "top3", "unknown metric 'top3'")],
)
def test_invalid_declaration_is_rejected(old, new, message, letters_dataset):
    Path("letters.py").write_text(EXAMPLE_PATH.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        writerbench.load(letters_dataset)
