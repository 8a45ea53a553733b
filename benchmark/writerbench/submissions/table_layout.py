"""Find the header, the first page row and the name column of a text submission."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from writerbench.datasets.label_tables import PAGE_COLUMN_NAMES, is_comment
from writerbench.datasets.page_names import is_image_name
from writerbench.submissions.number_parser import is_number
from writerbench.submissions.parsed_submission import NPZ_EXAMPLE, NameResolver, check_row_width
from writerbench.utils.delimited import SAMPLE_LINE_COUNT, DelimitedRow, normalize_header, normalize_text
from writerbench.utils.errors import InputError

NAME_COLUMNS = (0, 1, -1)  # first; after a row index; last
PAGE_HEADER_PATTERN = re.compile("path|file|im|page|name", re.IGNORECASE)  # avoids normalising each cell of a wide row
MAX_SAMPLED_CELLS = 2_000_000


@dataclass(frozen=True)
class TextLayout:
    """The structure of a text submission.

    Attributes:
        header: The name of each column, or empty if the file has no header.
        first_rows: The first few page rows.
        rows: All page rows, including `first_rows`. They can be iterated once.
    """

    header: list[str]
    name_column: int
    first_rows: list[DelimitedRow]
    rows: Iterator[DelimitedRow]


def infer_layout(rows: Iterator[DelimitedRow], resolver: NameResolver) -> TextLayout:
    """Return the layout of `rows`. The page rows start at the first row with a name in the name column."""

    def is_page_row(row: DelimitedRow) -> bool:
        return not is_comment(row.cells) or resolver.is_known_name(row.cells[0])  # a page's name may start with `#`

    leading_rows: list[DelimitedRow] = []
    for row in islice(rows, SAMPLE_LINE_COUNT):
        check_row_width(len(row.cells) - 1)
        leading_rows.append(row)
        if len(leading_rows) > 5 and len(leading_rows) * len(row.cells) > MAX_SAMPLED_CELLS:
            break
    width = max((len(row.cells) for row in leading_rows[len(leading_rows) // 2 :]), default=0)
    column = find_name_column(leading_rows, width, resolver)
    for start, row in enumerate(leading_rows):
        name = get_page_name(row, column)
        lacks_corner = len(row.cells) == width - 1 and all(map(resolver.is_known_name, row.cells))
        is_matrix_header = lacks_corner and not all(map(resolver.is_known_name, leading_rows[-1].cells[:50]))
        if len(row.cells) > 1 and (resolver.is_known_name(name) or is_image_name(name)) and not is_matrix_header:
            first_rows = list(filter(is_page_row, leading_rows[start:]))
            page_rows = chain(first_rows, filter(is_page_row, rows))
            return TextLayout(find_header(leading_rows[:start], width), column, first_rows, page_rows)
    is_numeric = leading_rows and all(map(is_number, leading_rows[-1].cells[:50]))
    cause = "has no names" if is_numeric else "names no page of this data set"
    raise InputError(
        f"the file {cause}; start each line with a page's name, such as {resolver.names[0]!r}, or use {NPZ_EXAMPLE}"
    )


def find_header(leading_rows: list[DelimitedRow], width: int) -> list[str]:
    """Return the column names from the first of `leading_rows` that has a page column, or else from the last."""
    for row in leading_rows:
        if len(row.cells) > 2 and any(normalize_header(cell) in PAGE_COLUMN_NAMES for cell in row.cells):
            if not (header := parse_header(row, width)):
                raise InputError(
                    f"line {row.line_number}: {len(row.cells)} column names, but the rows have {width} cells"
                )
            return header
    return parse_header(leading_rows[-1], width) if leading_rows else []


def parse_header(row: DelimitedRow, width: int) -> list[str]:
    """Return `width` column names from `row`, which may lack the corner cell. Return [] for another width."""
    cells = [normalize_text(cell) for cell in (row.cells[0].removeprefix("#"), *row.cells[1:])]
    cells = cells[1:] if len(cells) == width + 1 and not cells[0] else cells
    return [""] * (width - len(cells)) + cells if width - len(cells) in (0, 1) else []


def find_name_column(leading_rows: list[DelimitedRow], width: int, resolver: NameResolver) -> int:
    """Return the column that a header declares as the names, or else one that holds names, preferably non-numeric."""
    for row in leading_rows:
        if PAGE_HEADER_PATTERN.search(row.text):
            header = list(map(normalize_header, parse_header(row, width)))
            if matches := [name for name in PAGE_COLUMN_NAMES if name in header]:
                return header.index(matches[0])
    rows = leading_rows[len(leading_rows) // 2 :]
    name_counts = {
        column: sum(resolver.is_known_name(get_page_name(row, column)) for row in rows) for column in NAME_COLUMNS
    }
    columns = [column for column, count in name_counts.items() if 2 * count > len(rows)]
    return min(columns, key=lambda column: is_number(get_page_name(leading_rows[-1], column)), default=0)


def get_page_name(row: DelimitedRow, column: int) -> str:
    """Return the normalised cell of `row` in `column`, or an empty string if the row is too short."""
    return normalize_text(row.cells[column]) if column < len(row.cells) else ""
