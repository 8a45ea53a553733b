"""The readers of the public data sets, and their detection from a path."""

import shutil
import warnings

import numpy as np
import pytest

from support import save_image, touch_files, write_icdar2013
from writerbench import InputError, load
from writerbench_protocols.definitions.cvl import TRAINING_WRITERS


def summarize_splits(dataset, **options):
    """Return the sample count, the query count and `is_partial` of each split of `dataset`, by protocol name."""
    return {
        split.protocol.name: (len(split.samples), len(split.task.queries), split.is_partial)
        for split in load(dataset, **options).create_splits()
    }


def test_complete_icdar2013_has_published_counts(get_real_data):
    assert summarize_splits(f"icdar2013={get_real_data('icdar2013')}") == {
        "icdar2013": (1000, 1000, False),
        "icdar2013-english": (500, 500, False),
        "icdar2013-greek": (500, 500, False),
        "icdar2013-cross-script": (1000, 1000, False),
    }
    assert len(load(f"icdar2013:train={get_real_data('icdar2013')}").names) == 400


def test_complete_icdar2011_is_found_at_any_depth(tmp_path):
    names = [f"{writer}-{text}.tif" for writer in range(1, 27) for text in range(1, 9)]
    touch_files(tmp_path / "a/b/uncropped", names)
    touch_files(tmp_path / "a/Cropped Images", [name.replace("-", "_") for name in names])
    assert summarize_splits(f"icdar2011={tmp_path}") == {
        "icdar2011": (208, 208, False),
        "icdar2011-cropped": (208, 208, False),
    }


def test_complete_cvl_has_published_counts(tmp_path, get_real_data):
    names = (get_real_data("names") / "cvl-cropped.txt").read_text().split()
    expected = {"cvl": (1545, 1545, False), "cvl-test": (1413, 1413, False)}
    assert summarize_splits(f"cvl={touch_files(tmp_path, names)}") == expected
    assert summarize_splits(f"cvl={touch_files(tmp_path, ['0431-3-cropped.tif', '0431-4-cropped.tif'])}") == expected
    assert summarize_splits(f"cvl={get_real_data('names') / 'cvl-cropped.txt'}", with_images=False) == expected
    assert {sample.writer for sample in load(f"cvl={tmp_path}").training_samples} == TRAINING_WRITERS


def test_complete_iam_has_published_counts(tmp_path, get_real_data):
    forms = get_real_data("iam-binarised") / "forms.txt"
    shutil.copy(forms, tmp_path)
    touch_files(
        tmp_path / "formsA-D", [f"{line.split()[0]}.png" for line in forms.read_text().splitlines() if line[0] != "#"]
    )
    assert (
        summarize_splits(f"iam={tmp_path}")
        == summarize_splits(f"iam={forms}", with_images=False)
        == {"iam": (1539, 301, False)}
    )


def test_complete_historical_datasets_have_published_counts(tmp_path, get_real_data):
    for split, directories in {
        "test": ["ScriptNet-HistoricalWI-2017-binarized", "ScriptNet-HistoricalWI-2017-color"],
        "train": ["icdar2017-training-binary"],
    }.items():
        names = [
            f"{line.split()[0]}.png"
            for line in (get_real_data("names") / f"historical-wi-{split}.txt").read_text().splitlines()
        ]
        for directory in directories:
            touch_files(tmp_path / "wi" / directory, names)
    assert set(summarize_splits(f"historical-wi={tmp_path / 'wi'}").values()) == {(3600, 3600, False)}
    assert len(load(f"historical-wi:train={tmp_path / 'wi'}").names) == 394 * 3
    validation = load(f"hisir19:train={get_real_data('names') / 'hisir19-validation.csv'}", with_images=False)
    assert (len(validation.names), len(set(validation.writers))) == (1200, 520)


def test_hisir19_reads_writers_from_its_ground_truth(tmp_path):
    touch_files(tmp_path / "images", ["1.jpg", "2.jpg", "3.jpg"])
    (tmp_path / "truth.csv").write_text("FILENEMA,ID\n1.jpg,5\n2.jpg,5\n3.jpg,6\n4.jpg,6\n")
    assert summarize_splits(f"hisir19={tmp_path}") == {"hisir19": (3, 2, True)}


@pytest.mark.parametrize(
    ("releases", "expected"),
    [(["wi_comp_19_test", "wi_comp_19_test_v2"], "wi_comp_19_test"), (["wi_comp_19_test_v2"], "wi_comp_19_test_v2")],
)
def test_hisir19_never_mixes_its_test_releases(releases, expected, tmp_path):
    touch_files(tmp_path, [f"{release}/{number}.jpg" for release in releases for number in (1, 2, 3)])
    (tmp_path / "ground_truth.csv").write_text("FILENAME,ID,CATEGORY\n1.jpg,5,0\n2.jpg,5,0\n3.jpg,6,0\n")
    with warnings.catch_warnings(action="ignore"):  # about the images of the unused release
        dataset = load(f"hisir19={tmp_path}")
    assert dataset.writers == ["5", "5", "6"]
    assert {sample.file.path.parent.name for sample in dataset.test_samples} == {expected}


@pytest.mark.parametrize(("name", "image"), [("hisir19", "1.jpg"), ("iam", "a01-000u.png")])
def test_two_images_for_one_page_are_rejected(name, image, tmp_path):
    touch_files(tmp_path, [f"first/{image}", f"second/{image}"])
    (tmp_path / "truth.csv").write_text("FILENAME,ID\n1.jpg,5\n")
    with pytest.raises(InputError, match="more than once"):
        load(f"{name}={tmp_path}")


def test_hisfrag20_infers_splits_from_directory_names(tmp_path):
    touch_files(tmp_path, ["hisfrag20_test/1_1_1.jpg", "hisfrag20_test/1_2_1.jpg", "hisfrag20/1_7_1.jpg"])
    dataset = load(f"hisfrag20={tmp_path}")
    assert (dataset.names, [sample.name for sample in dataset.training_samples]) == (["1_1_1", "1_2_1"], ["1_7_1"])


@pytest.mark.parametrize("removed", ["xml", "ascii"])
def test_iam_forms_are_cropped_to_their_handwriting(removed, tmp_path, get_real_data):
    shutil.copytree(
        get_real_data("iam-forms"),
        tmp_path / "iam",
        ignore=shutil.ignore_patterns(removed),
        copy_function=shutil.copyfile,
    )
    crops = [sample.file.crop for sample in load(f"iam={tmp_path / 'iam'}").test_samples]
    assert len(crops) == 8
    assert all(top > 600 and bottom < 2850 for _, top, _, bottom in crops)


def test_iam_form_without_writer_or_line_boxes_is_rejected(tmp_path):
    save_image(tmp_path / "a01-000u.png", np.zeros((354, 248), np.uint8))
    with pytest.raises(InputError, match=r"forms\.txt"):
        load(f"iam={tmp_path}")
    (tmp_path / "forms.txt").write_text("# comment\na01-000u 000 2 prt 7 5 52 36\n")
    with pytest.raises(InputError, match=r"printed text.*lines\.txt"):
        load(f"iam={tmp_path}")


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("icdar2013", ["notes.png"], "001_1.tif"),
        ("icdar2013", ["a/001_1.tif", "b/001_1.tif"], "more than once"),
        ("cvl", ["testset/pages/0052-1.tif"], "cropped release"),
        ("icdar13", ["001_1.tif"], "the data sets are"),
    ],
)
def test_wrong_directory_error_describes_the_expected_input(name, files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(f"{name}={touch_files(tmp_path, files)}")


def test_public_dataset_is_detected_by_name_or_by_directory_names(tmp_path):
    write_icdar2013(tmp_path / "data" / "icdar2013")
    write_icdar2013(tmp_path / "elsewhere")
    assert (
        load("icdar2013").writers
        == load(tmp_path / "elsewhere").writers
        == [f"0{writer}" for writer in range(27, 31) for _ in range(4)]
    )
