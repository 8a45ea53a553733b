import os

import pytest

import writerbench
from writerbench import InputError
from writerbench.utils.cache import Cache, evict_entries, measure_directory_size


def test_evict_entries_clears_least_recently_used_directory_first(tmp_path):
    cache = Cache(tmp_path)
    for timestamp, key in enumerate("abc"):
        cache.get_section("embeddings", key).write_entry("page", bytes(996))
        os.utime(tmp_path / "embeddings" / key, (timestamp, timestamp))
    cache.get_section("embeddings", "a")  # marks it as the most recently used
    assert evict_entries(tmp_path, 2500) == 2000
    assert [key for key in "abc" if cache.get_section("embeddings", key).read_entry("page")] == ["a", "c"]


def test_evict_entries_keeps_locked_directories_and_unrelated_files(tmp_path):
    (tmp_path / "thesis.tex").write_text("unrelated")
    with Cache(tmp_path).get_section("fits", "key").lock_directory("fit") as directory:
        (directory / "checkpoint").write_text("weights")
        evict_entries(tmp_path, 0)
    assert (directory / "checkpoint").exists()
    assert (tmp_path / "thesis.tex").exists()


def test_run_enforces_cache_limit_without_changing_scores(toy_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("WRITERBENCH_CACHE_GB", "0.00001")
    first_results = writerbench.run("hinge", toy_dataset, jobs=1)
    assert measure_directory_size(tmp_path / "cache") < 10_100
    assert writerbench.run("hinge", toy_dataset, jobs=1)[0].scores == first_results[0].scores


@pytest.mark.parametrize("limit", ["5GB", "nan", "-1"])
def test_run_rejects_invalid_cache_limit(limit, toy_dataset, monkeypatch):
    monkeypatch.setenv("WRITERBENCH_CACHE_GB", limit)
    with pytest.raises(InputError, match="WRITERBENCH_CACHE_GB"):
        writerbench.run("hinge", toy_dataset)
