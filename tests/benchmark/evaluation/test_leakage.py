"""The selection of a training set, and the rejection of one that overlaps the test pages."""

from functools import partial
from pathlib import Path

import pytest
from PIL import Image

import writerbench
from support import (
    draw_toy_page,
    embed_bar,
    get_handwriting_page,
    save_image,
    write_handwriting,
    write_icdar2013,
    write_toy_dataset,
)
from writerbench import InputError, WriterbenchWarning

run_serially = partial(writerbench.run, jobs=1)


class Supervised:
    embed = staticmethod(embed_bar)

    def fit(self, pages, writers):
        assert len(pages) == len(writers)


@pytest.fixture
def iam_directory(tmp_path):
    directory = tmp_path / "data" / "iam"
    for index in range(4):
        save_image(directory / f"a01-00{index}.png", draw_toy_page(8 + index // 2, index))
    (directory / "forms.txt").write_text("".join(f"a01-00{index} 00{index // 2}\n" for index in range(4)))
    return directory


def test_method_is_fitted_on_unlabelled_test_pages_without_training_split(toy_dataset):
    fit_calls = []

    class OptionalLabels:
        embed = staticmethod(embed_bar)

        def fit(self, pages, writers=None):
            fit_calls.append((len(pages), writers))

    assert run_serially(OptionalLabels, toy_dataset)[0].training.saw_test
    assert fit_calls == [(12, None)]


def test_labels_are_not_passed_to_another_parameter_of_fit(tmp_path):
    class Epochs:
        embed = staticmethod(embed_bar)

        def fit(self, pages, epochs=3):
            assert epochs == 3

    assert "unlabelled" in run_serially(Epochs, write_icdar2013(tmp_path / "icdar2013"))[0].training.data


def test_supervised_method_is_skipped_without_labelled_training_set(toy_dataset):
    with pytest.warns(WriterbenchWarning, match="skipped.*--train-on"):
        assert [result.method for result in run_serially([Supervised, embed_bar], toy_dataset)] == ["embed_bar"]


def test_supervised_method_trains_on_iam_by_default(toy_dataset, iam_directory):
    assert run_serially(Supervised, toy_dataset)[0].training.data == "iam (4 pages, 2 writers)"


def test_supervised_method_does_not_train_on_iam_when_tested_on_iam(iam_directory):
    with pytest.warns(WriterbenchWarning, match="skipped"), pytest.raises(InputError, match="nothing was scored"):
        run_serially(Supervised, "iam")


def test_train_on_appears_only_in_names_of_trainable_methods(toy_dataset, tmp_path):
    training_set = write_toy_dataset(tmp_path / "other", range(8, 11))
    results = run_serially([Supervised, embed_bar], toy_dataset, train_on=training_set)
    assert [result.method for result in results] == ["Supervised,train-on=other", "embed_bar"]


def test_run_rejects_training_on_test_writer(toy_dataset):
    with pytest.raises(InputError, match="share writers"):
        run_serially(Supervised, toy_dataset, train_on=toy_dataset)


def test_run_rejects_training_on_test_image(toy_dataset, tmp_path):
    training_set = write_toy_dataset(tmp_path / "other", range(8, 11))
    save_image(training_set / "w8" / "copy.tif", draw_toy_page(2, 1))
    with pytest.raises(InputError, match=r"identical images \(w2/1.png\)"):
        run_serially(Supervised, toy_dataset, train_on=training_set)


@pytest.mark.parametrize("uses_saved_fit", [False, True])
def test_run_rejects_training_on_rescaled_and_cropped_test_page(uses_saved_fit, tmp_path):
    training_set = write_handwriting(tmp_path / "a", (1, 2), (1, 2))
    test_set = write_handwriting(tmp_path / "b", (3, 4), (1, 2))
    save_image(training_set / "w1/copy.jpg", Image.fromarray(get_handwriting_page(4, 2)[6:, :-30]).resize((700, 220)))
    method, options = "contour-vlad", {"train_on": training_set}
    if uses_saved_fit:
        run_serially(method, write_handwriting(tmp_path / "c", (5, 6), (1, 2)), out="out", **options)
        method, options = f"contour-vlad,fitted={next(Path('out/fits').iterdir())}", {}
    with pytest.raises(InputError, match=r"copies of pages.*w4/2\.png"):
        run_serially(method, test_set, **options)


def test_run_rejects_declared_overlap_of_hisfrag20_and_hisir19(tmp_path):
    for index in range(4):
        save_image(tmp_path / f"frag/hisfrag20/{index // 2}_{index}_1.png", draw_toy_page(8 + index // 2, index))
        save_image(tmp_path / f"ir/{index}.png", draw_toy_page(index // 2, index))
    (tmp_path / "ir/truth.csv").write_text("".join(f"{index}.png,{index // 2}\n" for index in range(4)))
    with pytest.raises(InputError, match="cut from the same"):
        run_serially(Supervised, f"hisir19={tmp_path / 'ir'}", train_on=f"hisfrag20={tmp_path / 'frag'}")
    with pytest.raises(InputError, match="cut from the same"):
        run_serially(Supervised, f"hisfrag20:train={tmp_path / 'frag'}", train_on=f"hisir19={tmp_path / 'ir'}")
