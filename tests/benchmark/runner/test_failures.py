"""Runs that are killed, interrupted or concurrent, that run out of disk space, or that lose cluster workers."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import writerbench
from support import CLI_COMMAND, embed_bar, write_toy_dataset

SLOW_METHOD = """
import os, time
def slow(page):
    open(f"busy-{os.getpid()}", "a").write(".")
    time.sleep(float(os.environ.get("DELAY", 0)))
    return page[11] < 9
class Slow:
    cache_key = "1"
    def embed_pages(self, pages):
        return pages.map(slow)
"""
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def start_run(tmp_path):
    """Return a function that starts `writerbench run` in a new process group. `delay` is in seconds per page."""
    write_toy_dataset(tmp_path / "pages", range(8), 8)
    (tmp_path / "slow.py").write_text(SLOW_METHOD)

    def start_process(method="slow.py:Slow", *options, delay=0.0):
        command = [*CLI_COMMAND, "run", "pages", "--jobs", "2", "--format", "json", "-m", method, *options]
        environment = os.environ | {"DELAY": str(delay)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, start_new_session=True, text=True, **pipes)

    return start_process


def wait_for_pages(count):
    deadline = time.monotonic() + 90
    while sum(path.stat().st_size for path in Path().glob("busy-*")) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@requires_posix
def test_repeatedly_killed_run_ends_with_correct_scores(start_run):
    for page_count in (2, 30, 64):
        process = start_run(delay=0.02)
        wait_for_pages(page_count)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    assert json.loads(start_run().communicate()[0])[0]["scores"]["map"] == 1


@requires_posix
def test_sigint_terminates_all_workers(start_run):
    # A shell's background job ignores Ctrl-C, and the subprocess would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_run(delay=0.2)
    signal.signal(signal.SIGINT, previous_handler)
    wait_for_pages(14)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    assert len(children) >= 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=2)[1])


def test_concurrent_runs_both_appear_on_the_leaderboard(start_run):
    processes = [start_run(f"slow.py:Slow,name={name}") for name in ("first", "second")]
    assert [json.loads(process.communicate()[0])[0]["scores"]["map"] for process in processes] == [1, 1]
    assert all(name in Path("results/leaderboard.md").read_text() for name in ("first", "second"))


def read_non_empty_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.stat().st_size}


def test_full_disk_leaves_the_earlier_result_intact(toy_dataset, monkeypatch):
    writerbench.run(embed_bar, toy_dataset, name="bar", out="out")
    writerbench.check("out", "pins.json", update=True)
    expected_contents = read_non_empty_files(Path("out"))

    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match=r"No space.*bar\.seed0\.json"):
        writerbench.run(embed_bar, toy_dataset, name="bar", out="out", cache=False)
    assert read_non_empty_files(Path("out")) == expected_contents
    with pytest.raises(writerbench.InputError, match="stale"):
        writerbench.check("out", "pins.json")


@requires_posix
def test_workers_exit_when_their_parent_is_killed(start_run):
    process = start_run(delay=0.2)
    wait_for_pages(14)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate(timeout=15)  # returns once no worker holds its pipes
    assert len(children) >= 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=2)[1])


def test_unfinished_page_iterator_leaks_no_thread(toy_dataset):
    iterators = []

    class PartialReader:
        def fit(self, pages):
            iterators.append(iter(pages))
            next(iterators[-1])

        embed = staticmethod(embed_bar)

    initial_threads = set(threading.enumerate())
    writerbench.run(PartialReader, toy_dataset, jobs=2)
    assert [thread for thread in set(threading.enumerate()) - initial_threads if "ThreadPool" in thread.name] == []


@requires_posix
@pytest.mark.slow
def test_cluster_reproduces_local_scores_when_a_worker_is_killed(start_run, tmp_path):
    local_results = json.loads(start_run("hinge", "-m", "slow.py:Slow", "--no-cache").communicate()[0])
    for path in Path().glob("busy-*"):
        path.unlink()
    dask = [sys.executable, "-m", "dask"]
    network_options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "scheduler.json"]
    popen_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": os.environ | {"DELAY": "0.2"}}
    cluster = [
        subprocess.Popen(
            [*dask, "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", *network_options], **popen_options
        )
    ]
    cluster += [
        subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *network_options], **popen_options)
        for _ in range(2)
    ]
    try:
        from distributed import Client

        with Client(scheduler_file="scheduler.json", timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        process = start_run("hinge", "-m", "slow.py:Slow", "--no-cache", "--scheduler", address)
        wait_for_pages(30)
        assert all(Path(f"busy-{worker.pid}").exists() for worker in cluster[1:])
        cluster[1].kill()
        cluster_results = json.loads(process.communicate(timeout=120)[0])
    finally:
        for cluster_process in cluster:
            cluster_process.kill()
            cluster_process.wait()
    assert [result["scores"] for result in cluster_results] == [result["scores"] for result in local_results]


def create_cluster(**options):
    from distributed import LocalCluster

    Path("methods.py").write_text(CLUSTER_METHODS)
    common_options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    return LocalCluster(threads_per_worker=1, **common_options, **options)


CLUSTER_METHODS = """
import multiprocessing, os, sys, time
from pathlib import Path
from distributed import get_worker
def wait_for_peers(page):
    try:
        Path(f"busy-{get_worker().name}").touch()
    except ValueError:
        return page[11] < 9
    deadline = time.monotonic() + 5
    while len(list(Path().glob("busy-*"))) < 12 and time.monotonic() < deadline and not Path("timeout").exists():
        time.sleep(0.02)
    if time.monotonic() >= deadline:
        Path("timeout").touch()
    return page[11] < 9
def crash(page):
    if "distributed.nanny" in sys.modules and multiprocessing.parent_process():
        os._exit(1)
    return page[11] < 9
class Rendezvous:
    def embed_pages(self, pages):
        return pages.map(wait_for_peers)
class Crash:
    def embed_pages(self, pages):
        return pages.map(crash)
"""


def test_cluster_workers_that_join_late_all_run_concurrently(start_run):
    with create_cluster(n_workers=0, processes=False) as cluster:
        process = start_run("methods.py:Rendezvous", "--no-cache", "--scheduler", cluster.scheduler_address)
        while not cluster.scheduler.tasks:
            assert process.poll() is None
            time.sleep(0.05)
        cluster.scale(12)
        assert json.loads(process.communicate(timeout=120)[0])
    assert (len(list(Path().glob("busy-*"))), Path("timeout").exists()) == (12, False)


def test_task_that_kills_its_cluster_workers_fails_without_a_traceback(start_run):
    with create_cluster(n_workers=1, scheduler_kwargs={"allowed_failures": 0}) as cluster:
        process = start_run("methods.py:Crash", "--no-cache", "--scheduler", cluster.scheduler_address)
        stderr = process.communicate(timeout=120)[1]
    assert process.returncode != 0
    assert "a worker died" in stderr
    assert "Traceback" not in stderr
