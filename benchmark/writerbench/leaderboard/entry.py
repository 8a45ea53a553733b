"""The metadata of a leaderboard entry, which is stored as `submission.toml`."""

import re
import unicodedata
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from writerbench.utils.filesystem import make_file_name
from writerbench.utils.toml_files import ConfigSection
from writerbench_protocols.distances.pairwise import DISTANCE_CLASSES

METADATA_FILE_NAME = "submission.toml"
UNKNOWN = "unknown"
WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
JOINERS = re.compile("[\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}]")  # part of Persian and Indic spelling


def validate_line(text: str) -> str:
    """Return `text` with single spaces. Raise `ValueError` if it has a line break or an invisible character."""
    text = re.sub(r"[^\S\r\n]+", " ", text).strip(" ")
    if not JOINERS.sub("", text).isprintable():
        raise ValueError(f"must be one line of printable text, got {text!r}")
    return text


def validate_not_empty(text: str) -> str:
    """Return `text`. Raise `ValueError` if it has no visible character."""
    if not JOINERS.sub("", text).strip():
        raise ValueError("must not be empty")
    return text


def validate_github_user(text: str) -> str:
    """Return the login `text` without a leading "@". Raise `ValueError` if GitHub would not accept it."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{0,39}", login := text.removeprefix("@")):
        raise ValueError(f"must be a GitHub login, of up to 39 letters, digits and hyphens; got {text!r}")
    return login


Line = Annotated[str, Field(max_length=500), AfterValidator(validate_line)]
RequiredLine = Annotated[Line, AfterValidator(validate_not_empty)]


class Entry(ConfigSection):
    """The schema of `submission.toml`. It has no field for a score.

    Attributes:
        name: The row's name in the tables.
        github_user: The GitHub account whose pull requests may change the entry.
        method: The method and its options, if `submit` ran it.
        training_data: The names of all data that the method was trained on. It is empty if there is none.
        reranked: Whether a page's distances depend on the other test pages.
        saw_test: Whether the method was fitted on the unlabelled test pages.
        kind: What the data file holds. A "ranking" has positions in place of distances.
        metric: The distance between embeddings.
        versions: Each library's name and version. As a TOML table, it would absorb keys appended to the file.
    """

    format_version: Literal[1] = 1
    name: Annotated[RequiredLine, Field(max_length=60)]
    author: RequiredLine
    github_user: Annotated[str, AfterValidator(validate_github_user)] = ""
    description: Annotated[str, Field(max_length=2000)] = ""
    code_url: Line = ""
    paper_url: Line = ""
    method: Line = ""
    training_data: Annotated[list[RequiredLine], Field(max_length=20)]
    reranked: bool
    saw_test: bool
    hardware: Line = UNKNOWN
    created: AwareDatetime
    kind: Literal["embeddings", "distances", "ranking"]
    metric: str | None = None
    versions: Annotated[list[RequiredLine], Field(max_length=100)] = []

    @model_validator(mode="after")
    def validate_metric(self) -> Self:
        """Raise `ValueError` unless embeddings have a built-in `metric`, and other kinds have none."""
        if self.kind == "embeddings" and self.metric not in DISTANCE_CLASSES:
            raise ValueError(f"metric: must be one of {', '.join(DISTANCE_CLASSES)}, got {self.metric!r}")
        if self.kind != "embeddings" and self.metric is not None:
            raise ValueError(f"metric: applies only to embeddings, but kind is {self.kind!r}")
        return self

    @property
    def directory_name(self) -> str:
        """The name of the entry's directory: `name`, reduced to what every file system accepts."""
        portable_name = re.sub(r"[^A-Za-z0-9._+-]+", "-", self.name).strip("-.")
        is_reversible = self.name.isascii() and portable_name and not WINDOWS_DEVICE_NAME.fullmatch(portable_name)
        return portable_name if is_reversible else make_file_name(f"entry {self.name}")

    @property
    def comparable_name(self) -> str:
        """`name` without case, spaces, hyphens and underscores. Names that are equal in this form are duplicates."""
        return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", JOINERS.sub("", self.name)).casefold())

    def has_outside_data(self, contest_training_data: list[str]) -> bool:
        """Return whether any of `training_data` is not among `contest_training_data`. Case is ignored."""
        return not set(map(str.casefold, self.training_data)) <= set(map(str.casefold, contest_training_data))


def get_current_time() -> datetime:
    """Return the present time in UTC, in whole seconds."""
    return datetime.now(UTC).replace(microsecond=0)
