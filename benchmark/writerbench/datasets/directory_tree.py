"""Recursive directory scanning, in which every file is either used or counted in a message."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from writerbench.datasets.generated_files import find_generated_files
from writerbench.images.image_file import IMAGE_SUFFIXES
from writerbench.utils.delimited import normalize_text
from writerbench.utils.errors import InputError, format_truncated_list
from writerbench.utils.filesystem import get_cache_directory
from writerbench.utils.logs import emit_warning, logger

HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir", "lost+found")
UNSUPPORTED_SUFFIXES = frozenset(
    ".heic .heif .avif .jxl .djvu .djv .psd .dng .cr2 .cr3 .nef .arw .raw .tga .pcx .dib .svg .eps .exr "
    ".zip .rar .7z .tar .gz .cbz".split()
)
# The error message for each skip reason that may drop a page.
SKIP_ERRORS = {
    "dangling image": "broken symbolic links; fix or remove them",
    "name collision": "names that differ only in Unicode form or in spaces; rename one of each",
    "undecodable": "names that are not UTF-8; rename them",
    "unreadable": "directories without read permission",
}


class DirectoryTree:
    """The files at any depth below `root`. Symbolic links are followed, and no directory is scanned twice.

    An entry in `SKIP_ERRORS`, which may drop a page, raises `InputError`; with `lenient`, it is a warning.

    Attributes:
        entries: The directory entry of each file, by normalised relative path.
        image_names: The sorted keys of `entries` that have an image suffix.
        skipped_names: The relative paths that are not read, by skip reason.
    """

    def __init__(self, root: Path, lenient: bool = False) -> None:
        self.root = root
        self.entries: dict[str, os.DirEntry[str]] = {}
        self.skipped_names: defaultdict[str, list[str]] = defaultdict(list)
        self.scan_directories()
        for name in sorted(find_generated_files(self.entries)):
            self.skipped_names["written by writerbench"].append(name)
            del self.entries[name]
        names = sorted(filter(has_image_suffix, self.entries))
        self.image_names = [name for name in names if escape_undecodable_bytes(name) == name]
        self.skipped_names["undecodable"] = sorted(set(names).difference(self.image_names))
        errors = [
            f"{root}: {message}: {format_file_names(self.skipped_names[reason])}"
            for reason, message in SKIP_ERRORS.items()
            if self.skipped_names[reason]
        ]
        if errors and not lenient:
            raise InputError("\n".join(errors))
        for error in errors:
            emit_warning(f"skipped in {error}")

    @cached_property
    def files(self) -> dict[str, Path]:
        """The path of each file, by relative path."""
        return {name: Path(entry) for name, entry in self.entries.items()}

    @cached_property
    def images(self) -> dict[str, Path]:
        """The path of each file with an image suffix, sorted by relative path."""
        return {name: self.files[name] for name in self.image_names}

    def scan_directories(self) -> None:
        """Fill `entries` and `skipped_names`. Linked directories are scanned last, so a page keeps its real path."""
        queue, visited = deque([(os.fspath(self.root), "")]), set()
        cache_path = os.path.abspath(get_cache_directory())
        cache_name = os.path.basename(cache_path)
        while queue:
            directory, prefix = queue.popleft()
            try:
                stat, entries = os.stat(directory), sorted(os.scandir(directory), key=lambda entry: entry.name)
            except PermissionError:
                self.skipped_names["unreadable"].append(prefix or ".")
                continue
            # Some network file systems report inode 0 for every directory.
            directory_id = (stat.st_dev, stat.st_ino) if stat.st_ino else os.path.realpath(directory)
            if directory_id in visited:
                self.skipped_names["linked twice"].append(prefix)
                continue
            visited.add(directory_id)
            names = set()
            for entry in entries:
                name = prefix + normalize_text(entry.name)
                is_cache = entry.name == cache_name and os.path.abspath(entry) == cache_path
                if is_cache or entry.name.startswith(HIDDEN_PREFIXES):
                    self.skipped_names["hidden"].append(name)
                elif name in names:
                    self.skipped_names["name collision"].append(name)
                elif entry.is_symlink() and not os.path.exists(entry):
                    self.skipped_names["dangling image" if has_image_suffix(name) else "dangling"].append(name)
                elif not entry.is_dir():
                    self.entries[name] = entry
                elif not entry.is_symlink():
                    queue.appendleft((entry.path, f"{name}/"))
                elif any(Path(path).resolve().is_relative_to(Path(entry).resolve()) for path in (directory, self.root)):
                    self.skipped_names["linked twice"].append(name)
                else:
                    queue.append((entry.path, f"{name}/"))
                names.add(name)

    def report_files_except(self, used_paths: Iterable[Path], image_reason: str) -> None:
        """Call `report_unused_files` for all files that are not in `used_paths`."""
        used_paths = set(used_paths)
        self.report_unused_files([name for name, path in self.files.items() if path not in used_paths], image_reason)

    def report_unused_files(self, unused_names: list[str], image_reason: str = "") -> None:
        """Warn about those of `unused_names` that may be pages, and log the counts of the others and of skipped files.

        `image_reason` is the warning's explanation of why a supported image is unused.
        """
        unsupported_names = [name for name in unused_names if get_suffix(name) in UNSUPPORTED_SUFFIXES]
        possible_pages = {
            image_reason: list(filter(has_image_suffix, unused_names)),
            "their format is not supported; unpack or convert them": unsupported_names,
            "they are broken symbolic links": self.skipped_names["dangling"],
        }
        for reason, names in possible_pages.items():
            if names:
                emit_warning(f"{self.root}: {len(names)} excluded, as {reason}: {format_file_names(names)}")
        suffix_counts = Counter(get_suffix(name) or "without a suffix" for name in unused_names)
        summaries = [
            f"{count} {suffix}"
            for suffix, count in suffix_counts.most_common()
            if suffix not in IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES
        ]
        for reason in ("hidden", "linked twice", "written by writerbench"):
            if names := self.skipped_names[reason]:
                summaries.append(f"{len(names)} {reason} ({format_file_names(names, 2)})")
        if summaries:
            logger.info(f"{self.root}: not read as pages: {format_file_names(summaries, 12)}")


def get_suffix(name: str) -> str:
    """Return the lower-case suffix of the relative path `name`, with its dot, or an empty string."""
    _, dot, extension = name.rpartition(".")
    return "" if "/" in extension or not dot else f".{extension.lower()}"


def has_image_suffix(name: str) -> bool:
    """Return whether `name` has the suffix of a supported image format."""
    return get_suffix(name) in IMAGE_SUFFIXES


def escape_undecodable_bytes(name: str) -> str:
    """Return the file name `name` with a backslash escape for each byte that is not valid UTF-8."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def format_file_names(names: Iterable[str], max_count: int = 5) -> str:
    """Return at most `max_count` of `names` as printable, comma-separated text."""
    return format_truncated_list(map(escape_undecodable_bytes, names), max_count)
