"""The search index of a corpus: its pages and their vectors, kept up to date with the files."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from writerbench.datasets.inspection import warn_about_inverted_pages
from writerbench.images.context import RunContext
from writerbench.images.fingerprints import hash_image_source_code
from writerbench.images.image_file import ImageFile
from writerbench.indexing.calibration import CALIBRATION_SAMPLE_SIZE, MIN_CORPUS_SIZE, MatchCalibration
from writerbench.indexing.corpus import Corpus, fingerprint_readable_pages
from writerbench.indexing.vector_file import VectorFile
from writerbench.runner.cache_validation import ProbeRecord
from writerbench.runner.embedding import embed_files
from writerbench.runner.probe import select_probe_pages
from writerbench.runner.training import FittedMethod
from writerbench.utils.cache import Cache
from writerbench.utils.errors import format_truncated_list
from writerbench.utils.filesystem import compute_digest, compute_file_digest
from writerbench.utils.logs import emit_warning, logger
from writerbench_protocols.array_types import Floats, Indices

FILES_PER_BATCH = 1000  # the files that are in memory at once; the manifest is saved after each batch
PROBE_FILE_COUNT = 4
NO_ROW = -1

EmbeddedPages = dict[str, tuple[int, list[str]]]
"""The row and the method's warnings for each content digest that has been embedded."""


class IndexedPage(NamedTuple):
    """The manifest's record of one page.

    Attributes:
        file_name: The key of its file in `Corpus.file_paths`.
        signature: The stat signature of the file; empty if the next search must read the file again.
        row: The row of its vector; `NO_ROW` if the page is blank.
        warnings: The warnings that the method issued when it embedded the page.
    """

    name: str
    file_name: str
    signature: str
    frame: int | None
    content_digest: str
    is_inverted: bool
    row: int
    warnings: list[str]


@dataclass
class SearchIndex:
    """The pages of a corpus, in a manifest, and their vectors, in a `VectorFile`.

    The manifest is written atomically and after the vectors, so an interrupted search leaves a valid index.

    Attributes:
        cache: The directory of the index.
        read_errors: The error messages of the pages that were unreadable during this search.
    """

    corpus: Corpus
    fitted: FittedMethod
    context: RunContext
    cache: Cache
    vectors: VectorFile
    pages: list[IndexedPage] = field(default_factory=list)
    calibration: MatchCalibration | None = None
    read_errors: list[str] = field(default_factory=list)

    @classmethod
    @contextmanager
    def open(cls, corpus: Corpus, fitted: FittedMethod, context: RunContext) -> Iterator[Self]:
        """Yield the saved index of `corpus` for the method `fitted`, and hold its lock for the enclosed code."""
        is_labelled = bool(corpus.labelled_samples)
        key = compute_digest(str(corpus.path.resolve()), is_labelled, corpus.ink, fitted.spec.static_key)
        with context.cache.get_section("indexes", key).lock_directory("index") as directory:
            index = cls(corpus, fitted, context, Cache(directory), VectorFile(directory / "vectors"))
            index.load_manifest()
            yield index

    @property
    def method_name(self) -> str:
        """The name of the method, for messages."""
        return self.fitted.spec.get_run_name()

    @property
    def version(self) -> str:
        """A digest of the fit and of the source files that determine the contents of the index."""
        paths = [Path(inspect.getfile(cls)) for cls in (SearchIndex, VectorFile, MatchCalibration)]
        return compute_digest(self.fitted.key, hash_image_source_code(), list(map(compute_file_digest, paths)))

    @property
    def embedded_pages(self) -> list[IndexedPage]:
        """The pages that have a vector. Identical pages share its row."""
        return [page for page in self.pages if page.row != NO_ROW]

    def load_manifest(self) -> None:
        """Load the saved state. Clear the index if it is absent or stale, or if most rows are of removed pages."""
        manifest = json.loads(self.cache.read_entry("manifest") or "{}")
        if manifest.get("version") != self.version or len(manifest["norms"]) > 2 * len(manifest["pages"]):
            self.clear_entries()
            return
        self.pages = list(map(IndexedPage._make, manifest["pages"]))
        norms = np.array(manifest["norms"])
        self.vectors = VectorFile(self.vectors.path, manifest["dtype"], manifest["dimension"], norms)
        self.calibration = manifest["calibration"] and MatchCalibration(*manifest["calibration"])

    def clear_entries(self) -> None:
        """Empty the index. The embedding cache still has the vectors that are valid."""
        self.pages, self.calibration, self.read_errors = [], None, []
        self.vectors = VectorFile(self.vectors.path)
        self.save_manifest(None)

    def save_manifest(self, calibration: MatchCalibration | None) -> None:
        """Write everything but the vectors. `calibration` is None while the index is incomplete."""
        manifest = {
            "version": self.version,
            "dtype": self.vectors.dtype,
            "dimension": self.vectors.dimension,
            "pages": self.pages,
            "norms": self.vectors.norms.tolist(),
            "calibration": calibration,
        }
        self.cache.write_entry("manifest", json.dumps(manifest).encode())

    def update_entries(self) -> None:
        """Index the files that are new or changed, and drop those that are removed."""
        signatures = dict(self.corpus.read_signatures())
        if self.embedded_pages and not self.verify_vectors(signatures):
            logger.info(f"{self.method_name}: rebuilding the index, as the probe does not reproduce its vectors")
            self.clear_entries()
        old_pages, old_calibration = self.pages, self.calibration
        embedded = {page.content_digest: (page.row, page.warnings) for page in old_pages}
        self.pages = [page for page in old_pages if page.signature and page.signature == signatures.get(page.file_name)]
        self.repeat_warnings()
        unchanged_names = {page.file_name for page in self.pages}
        new_names = [name for name in signatures if name not in unchanged_names]
        for start in range(0, len(new_names), FILES_PER_BATCH):
            if start:
                self.save_manifest(None)
                logger.info(f"Indexed {start} of {len(new_names)} new files")
            self.add_files({name: signatures[name] for name in new_names[start : start + FILES_PER_BATCH]}, embedded)
        positions = {name: position for position, name in enumerate(signatures)}
        self.pages.sort(key=lambda page: positions[page.file_name])
        old_digests = {page.content_digest for page in old_pages}
        if not old_calibration or {page.content_digest for page in self.pages} != old_digests:
            self.calibration = self.compute_calibration()
        if (self.pages, self.calibration) != (old_pages, old_calibration):
            self.save_manifest(self.calibration)

    def verify_vectors(self, signatures: dict[str, str]) -> bool:
        """Return whether the method reproduces the indexed vectors. `signatures` has the files that exist now."""
        if not (data := self.cache.read_entry("evidence")):
            return False
        record = ProbeRecord.from_bytes(data)
        rows = {page.content_digest: page.row for page in self.embedded_pages}
        # The probe pages come first, then unchanged files, then any other, as a page may only have been moved.
        existing = [page for page in self.pages if page.file_name in signatures]
        probed = [page.file_name for page in existing if page.content_digest in record.contents]
        unchanged = list({page.file_name: None for page in existing if page.signature == signatures[page.file_name]})
        names = list(dict.fromkeys([*probed, *unchanged[:PROBE_FILE_COUNT], *signatures]))[: 2 * PROBE_FILE_COUNT]
        pages = [page for name in names for page in self.corpus.list_pages(name)[:PROBE_FILE_COUNT]]
        readable, _ = fingerprint_readable_pages(pages, self.context)
        digests = {page.file: self.context.fingerprints[page.file].content_digest for page in readable}
        files_by_digest = {digest: file for file, digest in digests.items() if digest in rows}

        def read_vector(file: ImageFile) -> Floats:
            """Return the indexed vector of `file`."""
            return self.vectors.read_rows(np.array([rows[digests[file]]]))[0]

        files = list(files_by_digest.values())
        return bool(files) and record.verify_vectors(self.fitted, files_by_digest, files, read_vector, self.context)

    def add_files(self, signatures: dict[str, str], embedded: EmbeddedPages) -> None:
        """Index the files in `signatures`. One with an unreadable page gets no signature, and so is retried."""
        pages_by_file = {name: self.corpus.list_pages(name) for name in signatures}
        readable, errors = fingerprint_readable_pages(list(chain(*pages_by_file.values())), self.context)
        self.read_errors += errors
        self.embed_new_pages([page.file for page in readable], embedded)
        for name, pages in pages_by_file.items():
            readable = [page for page in pages if page.file in self.context.fingerprints]
            signature = signatures[name] if readable == pages else ""
            for page in readable:
                fingerprint = self.context.fingerprints[page.file]
                digest, is_inverted = fingerprint.content_digest, fingerprint.is_inverted
                row, warnings = embedded.get(digest, (NO_ROW, []))
                self.pages.append(
                    IndexedPage(page.name, name, signature, page.file.frame, digest, is_inverted, row, warnings)
                )

    def embed_new_pages(self, files: list[ImageFile], embedded: EmbeddedPages) -> None:
        """Embed the non-blank `files` whose content digest is not in `embedded`, and add them to it."""
        fingerprints = self.context.fingerprints
        files_by_digest = {fingerprints[file].content_digest: file for file in files if not fingerprints[file].is_blank}
        new_files = [file for digest, file in files_by_digest.items() if digest not in embedded]
        if not new_files:
            return
        vectors = embed_files(self.fitted, new_files, self.context, self.method_name).get_vectors(new_files)
        if not len(self.vectors.norms):
            record = ProbeRecord.from_method(self.fitted, select_probe_pages(new_files, self.context), self.context)
            self.cache.write_entry("evidence", record.to_bytes())
        for file, row in zip(new_files, self.vectors.append_rows(vectors), strict=True):
            warnings = self.fitted.page_warnings.get(self.context.resolve_polarity(file), [])
            embedded[fingerprints[file].content_digest] = row, sorted(set(warnings))

    def repeat_warnings(self) -> None:
        """Issue the warnings that the method issued when it embedded the indexed pages."""
        names_by_message: dict[str, list[str]] = {}
        for page in self.pages:
            for message in page.warnings:
                names_by_message.setdefault(message, []).append(page.name)
        for message, names in names_by_message.items():
            emit_warning(f"{format_truncated_list(names, 20)}: {message}")

    def report_page_issues(self) -> None:
        """Warn about the pages that are unreadable, blank or inverted."""
        for error in self.read_errors:
            emit_warning(f"skipped: {error}")
        if blank := [page.name for page in self.pages if page.row == NO_ROW]:
            emit_warning(f"blank pages are excluded: {format_truncated_list(blank)}")
        warn_about_inverted_pages([page.name for page in self.pages if page.is_inverted])

    def compute_row_distances(self, rows: Indices) -> Floats:
        """Return the distances from the vectors in `rows` to each distinct page's vector, in row order."""
        distances = self.vectors.compute_distances(self.vectors.read_rows(rows), self.fitted.method.metric)
        return distances[:, np.unique([page.row for page in self.embedded_pages])]

    def compute_calibration(self) -> MatchCalibration | None:
        """Return the calibration, or None if there are too few pages. Its sample is independent of indexing order."""
        rows = [row for _, row in sorted({(page.content_digest, page.row) for page in self.embedded_pages})]
        if len(rows) < MIN_CORPUS_SIZE:
            return None
        return MatchCalibration.from_distances(self.compute_row_distances(np.array(rows[:CALIBRATION_SAMPLE_SIZE])))
