"""Read and validate the entries of a leaderboard. This needs no labels, and runs no submitted code."""

import filecmp
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from writerbench.leaderboard.board import SUBMISSIONS_DIRECTORY, Board
from writerbench.leaderboard.entry import METADATA_FILE_NAME, Entry
from writerbench.leaderboard.entry_data import DATA_FILE_NAME, read_data_file
from writerbench.utils.errors import InputError, format_truncated_list
from writerbench.utils.filesystem import compute_bytes_digest
from writerbench.utils.toml_files import read_toml_file
from writerbench_protocols.array_types import Floats

ENTRY_FILE_NAMES = (METADATA_FILE_NAME, DATA_FILE_NAME)
PLACEHOLDER_FILE_NAME = ".gitkeep"
MAX_METADATA_BYTES = 64_000


@dataclass(frozen=True)
class InvalidEntry:
    """The entry in the subdirectory `directory_name` of `submissions/`, and the `error` that excludes it."""

    directory_name: str
    error: str


@dataclass(frozen=True)
class ValidEntry:
    """An `entry` with its embeddings or square distances, whose rows are in the order of the board's pages."""

    entry: Entry
    values: Floats


def read_entry_metadata(directory: Path) -> Entry:
    """Return the metadata of the entry in `directory`. Raise `InputError` if it is invalid, or if other files exist."""
    label = f"{SUBMISSIONS_DIRECTORY}/{directory.name}"
    if directory.is_symlink() or not directory.is_dir():
        raise InputError(f"{label}: {SUBMISSIONS_DIRECTORY}/ must contain only a directory for each entry")
    if unexpected_names := sorted(set(os.listdir(directory)).difference(ENTRY_FILE_NAMES)):
        expected_names = " and ".join(ENTRY_FILE_NAMES)
        raise InputError(f"{label}: only {expected_names} are allowed, got {format_truncated_list(unexpected_names)}")
    for name in ENTRY_FILE_NAMES:
        if (directory / name).is_symlink() or not (directory / name).is_file():
            raise InputError(f"{label}/{name}: the file is missing, or is not a regular file")
    path, label = directory / METADATA_FILE_NAME, f"{label}/{METADATA_FILE_NAME}"
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise InputError(f"{label}: size: at most {MAX_METADATA_BYTES} bytes are allowed, got {path.stat().st_size}")
    entry = read_toml_file(Entry, path, label)
    if entry.directory_name != directory.name:
        raise InputError(f"{label}: name: the entry {entry.name!r} must be in the directory {entry.directory_name}")
    return entry


def iter_entries(board: Board, is_new: Callable[[str], bool] = lambda _: False) -> Iterator[ValidEntry | InvalidEntry]:
    """Yield each entry of `board`, holding the data of one at a time.

    Of two entries with the same name or data, the later one is invalid. They are ordered by their `created` field,
    except that those whose directory name `is_new` come last.
    """
    entries = []
    for directory in sorted((board.directory / SUBMISSIONS_DIRECTORY).glob("*")):
        try:
            if directory.name != PLACEHOLDER_FILE_NAME or directory.is_symlink() or directory.stat().st_size:
                entries.append(read_entry_metadata(directory))
        except InputError as error:
            yield InvalidEntry(directory.name, str(error))
    owners: dict[tuple[str, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: (is_new(entry.directory_name), entry.created)):
        try:
            values = read_entry_values(board, entry)
            register_entry(entry, values, owners)
        except InputError as error:
            yield InvalidEntry(entry.directory_name, f"{SUBMISSIONS_DIRECTORY}/{entry.directory_name}/{error}")
        else:
            yield ValidEntry(entry, values)


def read_entry_values(board: Board, entry: Entry) -> Floats:
    """Return the validated data of `entry`. An `InputError` starts with the data file's name."""
    path = board.directory / SUBMISSIONS_DIRECTORY / entry.directory_name / DATA_FILE_NAME
    try:
        return read_data_file(path, entry, board.page_names, board.config.max_size_mb)
    except InputError as error:
        raise InputError(f"{DATA_FILE_NAME}: {error}") from None


def register_entry(entry: Entry, values: Floats, owners: dict[tuple[str, ...], Entry]) -> None:
    """Add the name and the `values` of `entry` to `owners`. Raise `InputError` if another entry has either."""
    digest = compute_bytes_digest([np.ascontiguousarray(values, np.float64).tobytes()])
    keys = {
        ("name", entry.comparable_name): f"{METADATA_FILE_NAME}: name",
        ("directory", entry.directory_name.casefold()): f"{METADATA_FILE_NAME}: name",
        ("values", digest, entry.metric or ""): f"{DATA_FILE_NAME}: values",
    }
    for key, location in keys.items():
        if key in owners:
            raise InputError(f"{location}: a duplicate of the entry {owners[key].name!r}")
    owners |= dict.fromkeys(keys, entry)


def list_changed_files(directory: Path, base_directory: Path) -> list[Path]:
    """Return the relative paths of the files that differ between two checkouts, or that only one of them has."""

    def list_files(root: Path) -> set[Path]:
        paths = [path for child in root.iterdir() if child.name != ".git" for path in (child, *list_below(child))]
        return {path.relative_to(root) for path in paths if path.is_symlink() or not path.is_dir()}

    def list_below(path: Path) -> list[Path]:
        return [] if path.is_symlink() else list(path.rglob("*"))

    def is_unchanged(path: Path) -> bool:
        new, old = directory / path, base_directory / path
        if new.is_symlink() or old.is_symlink():
            return new.is_symlink() and old.is_symlink() and new.readlink() == old.readlink()
        return filecmp.cmp(new, old, shallow=False)

    new_files, old_files = list_files(directory), list_files(base_directory)
    return sorted((new_files ^ old_files) | {path for path in new_files & old_files if not is_unchanged(path)})


def validate_changes(directory: Path, base_directory: Path, github_user: str | None) -> set[str]:
    """Return the directory names of the entries that differ from `base_directory`.

    Raise `InputError` if anything else differs, or if an existing entry does whose `github_user` is another.
    """
    changed_names, errors = set(), []
    for path in list_changed_files(directory, base_directory):
        if path.parts[0] == SUBMISSIONS_DIRECTORY and len(path.parts) > 2:
            changed_names.add(path.parts[1])
        else:
            errors.append(f"{path.as_posix()}: a submission may change only its directory in {SUBMISSIONS_DIRECTORY}/")
    for name in sorted(changed_names):
        base_entry = base_directory / SUBMISSIONS_DIRECTORY / name
        if base_entry.exists() and not is_entry_owner(base_entry, github_user):
            errors.append(
                f"{SUBMISSIONS_DIRECTORY}/{name}: this entry exists, and may be changed or withdrawn only by the "
                f"github_user in its {METADATA_FILE_NAME}; restore it, and use another name for an entry of your own"
            )
    if errors:
        raise InputError("\n".join(errors))
    return changed_names


def is_entry_owner(directory: Path, github_user: str | None) -> bool:
    """Return whether the entry in `directory` is valid enough to have an owner, and that is `github_user`."""
    try:
        return bool(github_user) and read_entry_metadata(directory).github_user.lower() == str(github_user).lower()
    except InputError:
        return False
