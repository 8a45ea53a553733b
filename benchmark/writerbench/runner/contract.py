"""Check the contract of `embed_pages`: one vector for each page, in order, each depending on its page alone."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from writerbench.images.context import RunContext
from writerbench.images.image_file import ImageFile
from writerbench.methods.adapter import MethodAdapter
from writerbench.runner.probe import embed_probe_pages
from writerbench.utils.errors import MethodError
from writerbench.utils.logs import emit_warning
from writerbench_protocols.array_types import Floats

HALF_PRECISION_ERROR, SINGLE_PRECISION_ERROR = 0.02, 1e-5  # relative to a vector's norm
MAX_FRACTION_OF_SPREAD = 0.25  # of the distance between two pages
COPY_COUNT = 8  # enough pages for `Pages.map` to use the workers
MIN_DRIFT_RATIO = 0.8  # net change over path length; independent noise gives about 1 / COPY_COUNT
# No sort or reversal preserves this pattern.
MIXED_BATCH_PATTERN = np.array([1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1, 0, 1], bool)
MAX_STANDARD_ERRORS = 5

WRONG_ORDER = (
    "embed_pages returns its vectors in another order than its pages. "
    "The likely cause is sorting or shuffling the pages, or collecting results as they finish; restore the order"
)
DEPENDS_ON_BATCH = (
    "a page's vector depends on the other pages in its batch. The likely cause is a network left in training mode "
    "(call .eval()), or normalising or padding over the batch; move statistics into fit, or into a --then stage"
)
EITHER_CAUSE = f"{WRONG_ORDER}. Or else {DEPENDS_ON_BATCH}"
DEPENDS_ON_HISTORY = (
    "a page's vector depends on the pages that were embedded before it. "
    "The likely cause is a running statistic that embed updates; move it into fit"
)
DIFFERS_IN_WORKER = (
    "a page's vector differs in a worker process. The likely cause is a module-level variable that is changed or "
    "drawn at random after import, which a worker does not receive; store it on the object passed to pages.map"
)


@contextmanager
def record_training_layers() -> Iterator[set[str]]:
    """Yield a set that gains the class name of each dropout or batch norm layer that is called in training mode."""
    names: set[str] = set()

    def record_layer(layer: Any, _: object) -> None:
        name = type(layer).__name__
        if layer.training and ("BatchNorm" in name or ("Dropout" in name and getattr(layer, "p", 0))):
            names.add(name)

    modules = sys.modules.get("torch.nn.modules.module")
    with modules.register_module_forward_pre_hook(record_layer) if modules else nullcontext():
        yield names


@dataclass
class ContractCheck:
    """A comparison of the probe's vectors with those of the same pages in other batches and processes.

    Attributes:
        expected: The vector of each probe page, from one call in this process.
        is_random: Whether the vectors were found to be random draws that depend on a page's position.
    """

    method: MethodAdapter
    context: RunContext
    expected: dict[ImageFile, Floats]
    is_random: bool = False

    @cached_property
    def tolerance(self) -> float:
        """The largest distance between two vectors of one page that counts as rounding."""
        vectors = np.array(list(self.expected.values()), np.float64)
        norm, spread = np.linalg.norm(vectors, axis=1).max(), np.linalg.norm(vectors - vectors[0], axis=1).max()
        limit = min(HALF_PRECISION_ERROR * norm, MAX_FRACTION_OF_SPREAD * spread or np.inf)
        return float(max(limit, SINGLE_PRECISION_ERROR * norm))

    def exceeds_tolerance(self, first: Floats, second: Floats) -> bool:
        """Return whether any vector of `first` differs from its counterpart in `second` by more than rounding."""
        return bool((np.linalg.norm(first - second, axis=-1) > self.tolerance).any())

    def validate_single_page(self) -> None:
        """Validate the smallest probe page in a batch of its own. Every large batch would pad it to the same size."""
        smallest_file = min(self.expected, key=lambda file: self.context.fingerprints[file].pixel_count)
        if self.method.is_batched:
            self.validate_vector(smallest_file, self.embed_files([smallest_file, smallest_file])[0])

    def validate_layers(self, training_layers: set[str]) -> None:
        """Raise `MethodError` for `training_layers` that randomise a vector or mix pages, and warn of others."""
        message = f"its network is in training mode ({', '.join(sorted(training_layers))}); call .eval() after fitting"
        if any("Dropout" in name for name in training_layers) or (training_layers and self.is_random):
            raise MethodError(message)
        if training_layers:
            emit_warning(f"{self.method.class_name}: {message}")

    def validate_vector(self, file: ImageFile, vector: Floats) -> None:
        """Raise `MethodError` with the likely cause if `vector` of `file` contradicts the probe."""
        if self.is_random or file not in self.expected or not self.exceeds_tolerance(vector, self.expected[file]):
            return
        if cause := self.diagnose_mismatch(file):
            raise MethodError(f"{cause} (seen on page {file})")
        self.is_random = True

    def diagnose_mismatch(self, file: ImageFile) -> str | None:
        """Return why the vector of `file` has changed, or None if the cause is a random draw."""
        copies, other_files = [file] * COPY_COUNT, [other for other in self.expected if other != file]
        vectors = self.embed_files(copies)
        if self.exceeds_tolerance(vectors, self.embed_files(copies)):
            path_length = np.linalg.norm(np.diff(vectors, axis=0), axis=1).sum()
            if np.linalg.norm(vectors[-1] - vectors[0]) > MIN_DRIFT_RATIO * path_length:
                return DEPENDS_ON_HISTORY
            emit_warning(
                f"{self.method.class_name} returns different vectors on each call with the same seed, so its scores "
                "are not reproducible; draw random numbers from a seeded generator"
            )
        elif not self.method.is_batched:
            return None  # it is deterministic for one seed, and receives one page at a time
        elif self.exceeds_tolerance(vectors, embed_probe_pages(self.method, copies, self.context, use_workers=True)):
            return DIFFERS_IN_WORKER
        elif not self.exceeds_tolerance(vectors, vectors[0]):
            return self.explain_mismatch(file, other_files)
        if not (other_files and self.method.is_batched):
            return None
        farthest_file = max(other_files, key=lambda other: np.linalg.norm(self.expected[other] - vectors.mean(axis=0)))
        return EITHER_CAUSE if self.depends_on_neighbours(file, farthest_file) else None

    def explain_mismatch(self, file: ImageFile, other_files: list[ImageFile]) -> str:
        """Return why the vector of `file`, which is constant among its copies, changes among `other_files`."""
        for first, second in [*((file, other) for other in other_files), *((other, file) for other in other_files[:1])]:
            alone, paired = self.embed_files([first, first])[0], self.embed_files([first, second])
            if self.exceeds_tolerance(alone, paired[0]):
                return DEPENDS_ON_BATCH if self.exceeds_tolerance(alone, paired[1]) else WRONG_ORDER
        return EITHER_CAUSE

    def depends_on_neighbours(self, first: ImageFile, second: ImageFile) -> bool:
        """Return whether the random vectors of `first` and `second` are significantly closer in a mixed batch.

        The direction between the pages is estimated from half of the copies, and tested on the other half.
        """
        count = len(MIXED_BATCH_PATTERN)
        copies = np.array([self.embed_files([first] * count), self.embed_files([second] * count)], np.float64)
        mixed = self.embed_files([first if is_first else second for is_first in MIXED_BATCH_PATTERN])
        direction = (copies[0, : count // 2] - copies[1, : count // 2]).mean(axis=0)
        held_out = copies[:, count // 2 :] @ direction
        expected_gap = held_out[0].mean() - held_out[1].mean()
        gap = (mixed[MIXED_BATCH_PATTERN] - mixed[~MIXED_BATCH_PATTERN]).mean(axis=0) @ direction
        standard_error = np.sqrt(held_out.var(axis=1, ddof=1).mean() * 8 / count)
        return bool(expected_gap - gap > max(MAX_STANDARD_ERRORS * standard_error, 0.2 * abs(expected_gap)))

    def embed_files(self, files: list[ImageFile]) -> Floats:
        """Return the vectors of `files` from one call in this process."""
        return embed_probe_pages(self.method, files, self.context)
