"""The on-disk cache, whose keys cover all inputs of each value, and the enforcement of its size limit."""

import math
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from writerbench.utils.errors import InputError
from writerbench.utils.filesystem import get_cache_directory, write_atomically
from writerbench.utils.locks import LEASE_SUFFIX, hold_lock
from writerbench.utils.logs import emit_warning, logger

CHECKSUM_BYTES = 4
LOCK_FILE_NAME = "lock"
DEFAULT_LIMIT_GIGABYTES = 20
EVICTABLE_SECTIONS = ("embeddings", "fits", "indexes", "images", "copies", "excerpts", "inputs", "charts")
"""The cache sections whose directories can be recomputed. Eviction deletes nothing else."""
CACHE_LOCATION_HINT = "set WRITERBENCH_CACHE to use another cache directory"
MAX_BYTES_PER_SECOND = 10_000_000  # an upper bound of the rate at which methods fill the cache


@dataclass
class Cache:
    """A directory of checksummed entries, one file each. A corrupt entry is a cache miss.

    Attributes:
        directory: The location of the entries. If None, nothing is stored and every read is a miss.
        is_writable: False once a write has failed.
    """

    directory: Path | None
    is_writable: bool = True

    @classmethod
    def open_default(cls, enabled: bool = True) -> "Cache":
        """Return the cache in the user's cache directory, or one that stores nothing unless `enabled`."""
        return cls(get_cache_directory() if enabled else None)

    def get_section(self, name: str, key: str | None = "") -> "Cache":
        """Return the cache in the subdirectory `name/key`, and mark it as used. If `key` is None, it stores nothing."""
        if self.directory is None or key is None:
            return Cache(None)
        with suppress(OSError):
            os.utime(self.directory / name / key)  # eviction is in order of modification time
        return Cache(self.directory / name / key)

    def read_entry(self, key: str) -> bytes | None:
        """Return the value stored under `key`, or None if it is missing or fails its checksum."""
        with suppress(OSError):
            entry = (self.directory / key).read_bytes() if self.directory else b""
            checksum, value = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if checksum == compute_checksum(key, value):
                return value
        return None

    def write_entry(self, key: str, value: bytes) -> None:
        """Store `value` under `key`. If the disk is full or read-only, warn and skip further writes; do not raise."""
        if self.directory and self.is_writable:
            try:
                write_atomically(self.directory / key, compute_checksum(key, value) + value)
            except OSError as error:
                self.is_writable = False
                emit_warning(
                    f"{self.directory}: no further entries are cached ({error.strerror}); {CACHE_LOCATION_HINT}"
                )

    @contextmanager
    def lock_directory(self, description: str) -> Iterator[Path]:
        """Yield `directory` under an exclusive lock, or a temporary directory if it is None or cannot be locked.

        `description` names the directory's content in messages, such as "fit".
        """
        with ExitStack() as stack:
            directory = self.directory
            try:
                if directory:
                    directory.mkdir(parents=True, exist_ok=True)
                    log_wait = partial(logger.info, f"Waiting for another run that is computing the same {description}")
                    stack.enter_context(hold_lock(directory / LOCK_FILE_NAME, on_wait=log_wait))
            except OSError as error:
                emit_warning(f"{directory}: the {description} is not cached ({error.strerror}); {CACHE_LOCATION_HINT}")
                directory = None
            yield directory or Path(stack.enter_context(tempfile.TemporaryDirectory()))


def compute_checksum(key: str, value: bytes) -> bytes:
    """Return the CRC-32 of `key` and `value`, so that an entry copied to another key is a miss too."""
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(CHECKSUM_BYTES)


@contextmanager
def enforce_cache_limit(enabled: bool = True) -> Iterator[None]:
    """After the enclosed code, evict entries if `enabled` and the cache exceeds `WRITERBENCH_CACHE_GB`.

    Measuring the cache is slow, so it is skipped while an upper bound of its size is within the limit.
    """
    setting, limit = os.environ.get("WRITERBENCH_CACHE_GB") or DEFAULT_LIMIT_GIGABYTES, math.nan
    with suppress(ValueError):
        limit = float(setting) * 1e9
    if not limit >= 0:
        raise InputError(f"WRITERBENCH_CACHE_GB must be a non-negative number of gigabytes, got {setting!r}")
    size_file, max_size = get_cache_directory() / "size", math.inf
    yield
    with suppress(OSError, ValueError):
        max_size = float(size_file.read_text()) + MAX_BYTES_PER_SECOND * (time.time() - size_file.stat().st_mtime + 1)
    if enabled and max_size > limit:
        with suppress(OSError):
            size_file.write_text(str(evict_entries(size_file.parent, limit)))


def evict_entries(root: Path, limit: float) -> int:
    """Clear the least recently used directories until the cache has at most `limit` bytes, and return its size."""
    sizes = {path: measure_directory_size(path) for name in EVICTABLE_SECTIONS for path in root.glob(f"{name}/*/")}
    initial_total = total = sum(sizes.values())
    for directory in sorted(sizes, key=os.path.getmtime):
        if total > limit:
            with suppress(OSError):
                clear_cache_directory(directory)
                total -= sizes[directory]
    if total < initial_total:
        logger.info(f"Evicted {(initial_total - total) / 1e9:.3g} GB from the cache; its limit is WRITERBENCH_CACHE_GB")
    return total


def measure_directory_size(directory: str | Path) -> int:
    """Return the bytes in the files below `directory`, except those that another process removes meanwhile."""
    size = 0
    for entry in list(os.scandir(directory)):
        with suppress(OSError):
            size += measure_directory_size(entry.path) if entry.is_dir(follow_symlinks=False) else entry.stat().st_size
    return size


def clear_cache_directory(directory: Path) -> None:
    """Delete all entries of `directory` except its lock. Raise `TimeoutError` if another process holds that."""
    with hold_lock(directory / LOCK_FILE_NAME, blocking=False):
        for path in directory.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in (LOCK_FILE_NAME, LOCK_FILE_NAME + LEASE_SUFFIX):
                path.unlink(missing_ok=True)
