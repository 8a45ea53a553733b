"""Benchmarks of a public leaderboard."""

from contextlib import chdir

import numpy as np
from commands import write_line_crops
from scoring import simulate_embeddings
from timing import time_call, time_command

import writerbench
from support import CLI_COMMAND
from writerbench.datasets.export_manifest import read_manifest_file

ENTRY_COUNT, PAGE_COUNT, WIDTH = 100, 1000, 512


def benchmark_leaderboard(directory):
    """Compare building a site with scoring each of its entries by `score`, and by `evaluate` from memory."""
    with chdir(directory):
        key_path = writerbench.export(write_line_crops(directory / "crops", PAGE_COUNT), "pages")
        writerbench.init_leaderboard("board", key_path)
        real_names = read_manifest_file(key_path).names
        names = sorted(real_names, key=real_names.get)
        paths, arrays = [f"{entry}.npz" for entry in range(ENTRY_COUNT)], []
        for entry, path in enumerate(paths):
            arrays.append(simulate_embeddings(PAGE_COUNT, WIDTH, noise=1.5 + entry / ENTRY_COUNT))
            vectors, writers = arrays[-1]
            np.savez(path, names=names, values=vectors[np.argsort(writers, kind="stable")])
            writerbench.submit("pages", file=path, name=f"entry-{entry}", author="a", out="board/submissions")
        score_seconds = time_call(lambda: [writerbench.score(key_path, path) for path in paths])
        evaluate_seconds = time_call(lambda: [writerbench.evaluate(*pair) for pair in arrays])
        build = [*CLI_COMMAND, "leaderboard", "build", "board", "--key", key_path, "-o", "site"]
        timings = {
            "build_leaderboard": time_call(lambda: writerbench.build_leaderboard("board", key_path, "site")),
            "leaderboard build": time_command(*build, repeats=1),
            "leaderboard validate": time_command(*CLI_COMMAND, "leaderboard", "validate", "board", repeats=1),
        }
    shape = f"{ENTRY_COUNT} x {PAGE_COUNT} x {WIDTH}"
    yield f"{shape} values: score {score_seconds:.3g} s, evaluate {evaluate_seconds:.3g} s"
    for name, seconds in timings.items():
        ratios = f"{seconds / score_seconds:.2f} times score, {seconds / evaluate_seconds:.2f} times evaluate"
        yield f"{name}: {seconds:.3g} s, {ratios}"


BENCHMARKS = {"leaderboard": benchmark_leaderboard}
