"""Fits and embeddings of a method with a `cache_key` are reused until one of their inputs changes."""

import os
import warnings
from functools import partial

import numpy as np
import pytest

import writerbench
from support import draw_toy_page, embed_bar, save_image, write_icdar2013
from writerbench import WriterbenchWarning

MAX_PROBE_CALLS = 8
run_serially = partial(writerbench.run, jobs=1)


@pytest.fixture
def method_class():
    """A trainable method that records its calls, and is interrupted after each of `interrupt_after` embeddings."""

    class Centred:
        cache_key = "1"
        fit_calls, embed_calls, interrupt_after = [], [], []

        def fit(self, pages, writers=None):
            self.fit_calls.append((len(pages), writers and sorted(set(writers))))
            self.mean = np.mean(list(pages.map(embed_bar)), axis=0)

        def state(self):
            return {"mean": self.mean}

        def restore(self, state):
            self.mean = state["mean"]

        def embed(self, page):
            if len(self.embed_calls) in self.interrupt_after:
                raise KeyboardInterrupt
            self.embed_calls.append(1)
            return embed_bar(page) - self.mean

    return Centred


def test_one_fit_and_embedding_pass_serve_all_protocols_and_second_run(method_class, tmp_path):
    dataset = write_icdar2013(tmp_path / "icdar2013")
    first, second = run_serially(method_class, dataset), run_serially(method_class, dataset)
    assert method_class.fit_calls == [(12, ["027", "028", "029"])]
    assert len(method_class.embed_calls) < 2 * 16
    assert [result.scores for result in first] == [result.scores for result in second]
    assert second[0].training.data == "icdar2013:train (12 pages, 3 writers)"
    assert not second[0].training.saw_test
    assert second[0].provenance.seconds_per_page == pytest.approx(first[0].provenance.seconds_per_page)


def test_cache_is_invalidated_by_training_pages_seed_and_cache_key(method_class, tmp_path):
    dataset = write_icdar2013(tmp_path / "icdar2013")

    def measure_run(**options):
        """Return the number of fits in one run, and whether it embedded all pages."""
        method_class.fit_calls.clear()
        method_class.embed_calls.clear()
        run_serially(method_class, dataset, **options)
        return len(method_class.fit_calls), len(method_class.embed_calls) > MAX_PROBE_CALLS

    assert measure_run() == (1, True)
    save_image(tmp_path / "icdar2013/icdar2013_benchmarking_dataset/027_1.tif", draw_toy_page(0, 20))
    assert measure_run() == (0, False)
    save_image(tmp_path / "icdar2013/experimental_dataset_2013/027_1.tif", draw_toy_page(12, 20))
    assert measure_run() == (1, True)
    assert measure_run(seed=1) == measure_run(cache=False) == (1, True)
    method_class.cache_key = "2"
    assert measure_run() == (1, True)
    assert measure_run() == (0, False)


def test_changed_image_with_restored_modification_time_is_read_again(method_class, toy_dataset, monkeypatch):
    monkeypatch.setattr("writerbench.utils.filesystem.MIN_FILE_AGE_SECONDS", -1)
    assert run_serially(method_class, toy_dataset)[0].scores["map"] == 1
    original_stat = (toy_dataset / "w0/0.png").stat()
    save_image(toy_dataset / "w0/0.png", draw_toy_page(3, 9))
    os.utime(toy_dataset / "w0/0.png", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert run_serially(method_class, toy_dataset)[0].scores["map"] < 1


def test_subclass_does_not_inherit_cache_key(method_class, toy_dataset):
    class Subclass(method_class):
        pass

    run_serially(Subclass, toy_dataset)
    run_serially(Subclass, toy_dataset)
    assert len(method_class.fit_calls) == 2


def test_interrupted_run_resumes_from_cache(method_class, toy_dataset):
    method_class.interrupt_after.append(15)
    with pytest.raises(KeyboardInterrupt):
        run_serially(method_class, toy_dataset)
    method_class.interrupt_after.clear()
    method_class.embed_calls.clear()
    assert run_serially(method_class, toy_dataset)[0].scores["map"] == 1
    assert len(method_class.fit_calls) == 1
    assert len(method_class.embed_calls) < 12


def test_corrupt_cache_entries_are_recomputed(method_class, toy_dataset, tmp_path):
    expected = run_serially(method_class, toy_dataset)[0].scores
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-4] + b"\x01\x02\x03\x7f")
    assert run_serially(method_class, toy_dataset)[0].scores == expected
    assert len(method_class.fit_calls) == 2
    assert len(method_class.embed_calls) > 24


def test_unwritable_cache_only_warns(method_class, toy_dataset, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(WriterbenchWarning, match="WRITERBENCH_CACHE"):
        assert run_serially(method_class, toy_dataset)[0].scores["map"] == 1


def test_page_warning_is_replayed_from_cache(toy_dataset):
    calls = []

    class WarningMethod:
        cache_key = "1"

        def embed(self, page):
            calls.append(1)
            if np.array_equal(page, draw_toy_page(2, 1)):
                warnings.warn("smudged", stacklevel=1)
            return embed_bar(page)

    for _ in range(2):
        calls.clear()
        with pytest.warns(WriterbenchWarning, match=r"w2.1\.png: smudged"):
            run_serially(WarningMethod, toy_dataset)
    assert len(calls) <= MAX_PROBE_CALLS


def test_checkpoints_survive_interruption_and_are_deleted_after_fit(method_class, toy_dataset):
    checkpoint_paths = []

    class Resuming(method_class):
        cache_key = "1"

        def __init__(self, checkpoints):
            self.path = checkpoints / "step"

        def fit(self, pages):
            checkpoint_paths.append(self.path)
            if not self.path.exists():
                self.path.touch()
                raise KeyboardInterrupt
            super().fit(pages)

    with pytest.raises(KeyboardInterrupt):
        run_serially(Resuming, toy_dataset)
    assert run_serially(Resuming, toy_dataset)[0].scores["map"] == 1
    assert checkpoint_paths[0] == checkpoint_paths[1]
    assert not checkpoint_paths[0].exists()
