"""The order of an export's files reveals nothing about their writers."""

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import writerbench
from support import embed_bar, write_icdar2013


def test_export_shuffles_pages_across_writers(tmp_path):
    dataset = write_icdar2013(tmp_path / "icdar2013", writers=8)
    writerbench.export(dataset, "blind")
    exported_pages = [np.asarray(Image.open(file)) for file in sorted(Path("blind").iterdir())]
    original_pages = writerbench.load(dataset).pages
    assert sorted(page.tobytes() for page in exported_pages) == sorted(page.tobytes() for page in original_pages)
    # Any order that keeps each writer's pages together has 8 runs. A random one has 29 on average.
    writer_runs = list(itertools.groupby(embed_bar(page)[0] for page in exported_pages))
    assert len(writer_runs) > 12
