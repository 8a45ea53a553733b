"""Digests of a method's inputs: its options' values, and the contents of the files that they name."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from writerbench.methods.loaded_modules import hash_source_file
from writerbench.methods.method_options import format_option_value
from writerbench.utils.array_conversion import to_numpy
from writerbench.utils.cache import Cache
from writerbench.utils.filesystem import compute_digest, compute_file_digest, get_stat_signature, is_output_directory

MAX_NESTING_DEPTH = 4


def list_leaves(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each string, path, number and array in `value`, including a network's weights."""
    if isinstance(value, str | os.PathLike | int | float):
        yield "", value
    elif hasattr(type(value), "shape") and hasattr(type(value), "dtype"):
        with suppress(TypeError, ValueError, RuntimeError):  # a lazy or sparse tensor has no array
            yield from [("", array)] if (array := to_numpy(value)).dtype.kind in "fiub" else []
    elif callable(getattr(type(value), "state_dict", None)):
        yield from list_leaves(value.state_dict(), depth)
    elif depth < MAX_NESTING_DEPTH and isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from ((f"{key}.{inner_key}", leaf) for inner_key, leaf in list_leaves(item, depth + 1))


def hash_value(value: Any, describe_path: Callable[[str], object] = str) -> str | None:
    """Return a digest of the leaves of `value`, or None if it has none. Strings are passed to `describe_path`."""

    def describe_leaf(leaf: Any) -> object:
        """Return a value whose `repr` identifies `leaf` in every process."""
        if isinstance(leaf, str | os.PathLike):
            return os.fsdecode(leaf), describe_path(os.fsdecode(leaf))
        if hasattr(leaf, "shape"):
            return leaf.shape, hashlib.sha256(leaf.tobytes()).digest()
        return format_option_value(leaf)

    leaves = sorted(f"{key} {describe_leaf(leaf)!r}" for key, leaf in list_leaves(value))
    return compute_digest(leaves) if leaves else None


def list_input_files(path_text: str) -> list[str]:
    """Return the file that `path_text` names, or the readable files below that directory in sorted order.

    Hidden files, bytecode and writerbench's output are excluded.
    """
    root = os.path.expanduser(path_text)
    if not (path_text.strip("/\\") and os.path.isdir(root)):
        return [root] if os.path.isfile(root) else []
    paths = []
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        visible = [name for name in sorted(subdirectories) if not name.startswith((".", "__pycache__"))]
        subdirectories[:] = [name for name in visible if not is_output_directory(Path(directory, name))]
        paths += [os.path.join(directory, name) for name in sorted(names) if not name.startswith(".")]
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]


def list_modification_times(path_text: str) -> list[tuple[str, int]]:
    """Return each file that `path_text` names with its modification time."""
    with suppress(FileNotFoundError):
        return [(path, os.stat(path).st_mtime_ns) for path in list_input_files(path_text)]
    return []


def hash_contents(path_text: str) -> str | None:
    """Return a digest of the file or directory `path_text`, or None if it has no files. The digest is cached."""
    if not (paths := list_input_files(path_text)):
        return None
    names = [Path(path).relative_to(os.path.expanduser(path_text)).as_posix() for path in paths]
    signatures = list(map(get_stat_signature, paths))
    cache = Cache.open_default().get_section("inputs", "files" if all(signatures) else None)
    key = compute_digest(names, signatures)
    if (value := cache.read_entry(key)) is None:
        contents = [(hash_source_file if path.endswith(".py") else compute_file_digest)(Path(path)) for path in paths]
        cache.write_entry(key, value := compute_digest(names, contents).encode())
    return value.decode()
