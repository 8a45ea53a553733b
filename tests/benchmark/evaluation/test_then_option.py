"""The rows that `run(then=...)` adds, and the pages that their post-processors are fitted on."""

from pathlib import Path

import pytest

import writerbench
from support import embed_bar, get_handwriting_page, save_image, write_handwriting, write_icdar2013
from writerbench import InputError, MethodError


@pytest.fixture
def dataset(tmp_path):
    write_handwriting(tmp_path / "letters/train", range(11, 17))
    write_handwriting(tmp_path / "letters/test", range(1, 7))
    return tmp_path / "letters"


def run_serially(*arguments, **options):
    return writerbench.run(*arguments, jobs=1, **options)


def test_each_postprocessor_adds_a_row_from_one_embedding_pass(dataset):
    calls = []

    def embed_rows(page):
        calls.append(1)
        return (page < 128).mean(axis=1)[:150]

    results = run_serially(embed_rows, dataset, then=["whiten,shrinkage=0.5", "rerank"])
    assert [(result.method, result.reranked, result.training.data) for result in results] == [
        ("embed_rows", False, "unknown"),
        ("embed_rows+whiten,shrinkage=0.5", False, "letters:train (18 pages, 6 writers)"),
        ("embed_rows+whiten,shrinkage=0.5+rerank", True, "letters:train (18 pages, 6 writers)"),
    ]
    assert 36 <= len(calls) < 36 + 10


def test_postprocessor_is_fitted_on_unlabelled_test_pages_without_training_split(dataset):
    fit_calls = []

    class Spy:
        def fit(self, vectors, writers=None):
            fit_calls.append((len(vectors), writers))

        def transform(self, vectors):
            return vectors

    original, postprocessed = run_serially("hinge", dataset / "test", then=Spy)
    assert fit_calls == [(18, None)]
    assert (original.training.saw_test, postprocessed.training.saw_test) == (False, True)
    assert postprocessed.scores == original.scores


def test_train_on_applies_to_the_postprocessed_row_only(dataset):
    results = run_serially("hinge", dataset / "test", then="whiten", train_on=dataset / "train")
    assert [result.method for result in results] == ["hinge", "hinge,train-on=train+whiten"]


def test_training_pages_of_postprocessor_are_checked_for_leaks(dataset):
    save_image(dataset / "train/w11/copy.png", get_handwriting_page(1, 1))
    with pytest.raises(InputError, match="identical images"):
        run_serially("hinge", dataset, then="whiten")


def test_postprocessor_that_reads_other_pages_is_flagged_and_skipped_where_pages_are_withheld(tmp_path):
    Path("custom.py").write_text(
        "def root(x, power=0.5): return abs(x) ** power\ndef centre(x): return x - x.mean(0)\n"
    )
    dataset = write_icdar2013(tmp_path / "icdar2013")
    results = run_serially(embed_bar, dataset, then=["custom.py:root,power=0.3", "custom.py:centre"])
    assert [result.reranked for result in results if result.protocol == "icdar2013"] == [False, False, True]
    assert [result.reranked for result in results if result.protocol == "icdar2013-cross-script"] == [False, False]


@pytest.mark.parametrize(
    ("postprocessor", "error", "message"),
    [
        ("witen", InputError, "unknown stage"),
        ("whiten,size=3", InputError, "no option"),
        (lambda vectors: vectors[1:], MethodError, "shape"),
    ],
)
def test_invalid_postprocessor_is_rejected(postprocessor, error, message, toy_dataset):
    with pytest.raises(error, match=message):
        run_serially(embed_bar, toy_dataset, then=postprocessor)


def test_postprocessed_rows_keep_their_seeds_after_a_run_without_postprocessors(dataset):
    for seed in (0, 1):
        run_serially("hinge", dataset, then="whiten", out="out", seed=seed)
    run_serially("hinge", dataset, out="out")
    (leaderboard,) = writerbench.table("out").leaderboards
    assert {row.method: len(row.results) for row in leaderboard.measured_rows} == {"hinge": 2, "hinge+whiten": 2}
