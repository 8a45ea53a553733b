"""The format-independent table model that every renderer takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

NOT_SIGNIFICANT_MARK = "~"
BOLD_LEGEND = "Bold: best."


@dataclass(frozen=True)
class TableColumn:
    """The header and layout of one column.

    Attributes:
        label: The full column name, for formats with one header row.
        group: The name that LaTeX and HTML show above adjacent columns of the same group.
        short_label: The name that LaTeX and HTML show below `group`, if it differs from `label`.
        description: The meaning of the column.
        drop_name: The name by which `--drop` removes the column; empty if the column is required.
        width: The width in em, which the column layout sets.
        lower_is_better: Whether HTML sorts a numeric column in ascending order first.
        is_interval: Whether each cell is a range, which CSV replaces by the cell's `statistics`.
    """

    label: str
    is_numeric: bool = False
    group: str = ""
    short_label: str = ""
    description: str = ""
    drop_name: str = ""
    width: float = 0
    lower_is_better: bool = False
    is_interval: bool = False

    @property
    def header(self) -> str:
        """The column name to show below the group name."""
        return self.short_label or self.label


@dataclass(frozen=True)
class RowMetadata:
    """The method of a row.

    Attributes:
        name: The method's displayed name, without flags and citation number.
        flags: The flags that apply to any cell of the row, such as `U`.
    """

    name: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableCell:
    """The text of one cell, and its annotations.

    Attributes:
        value: The number that HTML sorts by; None for a text cell.
        is_best: Whether the value is the best of its column.
        is_not_significant: Whether its difference from the best value is not statistically significant.
        is_best_measured: Whether it is the best of the measured values, as opposed to the quoted ones.
        flags: Caveats that precede the text, such as `(U)`.
        std_text: The standard deviation that follows the text in a smaller font, such as `± 0.2`.
        tooltip: The text that HTML shows on hover and on focus.
        statistics: The numbers in `std_text` or in a range, by the suffix of their CSV column: `sd`, `low`, `high`.
        row_metadata: The method of the row, if this is the first cell of a method's row.
    """

    text: str
    value: float | None = None
    is_best: bool = False
    is_not_significant: bool = False
    is_best_measured: bool = False
    flags: str = ""
    std_text: str = ""
    tooltip: str = ""
    statistics: Mapping[str, str] = field(default_factory=dict, hash=False)
    row_metadata: RowMetadata | None = None

    def __str__(self) -> str:
        text = NOT_SIGNIFICANT_MARK + self.text if self.is_not_significant else self.text
        return " ".join(filter(None, [self.flags, text, self.std_text]))


@dataclass(frozen=True)
class Table:
    """A table with a title and footnotes.

    Attributes:
        sections: The rows, in groups that horizontal rules separate.
        key_column_count: The number of leading columns that identify a row. A split table repeats them in each block.
        label: The name for LaTeX's `\\ref`.
    """

    title: str
    columns: Sequence[TableColumn]
    sections: Sequence[Sequence[Sequence[TableCell]]]
    footnotes: Sequence[str] = ()
    key_column_count: int = 1
    label: str = ""

    @property
    def rows(self) -> list[Sequence[TableCell]]:
        """The rows of all sections."""
        return [row for section in self.sections for row in section]

    @property
    def group_spans(self) -> list[tuple[str, range]]:
        """The group name and column indices of each run of columns with the same group, which may be empty."""
        runs = groupby(range(len(self.columns)), lambda index: self.columns[index].group)
        indices_by_run = [(name, list(indices)) for name, indices in runs]
        return [(name, range(indices[0], indices[-1] + 1)) for name, indices in indices_by_run]

    @property
    def has_groups(self) -> bool:
        """Whether any column has a group, so that the header has two rows."""
        return any(column.group for column in self.columns)

    def select_columns(self, indices: Sequence[int]) -> "Table":
        """Return a copy with only the columns at `indices`, in that order."""
        sections = [[[row[index] for index in indices] for row in section] for section in self.sections]
        return replace(self, columns=[self.columns[index] for index in indices], sections=sections)

    def select_rows(self, indices: Sequence[int]) -> "Table":
        """Return a copy with only the rows at `indices`, which count across all sections."""
        sections, start = [], 0
        for section in self.sections:
            sections.append([row for index, row in enumerate(section, start) if index in indices])
            start += len(section)
        return replace(self, sections=sections)


def replace_unprintable(text: str) -> str:
    """Replace the unprintable characters of `text`, such as line breaks and terminal escapes, by spaces."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
