"""Directory scanning: hidden files, symbolic links, and the reporting of unused files."""

import pytest

from support import draw_toy_page, save_image, touch_files, write_icdar2013
from writerbench import InputError, WriterbenchWarning, load


def test_hidden_and_system_files_are_skipped(toy_dataset):
    touch_files(toy_dataset, [".DS_Store", "w0/._0.png", "w0/Thumbs.db", "__MACOSX/w0/0.png", ".git/a.png"])
    (toy_dataset / "w1" / "loop").symlink_to(toy_dataset)
    assert load(toy_dataset).names == [f"w{writer}/{page}.png" for writer in range(4) for page in range(3)]


def test_symlink_cycles_add_no_pages(toy_dataset):
    for source in range(4):
        for target in range(4):
            (toy_dataset / f"w{source}/to{target}").symlink_to(toy_dataset / f"w{target}")
    assert len(load(toy_dataset).names) == 12


def test_symlinks_to_missing_images_are_rejected(toy_dataset):
    (toy_dataset / "w1/lost.png").symlink_to("missing.png")
    (toy_dataset / "w2/loop.png").symlink_to("loop.png")
    with pytest.raises(InputError, match=r"broken symbolic links.*w[12]/lo\w+\.png, w[12]/lo\w+\.png"):
        load(toy_dataset)


@pytest.mark.parametrize("command", [["run", "-m", "random"], ["search", "--like", "own/w0/0.png", "-m", "random"]])
def test_unused_files_are_counted_in_messages(command, toy_dataset, run_cli):
    touch_files(toy_dataset, ["w0/letter.heic", "w0/0.xml", "w1/0.xml", "w1/.old.png"])
    output = run_cli(command[0], toy_dataset, *command[1:], "--jobs", 1).stderr
    for fragment in ("w0/letter.heic", "2 .xml", "1 hidden (w1/.old.png)"):
        assert fragment in output


def test_unlisted_images_are_counted_in_a_warning(toy_dataset):
    (toy_dataset / "Labels.csv").write_text("w0/0.png,a\nw0/1.png,a\nw1/0.png,b\n")
    with pytest.warns(WriterbenchWarning, match="9 excluded, as Labels.csv does not list them"):
        load(toy_dataset)


def test_images_outside_a_public_layout_are_counted_in_a_warning(tmp_path):
    dataset = write_icdar2013(tmp_path / "pages")
    touch_files(tmp_path / "pages", ["027_5.tif"])
    with pytest.warns(WriterbenchWarning, match=r"1 excluded.*027_5\.tif"):
        load(dataset)


def test_pages_outside_writer_directories_are_reported(toy_dataset):
    save_image(toy_dataset / "cover.png", draw_toy_page(1, 9))
    with pytest.warns(WriterbenchWarning, match=r"cover\.png"):
        assert len(load(toy_dataset).names) == 12
