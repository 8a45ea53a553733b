"""The configuration and the page list in a leaderboard's repository."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from writerbench.utils.errors import InputError
from writerbench.utils.toml_files import ConfigSection, read_toml_file

CONFIG_FILE_NAME, PAGES_FILE_NAME, SUBMISSIONS_DIRECTORY = "leaderboard.toml", "pages.txt", "submissions"
DEFAULT_MAX_SIZE_MB, MAX_SIZE_MB = 50, 100  # GitHub warns of files above 50 MiB, and rejects those above 100 MiB


class BoardConfig(ConfigSection):
    """The schema of `leaderboard.toml`.

    Attributes:
        contest_training_data: The names of the training data that do not get the flag (O).
        max_size_mb: The size limit of an entry's data file, in megabytes.
        verification: Whether the tables include the verification metrics.
    """

    format_version: Literal[1] = 1
    title: Annotated[str, Field(min_length=1)]
    description: str = ""
    contest_training_data: list[str] = []
    max_size_mb: Annotated[float, Field(gt=0, le=MAX_SIZE_MB)] = DEFAULT_MAX_SIZE_MB
    verification: bool = False


@dataclass(frozen=True)
class Board:
    """A leaderboard's repository at `directory`. `page_names` are the opaque names that every entry must cover."""

    directory: Path
    config: BoardConfig
    page_names: list[str]

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the configuration and the page list. Raise `InputError` if `directory` is not a leaderboard."""
        for name in (CONFIG_FILE_NAME, PAGES_FILE_NAME):
            if not (directory / name).is_file():
                raise InputError(f"{directory} has no {name}; expected the root directory of a leaderboard's checkout")
        page_names = (directory / PAGES_FILE_NAME).read_text("utf-8-sig", "replace").split()
        return cls(directory, read_toml_file(BoardConfig, directory / CONFIG_FILE_NAME), page_names)
