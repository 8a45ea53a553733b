"""The labelled windows and augmented batches that CaffeNet is trained on (Fiel and Sablatnig 2015, 3.2)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from writerbench import InputError, Pages, progress
from writerbench_baselines.caffenet.network import extract_windows
from writerbench_baselines.caffenet.windows import LineStrip, extract_line_strip

MAX_WINDOWS_PER_WRITER = 700
ROTATION_STEP = 5  # degrees
SCALE_JITTER = 0.25  # natural logarithm; covers the residual error of the x-height
SHIFT_JITTER = (10.0, 3.0)  # pixels along and across the line
BATCH_SIZE = 128
MAX_STEPS, MIN_STEPS = 7000, 20
WINDOW_COUNT_FOR_MAX_STEPS = 70_000
LEARNING_RATE = 8e-4


@dataclass(frozen=True)
class LabelledWindows:
    """The windows of a line strip, and the class index of each window's writer."""

    strip: LineStrip
    labels: NDArray[np.integer]

    @classmethod
    def from_pages(
        cls, pages: Pages, writers: Sequence[str], seed: int, binarisation: str = "edges"
    ) -> "LabelledWindows":
        """Sample at most `MAX_WINDOWS_PER_WRITER` windows for each of `writers`, across the writer's `pages`."""
        page_counts = Counter(writers)
        writer_labels = {writer: label for label, writer in enumerate(page_counts)}
        page_groups = defaultdict(list)  # page indices, by their quota of windows
        for index, writer in enumerate(writers):
            # The quota is doubled, so that a writer's other pages can compensate for a short one.
            page_groups[-(-2 * MAX_WINDOWS_PER_WRITER // max(2, page_counts[writer]))].append(index)
        page_labels = [writer_labels[writers[index]] for group in page_groups.values() for index in group]
        extract = partial(extract_line_strip, binarisation=binarisation)
        groups = (pages[group].map(partial(extract, max_window_count=quota)) for quota, group in page_groups.items())
        strips = list(progress(chain.from_iterable(groups), "Finding lines", len(pages)))
        joined = LineStrip.from_strips(strips)
        labels = np.repeat(page_labels, [len(strip.window_centres) for strip in strips])
        classes = np.unique(labels)
        if len(classes) < 2:
            raise InputError(f"caffenet needs text lines by at least two training writers, got {len(classes)}")
        rng = np.random.default_rng(seed)
        indices_by_writer = (np.flatnonzero(labels == label) for label in classes)
        selected = np.concatenate([rng.permutation(indices)[:MAX_WINDOWS_PER_WRITER] for indices in indices_by_writer])
        return cls(LineStrip(joined.columns, joined.window_centres[selected]), labels[selected])

    @property
    def default_step_count(self) -> int:
        """The number of training steps. It is quadratic in the window count, as more data also allows more epochs."""
        return max(MIN_STEPS, round(MAX_STEPS * min(1, len(self.labels) / WINDOW_COUNT_FOR_MAX_STEPS) ** 2))


def sample_augmented_batch(
    data: LabelledWindows, columns: Tensor, rotation: int, rng: Generator
) -> tuple[Tensor, Tensor]:
    """Return a batch of random windows and their labels. `columns` is the strip of `data`, on the device.

    Windows are jittered, and rotated by at most `rotation` degrees. They are never mirrored, which would reverse slant.
    """
    indices = rng.integers(len(data.labels), size=BATCH_SIZE)
    max_step = rotation // ROTATION_STEP
    angles = np.radians(ROTATION_STEP * rng.integers(-max_step, max_step + 1, BATCH_SIZE))
    scales = np.exp(rng.uniform(-SCALE_JITTER, SCALE_JITTER, BATCH_SIZE))
    shifts = rng.uniform(-1, 1, (BATCH_SIZE, 2)) * SHIFT_JITTER
    to_tensor = partial(torch.as_tensor, device=columns.device)
    distortions = (to_tensor(values, dtype=torch.float32) for values in (scales, angles, shifts))
    centres, labels = to_tensor(data.strip.window_centres[indices]), to_tensor(data.labels[indices])
    return extract_windows(columns, centres, *distortions), labels
