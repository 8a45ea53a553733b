"""`DatasetDeclaration`, which specifies a data set, and the `Source` that its `read` function receives."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path

from writerbench.datasets.directory_tree import DirectoryTree
from writerbench.datasets.label_tables import read_labels
from writerbench.datasets.page_names import normalize_page_name, remove_image_extension
from writerbench.datasets.samples import Sample
from writerbench.images.image_file import ImageFile, InkPolarity
from writerbench.utils.delimited import DelimitedFile
from writerbench.utils.errors import InputError, find_duplicates
from writerbench_protocols.definitions.protocol import Protocol
from writerbench_protocols.metrics.registry import MetricError, validate_metric_key


@dataclass(frozen=True)
class Archive:
    """A zip or RAR file to download.

    Attributes:
        url: The download URL.
        sha256: The expected SHA-256 checksum, in hexadecimal.
    """

    url: str
    sha256: str


@dataclass(frozen=True)
class ZenodoRecord:
    """Selected files of an open Zenodo record, whose API provides their sizes and checksums.

    Attributes:
        number: The record's ID.
        files: Regular expressions, each of which must match the full name of at least one file.
        server: The base URL of Zenodo, or of a server with the same API.
    """

    number: int
    files: tuple[str, ...]
    server: str = "https://zenodo.org"


@dataclass(frozen=True)
class Origin:
    """The provenance and downloads of a data set, as used by `writerbench fetch`.

    Attributes:
        citation: The publication to cite.
        terms: The licence, or where to read it.
        archives: The files to download.
        instructions: The manual steps that replace or follow the download.
    """

    citation: str
    terms: str
    archives: tuple[Archive | ZenodoRecord, ...] = ()
    instructions: str = ""


@dataclass(frozen=True)
class SourceEntry:
    """One image file of a `Source`, or one name in its list of pages.

    Attributes:
        stem: The file name without directories and extension.
        folders: The names of the directories between the file and the data set's root, innermost first.
        image: The image; None for a name in a list.
    """

    stem: str
    folders: tuple[str, ...]
    image: ImageFile | None


@dataclass
class Source:
    """The location of a copy of a data set, which is passed to `DatasetDeclaration.read`.

    Attributes:
        path: A directory; or, if no images are needed, possibly a file that lists the pages.
        with_images: False if only labels are needed, as for scoring a submitted file.
    """

    path: Path
    with_images: bool

    @cached_property
    def tree(self) -> DirectoryTree | None:
        """The scanned directory at `path`; None if `path` is a list of pages."""
        return DirectoryTree(self.path) if self.path.is_dir() else None

    @property
    def files(self) -> list[Path]:
        """The path of every file at any depth; or only `path`, if it is a list of pages."""
        return list(self.tree.files.values()) if self.tree else [self.path]

    @cached_property
    def found(self) -> list[SourceEntry]:
        """Every image at any depth, or every name in the list, with its `stem`, `folders` and `image`."""
        paths = self.tree.images if self.tree else dict.fromkeys(read_page_names(self.path))
        entries = []
        for name, path in paths.items():
            *directories, file_name = name.split("/")
            image = ImageFile(path) if path else None
            entries.append(SourceEntry(remove_image_extension(file_name), tuple(reversed(directories)), image))
        return entries

    def matching(self, pattern: str) -> Iterator[tuple[SourceEntry, re.Match[str]]]:
        """Yield each entry of `found` whose `stem` fully matches `pattern`, ignoring case, with the match."""
        return ((entry, match) for entry in self.found if (match := re.fullmatch(pattern, entry.stem, re.IGNORECASE)))

    def create_directory_classifier(self, default: str, **patterns: str) -> Callable[[SourceEntry], str]:
        """Return a function that maps an entry to the key of `patterns` that matches one of its directories.

        Patterns are searched in the lower-case directory names, innermost first. An entry without a match maps to
        `default`. The name of `path` itself is searched only if no directory below it matches.
        """

        def find_key(names: Iterable[str]) -> str | None:
            return next((key for name in names for key in patterns if re.search(patterns[key], name.lower())), None)

        keys = {directories: find_key(directories) for directories in {entry.folders for entry in self.found}}
        fallback = default if any(keys.values()) else find_key([self.path.name]) or default
        return lambda entry: keys[entry.folders] or fallback


def read_page_names(path: Path) -> list[str]:
    """Return the page names in the file at `path`, which is a labels file or has one name per line."""
    rows = DelimitedFile(path).read_normalized_rows()
    if all(len(row.cells) == 1 for row in rows):
        return [normalize_page_name(row.cells[0]) for row in rows]
    return [label.name for label in read_labels(path)]


@dataclass(frozen=True)
class DatasetDeclaration:
    """The specification of a data set with its own file layout and protocols.

    Register one under the entry point group `writerbench.datasets`, or pass it as `file.py:object=PATH`.

    Attributes:
        name: The data set's name, which is also its directory's name in the data directory.
        read: A function that takes a `Source` and yields a `Sample` for each page.
        protocols: The protocols, each with its published results.
        layout: A description of the file names, for error messages.
        origin: The citation, terms and downloads.
        ink: The ink polarity: "dark" or "light"; a function that returns it for a sample; or "auto" to detect it
            for each page.
        folders: A regular expression for the directories that the archives unpack to, by which a path without a
            data set name is recognised.
        overlaps: For each `Sample.collection` of this data set, those of other data sets that contain the same pages.
        built_in: A function that creates the data set's directory and returns it, if no download is needed.
    """

    name: str
    read: Callable[[Source], Iterable[Sample]]
    protocols: Sequence[Protocol]
    _: KW_ONLY
    layout: str = ""
    origin: Origin | None = None
    ink: InkPolarity | Callable[[Sample], InkPolarity] = "auto"
    folders: str = ""
    overlaps: Mapping[str, Sequence[str]] = field(default_factory=dict)
    built_in: Callable[[], Path] | None = None

    def __post_init__(self) -> None:
        names = [protocol.name for protocol in self.protocols]
        if not names or find_duplicates(names) or "custom" in (self.name, *names):
            raise InputError(
                f"{self.name}: protocols must be non-empty and have unique names, and the name 'custom' is reserved; "
                f"got {names}"
            )
        for name in (self.name, *names):
            if not re.fullmatch(r"[\w-]+", name):
                raise InputError(
                    f"a data set or protocol name must consist of letters, digits and hyphens, got {name!r}"
                )
        for protocol in self.protocols:
            try:
                for key in protocol.criteria or ():
                    validate_metric_key(key, for_protocol=True)
            except MetricError as error:
                raise InputError(f"{protocol.name}: {error}") from error
