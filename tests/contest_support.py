"""A small contest whose real page and writer names cannot occur in any output by chance."""

import re
from pathlib import Path

import numpy as np

import writerbench
from support import draw_toy_page, save_image

SECRET_NAME_PATTERN = re.compile(rb"zqwriter|zqpage", re.IGNORECASE)


def write_secret_dataset(directory, writer_count=5):
    for writer in range(writer_count):
        for page in range(3):
            save_image(Path(directory, f"zqwriter{writer}", f"zqpage{page}.png"), draw_toy_page(writer, page))
    return Path(directory)


def create_contest(dataset="secret"):
    """Export `dataset` to `pages`, create `board`, and return the key's path."""
    key_path = writerbench.export(dataset, "pages")
    writerbench.init_leaderboard("board", key_path)
    return key_path


def list_page_names():
    return sorted(path.name for path in Path("pages").iterdir())


def submit_values(name, values=None, seed=0, **options):
    """Submit `values` for the exported pages, by default random vectors, and return the entry's directory."""
    names = list_page_names()
    values = np.random.default_rng(seed).normal(size=(len(names), 4)) if values is None else values
    np.savez("values.npz", names=names, values=values)
    options = {"author": "An author", "trained_on": "none"} | options
    return writerbench.submit("pages", file="values.npz", name=name, out="board/submissions", **options)


def find_secret_names(directory):
    """Return the files below `directory` that contain a real page or writer name, in their path or their bytes."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    assert paths
    return [path for path in paths if SECRET_NAME_PATTERN.search(bytes(path) + path.read_bytes())]
