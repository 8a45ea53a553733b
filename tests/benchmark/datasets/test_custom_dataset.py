"""Custom data sets: labels from directory names, and the images that a labels file lists."""

from pathlib import Path

import pytest
from PIL import Image

from support import touch_files
from writerbench import InputError, load


def test_train_and_test_directories_are_splits(tmp_path):
    touch_files(tmp_path, ["train/a/1.png", "test/b/1.png", "test/c/1.png"])
    assert (load(tmp_path).writers, load(f"{tmp_path}:train").writers) == (["b", "c"], ["a"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/a/1.png", "test/b/1.png", "test/c/1.png", "figures/plot.png"], "test, train would be read"),
        (["trainset/a/1.png", "testset/b/1.png"], "would be read as a writer"),
        (["v2/train/a/1.png", "v2/test/b/1.png", "figures/plot.png"], "v2/test, v2/train"),
        (["anna/1.png", "ben/1.png", "formsA-D/a01-000.png"], "formsA-D belongs to iam, but anna, ben"),
        (["anna/1.png", "ben/1.png", "cvl/0001-1-cropped.tif"], "custom=PATH"),
        (["anna/1.png", "unknown/1.png", "unknown/2.png"], "marks a missing value"),
        (["a/\u00e9.png", "a/e\u0301.png", "b/1.png"], "Unicode form.*a/\u00e9.png"),
        (["a/\udce9.png", "b/1.png"], r"not UTF-8.*a/\\xe9\.png"),
    ],
)
def test_ambiguous_directory_layout_is_rejected(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(touch_files(tmp_path / "pages", files))


@pytest.mark.parametrize("image_name", ["rejected/a.png", "a.png"])
def test_listed_directory_must_match_the_image_path(image_name, tmp_path):
    touch_files(tmp_path, [image_name, "scans/b.png"])
    Path("l.csv").write_text("scans/a.png,x\nscans/b.png,y")
    with pytest.raises(InputError, match=r"no image for scans/a\.png"):
        load("l.csv")


def test_listed_name_may_be_a_stem_or_a_foreign_absolute_path(tmp_path):
    touch_files(tmp_path, ["scans/a.png", "scans/b.png"])
    Path("l.csv").write_text("a,x\nC:\\old\\scans\\b.tif,y")
    assert [sample.file.path.name for sample in load("l.csv").samples] == ["a.png", "b.png"]


def test_listed_multi_page_file_selects_all_pages_or_one(tmp_path):
    for name in ("a.pdf", "b.tif"):
        Image.new("L", (9, 9)).save(tmp_path / name, save_all=True, append_images=[Image.new("L", (9, 9))])
    Path("l.csv").write_text("a.pdf,x\nb.tif#2,y")
    assert load("l.csv").names == load("l.csv", with_images=False).names == ["a.pdf#1", "a.pdf#2", "b.tif#2"]
