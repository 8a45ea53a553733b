"""Cache validation: stored vectors are reused only while the method reproduces those of a few probe pages."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from writerbench.images.context import RunContext
from writerbench.images.image_file import ImageFile
from writerbench.results.identity_schema import NOISE_FACTOR
from writerbench.runner.probe import embed_probe_pages, select_probe_pages
from writerbench.runner.training import FittedMethod
from writerbench_protocols.array_types import Floats

RELATIVE_TOLERANCE = 1e-5
MAX_RELATIVE_NOISE = 1e-3  # noisier vectors would hide a change of the weights


@dataclass
class ProbeRecord:
    """The probe that is stored with a set of vectors, so that a later run can verify them.

    Attributes:
        contents: The content digest of each probe page.
        vectors: Their vectors from one call. Repeating that call gives the same rounding, even in half precision.
        modules: The digests of the modules that the method had loaded.
        required_pages: If a vector depends on its position, a digest of the only list of pages that it is valid in.
    """

    contents: list[str]
    vectors: Floats
    modules: dict[str, str]
    required_pages: str | None = None

    @classmethod
    def from_method(cls, fitted: FittedMethod, files: Sequence[ImageFile], context: RunContext) -> Self:
        """Embed the probe pages `files` with `fitted`, and return their record."""
        vectors = embed_probe_pages(fitted.method, files, context)
        contents = [context.fingerprints[file].content_digest for file in files]
        return cls(contents, vectors, fitted.spec.code.get_modules())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the record that `to_bytes` serialised."""
        header, _, vectors = data.partition(b"\n")
        return cls(vectors=np.load(io.BytesIO(vectors)), **json.loads(header))

    def to_bytes(self) -> bytes:
        """Return a line of JSON, followed by the vectors in NumPy's format."""
        np.save(vectors := io.BytesIO(), self.vectors)
        header = {name: value for name, value in vars(self).items() if name != "vectors"}
        return json.dumps(header).encode() + b"\n" + vectors.getvalue()

    def verify_vectors(
        self,
        fitted: FittedMethod,
        files_by_content: Mapping[str, ImageFile],
        stored_files: Sequence[ImageFile],
        read_vector: Callable[[ImageFile], Floats],
        context: RunContext,
    ) -> bool:
        """Return whether `fitted` still reproduces the stored vectors.

        If all probe pages are in `files_by_content`, they are embedded again. Otherwise a few of `stored_files`
        are embedded, and compared with the vectors that `read_vector` returns for them.
        """
        if not fitted.spec.code.matches_modules(self.modules):
            return False
        if files_by_content.keys() >= set(self.contents):
            files, expected = [files_by_content[content] for content in self.contents], self.vectors
        else:
            files = select_probe_pages(stored_files, context)
            expected = np.stack([read_vector(file) for file in files])
        actual = embed_probe_pages(fitted.method, files, context)
        if actual.shape != expected.shape:
            return False
        # Relative to each value and to the median, so that a large feature does not mask the others.
        median_magnitude = np.median(np.abs(actual[actual != 0])) if actual.any() else 0
        excess = (np.abs(actual - expected) - RELATIVE_TOLERANCE * (np.abs(actual) + median_magnitude)).max()
        if not 0 < excess <= NOISE_FACTOR * MAX_RELATIVE_NOISE * np.abs(actual).max():
            return bool(excess <= 0)
        return bool(excess <= NOISE_FACTOR * np.abs(embed_probe_pages(fitted.method, files, context) - actual).max())
