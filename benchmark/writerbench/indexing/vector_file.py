"""The vectors of a search index, in one append-only file that is memory-mapped a block at a time."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from writerbench.evaluation.distances import create_distances
from writerbench.methods.interface import DistanceSpec
from writerbench.utils.errors import MethodError
from writerbench_protocols.array_types import Floats, Indices

BLOCK_BYTES = 4_000_000  # fits in the processor's cache
MIN_NORM = 1e-30


class CorruptIndexError(Exception):
    """The vector file is missing or truncated, or a row does not have its recorded norm."""


@dataclass
class VectorFile:
    """A (rows, dimension) array at `path`.

    Attributes:
        norms: The Euclidean norm of each row, which is also its checksum. Rows without a norm were written by an
            interrupted search, and are ignored.
    """

    path: Path
    dtype: str = "<f4"
    dimension: int = 0
    norms: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def block_size(self) -> int:
        """The number of rows to map at once. Mapped rows count as resident memory until their array is freed."""
        return max(1, BLOCK_BYTES // (self.dimension * np.dtype(self.dtype).itemsize))

    def validate_dimension(self, vectors: Floats) -> None:
        """Raise `MethodError` if `vectors` differ in dimension from the stored ones."""
        if vectors.shape[1] != self.dimension:
            raise MethodError(f"an embedding has {vectors.shape[1]} values, but the indexed ones have {self.dimension}")

    def append_rows(self, vectors: Floats) -> range:
        """Write `vectors` to disk after the valid rows, and return their row indices."""
        start = len(self.norms)
        if not start:
            self.dtype, self.dimension = np.result_type(vectors, np.float32).str, vectors.shape[1]
        self.validate_dimension(vectors)
        vectors = np.ascontiguousarray(vectors, self.dtype)
        with self.path.open("ab") as file:  # on a full disk, writing to a memory map would raise SIGBUS
            file.truncate(start * vectors[0].nbytes)
            file.write(vectors.data)
            file.flush()
            os.fsync(file.fileno())
        self.norms = np.append(self.norms, compute_norms(vectors))
        return range(start, len(self.norms))

    def read_block(self, rows: slice | Indices) -> Floats:
        """Return `rows` from a new memory map. Raise `CorruptIndexError` if any is missing or has the wrong norm."""
        try:
            block = np.asarray(np.memmap(self.path, self.dtype, "r", shape=(len(self.norms), self.dimension))[rows])
        except (FileNotFoundError, ValueError) as error:
            raise CorruptIndexError from error
        if not np.allclose(compute_norms(block), self.norms[rows], rtol=1e-5, atol=0):
            raise CorruptIndexError
        return block

    def read_rows(self, rows: Indices) -> Floats:
        """Return a copy of the `rows`, which may lie anywhere in the file."""
        vectors = np.empty((len(rows), self.dimension), self.dtype)
        block_indices = rows // self.block_size
        for block_index in np.unique(block_indices):
            vectors[block_indices == block_index] = self.read_block(rows[block_indices == block_index])
        return vectors

    def compute_distances(self, queries: Floats, metric: DistanceSpec) -> Floats:
        """Return the (queries, rows) distances to all rows. Under cosine, a zero vector is orthogonal to all."""
        self.validate_dimension(queries)
        distances, query_count = np.empty((len(queries), len(self.norms))), len(queries)
        directions = (queries / np.maximum(compute_norms(queries), MIN_NORM)[:, None]).astype(self.dtype)
        step = self.block_size if metric == "cosine" else max(self.block_size, 4 * query_count)
        for start in range(0, len(self.norms), step):
            rows = slice(start, start + step)
            block = self.read_block(rows)
            if metric == "cosine":  # with the stored norms, one product is 40 times as fast as `create_distances`
                distances[:, rows] = (1 - (block @ directions.T).T / np.maximum(self.norms[rows], MIN_NORM)).clip(0, 2)
            else:
                pairwise = create_distances(np.vstack([queries, block]), metric, range(query_count + len(block)))
                query_rows = pairwise.compute_rows(np.arange(query_count))
                distances[:, rows] = pairwise.to_metric_units(query_rows[:, query_count:])
        return distances


@np.errstate(all="ignore")  # a corrupt file may hold any value
def compute_norms(vectors: Floats) -> Floats:
    """Return the Euclidean norm of each row."""
    return np.sqrt(np.vecdot(vectors, vectors))
