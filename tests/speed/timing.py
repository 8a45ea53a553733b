"""Helpers that time a function call or a subprocess."""

import subprocess
import sys
import time

from writerbench.datasets.registry import list_available_datasets


def time_call(function, repeats=1):
    """Return the shortest wall-clock time, in seconds, of `repeats` calls of `function`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_process(*command):
    """Run `command`, and return its duration in seconds and the peak memory of its process tree in gigabytes."""
    import psutil

    start_time, peak_bytes = time.perf_counter(), 0
    child = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        try:
            assert child.wait(0.1) == 0, command
            return time.perf_counter() - start_time, peak_bytes / 1e9
        except psutil.TimeoutExpired:
            try:
                processes = child, *child.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
            except psutil.Error:
                continue


def time_command(*command, repeats=5):
    """Return the shortest duration, in seconds, of `repeats` runs of `command`."""
    return time_call(lambda: subprocess.run(list(map(str, command)), capture_output=True, check=True), repeats)


def time_pandas_import():
    """Return the seconds that a new interpreter takes to import pandas: the reference for start-up times."""
    return time_command(sys.executable, "-c", "import pandas")


def format_speedup(seconds, reference_seconds, reference_name):
    """Return both durations and their ratio as text."""
    return f"{seconds:.3g} s against {reference_seconds:.3g} s for {reference_name}: {reference_seconds / seconds:.2f}x"


def require_icdar2013(benchmark):
    """Decorate `benchmark` so that it is skipped if ICDAR 2013 is not installed."""

    def run_or_skip(directory):
        if "icdar2013" not in list_available_datasets():
            return ["skipped: needs icdar2013 under WRITERBENCH_DATA"]
        return benchmark(directory)

    return run_or_skip
