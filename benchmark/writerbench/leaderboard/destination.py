"""The directory that `submit` writes to, and the checks of a new entry against the leaderboard that contains it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from writerbench.datasets.dataset import Dataset
from writerbench.datasets.unlabelled import load_unlabelled_dataset
from writerbench.leaderboard.board import CONFIG_FILE_NAME, DEFAULT_MAX_SIZE_MB, SUBMISSIONS_DIRECTORY, Board
from writerbench.leaderboard.entry import METADATA_FILE_NAME, UNKNOWN, Entry
from writerbench.leaderboard.entry_data import find_row_order
from writerbench.utils.errors import InputError, prefix_errors
from writerbench.utils.logs import emit_warning, logger
from writerbench.utils.toml_files import read_toml_file


@dataclass(frozen=True)
class Destination:
    """A `directory` of entries. `board` is the leaderboard that contains it, if there is one."""

    directory: Path
    board: Board | None

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return the destination at `directory`, or at its `submissions/` if it is the root of a leaderboard."""
        if (directory / CONFIG_FILE_NAME).exists():
            directory /= SUBMISSIONS_DIRECTORY
        root = directory.resolve().parent
        return cls(directory, Board.from_directory(root) if (root / CONFIG_FILE_NAME).exists() else None)

    @property
    def max_size_mb(self) -> float:
        """The size limit of an entry's data file, in megabytes."""
        return self.board.config.max_size_mb if self.board else DEFAULT_MAX_SIZE_MB

    def load_pages(self, pages: Path) -> Dataset:
        """Return the data set in the directory `pages`. Raise `InputError` unless it has the pages of `board`."""
        if not (dataset := load_unlabelled_dataset(pages, ink=None)):
            raise InputError(f"{pages} must be the directory of exported test pages, without labels or subdirectories")
        if self.board:
            with prefix_errors(pages):
                find_row_order(dataset.names, self.board.page_names)
        return dataset

    def find_previous_entry(self, entry: Entry, replace: bool) -> Entry | None:
        """Return the entry that `entry` overwrites, if there is one and its metadata is valid.

        Raise `InputError` if its directory exists and `replace` is false, or if its name duplicates another entry's.
        """
        if (directory := self.directory / entry.directory_name).exists() and not replace:
            raise InputError(f"{directory} exists; choose another name, or pass --replace if it is your own entry")
        entries = {}
        for path in self.directory.glob(f"*/{METADATA_FILE_NAME}"):
            with suppress(InputError):  # `leaderboard validate` reports invalid entries
                entries[path.parent.name] = read_toml_file(Entry, path)
        previous = entries.pop(entry.directory_name, None)
        for name, other in entries.items():
            if other.comparable_name == entry.comparable_name or name.casefold() == entry.directory_name.casefold():
                raise InputError(f"name: {entry.name!r} is a duplicate of the entry {other.name!r}; choose another")
        return previous

    def report_flags(self, entry: Entry, previous: Entry | None) -> None:
        """Log why `entry` is flagged (O), and warn of each statement of `previous` that `entry` no longer makes."""
        if self.board and entry.has_outside_data(allowed_names := self.board.config.contest_training_data):
            logger.info(
                f"The entry is flagged (O): its training data is {'; '.join(entry.training_data)}, and the contest's "
                f"is {'; '.join(allowed_names) or 'none'}. Name yours with --trained-on, or --train-on NAME=PATH"
            )
        if previous:
            dropped = [key for key in ("reranked", "saw_test") if getattr(previous, key) and not getattr(entry, key)]
            dropped += [
                f"training data {name!r}"
                for name in previous.training_data
                if name not in (*entry.training_data, UNKNOWN)
            ]
            if dropped:
                emit_warning(f"the replaced entry stated {', '.join(dropped)}; if that still holds, state it again")
