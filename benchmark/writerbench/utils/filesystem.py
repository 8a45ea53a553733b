"""Data and cache directories, digests, file names and atomic writes."""

import hashlib
import os
import re
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs

AnyPath = str | os.PathLike[str]

CREATOR_NAME = "writerbench"  # in the metadata of each chart
MIN_FILE_AGE_SECONDS = 2  # a newer file may be modified again within the resolution of its timestamps


def get_data_directory() -> Path:
    """Return the directory in which data sets are looked up by name: `WRITERBENCH_DATA`, or the platform's default."""
    return Path(os.environ.get("WRITERBENCH_DATA") or platformdirs.user_data_path("writerbench")).expanduser()


def get_cache_directory() -> Path:
    """Return the cache directory, which is safe to delete: `WRITERBENCH_CACHE`, or the platform's default."""
    return Path(os.environ.get("WRITERBENCH_CACHE") or platformdirs.user_cache_path("writerbench")).expanduser()


def is_output_directory(directory: Path) -> bool:
    """Return whether `directory` is the cache, or holds results that `run` or `score` wrote."""
    has_results = (directory / "attempts").is_dir() or (directory / "leaderboard.tex").is_file()
    return has_results or os.path.abspath(directory) == os.path.abspath(get_cache_directory())


def compute_digest(*values: object) -> str:
    """Return a 32-digit hexadecimal hash of `values`, which must have a stable `repr`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def compute_bytes_digest(chunks: Iterable[bytes]) -> str:
    """Return a 32-digit hexadecimal hash of the byte strings `chunks`, which may be large."""
    return compute_digest([hashlib.sha256(chunk).digest() for chunk in chunks])


def compute_file_digest(path: Path) -> str:
    """Return a 32-digit hexadecimal hash of the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def get_stat_signature(path: AnyPath) -> str | None:
    """Return the inode, size and timestamps of `path` as a string, which changes with any write to the file.

    Return None if the file is missing, or was modified too recently for its timestamps to be reliable.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    now = time.time()
    # On Windows, ctime is the creation time. An mtime far in the future comes from a camera's clock.
    if now - status.st_ctime < MIN_FILE_AGE_SECONDS or abs(now - status.st_mtime) < MIN_FILE_AGE_SECONDS:
        return None
    return f"{status.st_ino:x} {status.st_size:x} {status.st_mtime_ns:x} {status.st_ctime_ns:x}"


def slugify_text(text: str) -> str:
    """Return `text` as at most 60 lower-case ASCII letters, digits and hyphens, which every file system accepts."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def make_file_name(text: str) -> str:
    """Return a readable file name that is unique to `text`: its slug, with a digest unless the slug equals `text`."""
    return text if slugify_text(text) == text else f"{slugify_text(text)}_{compute_digest(text)[:8]}"


def make_unique_slugs(texts: Sequence[str]) -> list[str]:
    """Return a distinct slug for each of `texts`. A digest is appended only to a slug that is empty or not unique.

    >>> make_unique_slugs(["cvl@text:16", "CVL"])
    ['cvl-text-16', 'cvl']
    """
    counts = Counter(["", *map(slugify_text, texts)])
    return [slugify_text(text) if counts[slugify_text(text)] == 1 else make_file_name(text) for text in texts]


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which atomically replaces `path` if the enclosed code raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` to `path` so that readers see the old file or the new one, never a partial file."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def prepare_output_directory(path: AnyPath) -> Path:
    """Create and return the directory `path`. Raise `OSError` now, before any long computation, if it is read-only."""
    directory = Path(path)
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
    return directory
