"""Incremental updates of the search index, and its recovery from corruption and interruption."""

import json
import os
import shutil
import subprocess
import time
import zlib
from pathlib import Path

import pytest

import writerbench
from support import CLI_COMMAND, draw_toy_page, save_image, write_toy_dataset
from writerbench import WriterbenchWarning
from writerbench.indexing.search_index import SearchIndex

METHOD_SOURCE = """
import os, time, zlib
def log_call(name):
    with open("calls.log", "a") as log: log.write(f"{name} ")
class LoggingMethod:
    cache_key = "1"
    def fit(self, pages): log_call("fit")
    def state(self): return {}
    def restore(self, state): pass
    def embed(self, page):
        log_call(f"page{zlib.crc32(page)}")
        time.sleep(float(os.environ.get("EMBED_SECONDS", 0)))
        return (page < 9).ravel()
"""
METHOD = "method.py:LoggingMethod"
CALL_LOG = Path("calls.log")
MAX_PROBE_PAGES = 6  # including the example and the built-in page


def get_call_name(writer, page):
    """Return what the method logs when it embeds that toy page."""
    return f"page{zlib.crc32(draw_toy_page(writer, page))}"


@pytest.fixture
def run_search(toy_dataset, monkeypatch):
    """A function that searches `toy_dataset`, and returns the distances by page name and the method's calls."""
    Path("method.py").write_text(METHOD_SOURCE)
    monkeypatch.setattr("writerbench.utils.filesystem.MIN_FILE_AGE_SECONDS", 0)

    def search_toy_dataset(**options):
        CALL_LOG.write_text("")
        time.sleep(0.02)  # longer than the resolution of file timestamps
        hits = writerbench.search(toy_dataset, toy_dataset / "w0/0.png", method=METHOD, top=99, jobs=1, **options)
        return {hit.name: hit.distance for hit in hits}, set(CALL_LOG.read_text().split())

    return search_toy_dataset


def test_every_search_skips_unreadable_files_with_warning(run_search, toy_dataset):
    (toy_dataset / "truncated.png").write_bytes((toy_dataset / "w0/0.png").read_bytes()[:60])
    (toy_dataset / "dangling.jpg").symlink_to("missing")
    for _ in range(2):
        with pytest.warns(WriterbenchWarning) as warnings:
            distances, _ = run_search()
        messages = " ".join(str(warning.message) for warning in warnings)
        assert len(distances) == 11
        assert "truncated.png" in messages
        assert "dangling.jpg" in messages


def test_index_tracks_added_changed_moved_and_removed_files(run_search, toy_dataset, tmp_path, monkeypatch):
    _, calls = run_search()
    assert calls > {"fit", *(get_call_name(writer, page) for writer in range(4) for page in range(3))}

    save_image(toy_dataset / "w0/new.png", draw_toy_page(0, 9))
    status = (toy_dataset / "w1/0.png").stat()
    os.utime(save_image(toy_dataset / "w1/0.png", draw_toy_page(7, 0)), ns=(status.st_atime_ns, status.st_mtime_ns))
    (toy_dataset / "w2/0.png").rename(toy_dataset / "moved.png")
    (toy_dataset / "w3/0.png").unlink()
    distances, calls = run_search()
    assert {get_call_name(0, 9), get_call_name(7, 0)} <= calls
    assert "fit" not in calls
    assert len(calls) <= 2 + MAX_PROBE_PAGES

    _, calls = run_search()
    assert len(calls) <= MAX_PROBE_PAGES

    monkeypatch.setenv("WRITERBENCH_CACHE", str(tmp_path / "empty"))
    expected, _ = run_search()
    assert distances == pytest.approx(expected, abs=1e-6)


def test_refit_fits_method_again(run_search):
    run_search()
    _, calls = run_search(refit=True)
    assert "fit" in calls


def test_repeated_search_does_not_need_per_page_cache_entries(run_search, tmp_path):
    expected, _ = run_search()
    for section in ("embeddings", "images"):
        shutil.rmtree(tmp_path / "cache" / section, ignore_errors=True)
    distances, calls = run_search()
    assert distances == expected
    assert len(calls) <= MAX_PROBE_PAGES


def test_method_is_fitted_again_after_corpus_has_doubled(run_search, toy_dataset):
    run_search()
    write_toy_dataset(toy_dataset, range(4, 10))
    _, calls = run_search()
    assert "fit" in calls


@pytest.mark.parametrize("file_name", ["vectors", "manifest", "evidence"])
@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[: len(data) // 2], lambda data: data[:99] + b"\x7f" * 99 + data[198:]],
    ids=["truncated", "overwritten"],
)
def test_search_recovers_from_corrupt_index_file(file_name, corrupt_bytes, run_search, tmp_path):
    expected, _ = run_search()
    (path,) = tmp_path.glob(f"cache/indexes/*/{file_name}")
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    distances, _ = run_search()
    assert distances == expected


def test_search_recovers_from_deleted_vector_file(run_search, tmp_path):
    expected, _ = run_search()
    (path,) = tmp_path.glob("cache/indexes/*/vectors")
    path.unlink()
    distances, _ = run_search()
    assert distances == expected


def test_interrupted_search_resumes_after_last_completed_batch(run_search, monkeypatch):
    batch_sizes, add_files = [], SearchIndex.add_files

    def interrupt_third_batch(index, signatures, embedded):
        batch_sizes.append(len(signatures))
        if len(batch_sizes) == 3:
            raise InterruptedError
        add_files(index, signatures, embedded)

    monkeypatch.setattr("writerbench.indexing.search_index.FILES_PER_BATCH", 5)
    monkeypatch.setattr(SearchIndex, "add_files", interrupt_third_batch)
    with pytest.raises(InterruptedError):
        run_search()
    distances, calls = run_search()
    assert batch_sizes == [5, 5, 2, 2]
    assert len(distances) == 11
    assert len(calls) <= 2 + MAX_PROBE_PAGES


def test_concurrent_searches_agree_after_killed_search(run_search, toy_dataset):
    command = [*CLI_COMMAND, "search", toy_dataset, "--like", toy_dataset / "w0/0.png", "-m", METHOD]
    command += ["--jobs", "1", "--top", "99", "--format", "json"]
    with subprocess.Popen(command, env=os.environ | {"EMBED_SECONDS": "0.2"}, stderr=subprocess.DEVNULL) as process:
        while not CALL_LOG.exists() or CALL_LOG.read_text().count("page") < 9:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first_hits, second_hits = (json.loads(process.communicate()[0]) for process in processes)
    expected, _ = run_search()
    assert first_hits == second_hits
    assert {hit["name"]: hit["distance"] for hit in first_hits} == expected
