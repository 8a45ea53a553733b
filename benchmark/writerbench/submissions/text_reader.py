"""Read a text submission, which has a ranked list or a row of numbers for each page."""

import re
import zipfile
from pathlib import Path

import numpy as np

from writerbench.datasets.label_tables import PAGE_COLUMN_NAMES, SPLIT_COLUMN_NAMES, WRITER_COLUMN_NAMES
from writerbench.submissions.number_parser import NumberParser, is_number, is_row_index, reject_split_numbers
from writerbench.submissions.parsed_submission import (
    UNTESTED_PAGE,
    NameResolver,
    ParsedSubmission,
    SpooledRows,
    format_columns,
    invert_indices,
)
from writerbench.submissions.table_layout import TextLayout, get_page_name, infer_layout
from writerbench.utils.delimited import DelimitedFile, normalize_header, normalize_text
from writerbench.utils.errors import InputError, format_truncated_list
from writerbench.utils.logs import logger
from writerbench_protocols.array_types import Indices

INDEX_HEADERS = ("index", "idx", "unnamed0", "level0", "row")
NON_FEATURE_HEADERS = (*WRITER_COLUMN_NAMES, *SPLIT_COLUMN_NAMES, *PAGE_COLUMN_NAMES, *INDEX_HEADERS)
VALUE_PATTERN = re.compile(r"\d|^\W*$|^#|^[+-]?(nan?|n/a|null|none|inf|infinity|true|false|t|f|yes|no)$", re.IGNORECASE)


def read_text_submission(path: Path | zipfile.Path, resolver: NameResolver, kind: str | None) -> ParsedSubmission:
    """Return the ranked lists or the rows of numbers in the text file at `path`."""
    file = DelimitedFile(path)
    layout = infer_layout(file.read_rows(), resolver)
    if kind == "ranking" or (kind is None and has_ranked_lists(layout, resolver)):
        return read_rankings(layout, resolver)
    return read_numbers(layout, resolver, file, kind)


def has_ranked_lists(layout: TextLayout, resolver: NameResolver) -> bool:
    """Return whether page names follow each row's name. Numeric names must be distinct, with the query's only first."""
    column = layout.name_column
    lists = [(get_page_name(row, column), row.cells[column + 1 :]) for row in layout.first_rows]
    first_cells = lists[0][1][:50]
    if not all(map(is_number, first_cells)):
        return column >= 0 and 2 * sum(map(resolver.is_known_name, first_cells)) > len(first_cells)
    return all(
        0 < len(set(cells)) == len(cells)
        and all(map(resolver.is_known_name, cells))
        and query not in map(normalize_text, cells[1:])
        for query, cells in lists
    )


def read_rankings(layout: TextLayout, resolver: NameResolver) -> ParsedSubmission:
    """Read ranked lists in the ICDAR 2017 format. A page's distance is its position in the query's list."""
    page_count = len(resolver.names)
    page_by_name: dict[str, int] = {}
    values, names, locations = SpooledRows(page_count, np.float32), [], []
    for row in layout.rows:
        names.append(get_page_name(row, layout.name_column))
        locations.append(f"line {row.line_number} (page {names[-1]}): ")
        cells = row.cells[layout.name_column + 1 :]
        ranked: Indices = np.array([page_by_name.get(cell, UNTESTED_PAGE) for cell in cells], np.int64)
        if (ranked == UNTESTED_PAGE).any() or len(np.unique(ranked)) < len(ranked):
            # This is slower, but resolves other spellings and reports errors.
            ranked = resolver.resolve_pages(cells, locations[-1])
            page_by_name |= dict(zip(cells, ranked.tolist(), strict=True))
        values.append_row(invert_indices(ranked, page_count, np.nan))
    pages = resolver.resolve_pages(names)
    # The gallery is the pages that have a list themselves, unless it is a separate set.
    gallery = np.flatnonzero(~resolver.is_query) if resolver.is_query.any() else pages[pages != UNTESTED_PAGE]
    for index, location in enumerate(locations):
        missing = gallery[np.isnan(values[np.array([index])][0, gallery]) & (gallery != pages[index])]
        if len(missing):
            raise InputError(
                f"{location}missing pages: {format_truncated_list(resolver.names[page] for page in missing)}. "
                "A ranked list must not be truncated, as mAP needs the rank of every page; "
                "if these are not names, pass --kind embeddings"
            )
    return ParsedSubmission(resolver, pages, names, values, np.arange(page_count), is_ranking=True)


def read_numbers(layout: TextLayout, resolver: NameResolver, file: DelimitedFile, kind: str | None) -> ParsedSubmission:
    """Read embeddings or a matrix, without the columns that hold labels, text or a row index."""
    width = max(len(row.cells) for row in layout.first_rows[:2])  # one row of a matrix may end in an empty diagonal
    header, name_column = layout.header[:width], layout.name_column % width
    ignored = {
        column
        for column, text in enumerate(header)
        if not resolver.is_known_name(text) and is_metadata_column(layout, column)
    }
    if (name_column == 1 and width > 2) or header[:1] == [""]:
        ignored.add(0)
    ignored.discard(name_column)
    if ignored:
        logger.info(
            f"{file.path.name}: ignoring columns that are not features: {format_columns(sorted(ignored), header)}"
        )
    if width == len(ignored) + 1:
        raise InputError("the file has no column of values, only names and labels")
    parser, values, names = NumberParser(file.delimiter), SpooledRows(width - len(ignored) - 1, np.float64), []
    for row in layout.rows:
        names.append(get_page_name(row, layout.name_column))
        cells, location = row.cells, f"line {row.line_number} (page {names[-1]}): "
        if len(cells) not in (width, width - 1):
            raise InputError(
                f"{location}{len(cells) - 1} values, but other lines have {width - 1}; "
                "is the matrix triangular, or do numbers contain the delimiter?"
            )
        cells += [""] * (width - len(cells))
        for column in sorted({name_column, *ignored}, reverse=True):
            del cells[column]
        values.append_row(parser.parse_row(cells, location))
    parser.validate_separator()
    if file.delimiter == "," and not parser.separators and kind != "embeddings":
        reject_split_numbers(values[np.arange(min(len(names), 100))])
    pages = resolver.resolve_pages(names)
    could_be_index = bool(header) and normalize_header(header[name_column]) in ("", *INDEX_HEADERS)
    if could_be_index and is_row_index(names) and (np.diff(pages) != 1).any():
        raise InputError("the first column could be a row index or page names; use the header 'name' for page names")
    header = [text for column, text in enumerate(header) if column != name_column and column not in ignored]
    columns = None if kind == "embeddings" else resolve_column_pages(header, pages, resolver)
    return ParsedSubmission(
        resolver, pages, names, values, columns, header, invalid_cell_error=parser.invalid_cell_error
    )


def is_metadata_column(layout: TextLayout, column: int) -> bool:
    """Return whether `column` has the header of a label or an index, or only text other than NaN and booleans."""
    cells = {row.cells[column] for row in layout.first_rows if column < len(row.cells)} - {""}
    is_text = bool(cells) and not any(map(VALUE_PATTERN.search, cells))
    return is_text or normalize_header(layout.header[column]) in NON_FEATURE_HEADERS


def resolve_column_pages(header: list[str], row_pages: Indices, resolver: NameResolver) -> Indices | None:
    """Return the page of each column if `header` consists of page names, and otherwise None."""
    header = header[1:] if len(header) == len(row_pages) + 1 and not resolver.is_known_name(header[0]) else header
    if not header or not all(map(resolver.is_known_name, header)):
        return None
    is_numeric = all(map(is_number, header))
    if is_numeric and len(header) != len(row_pages) and (is_row_index(header) or not resolver.is_query.any()):
        return None
    columns = resolver.resolve_pages(header, "header: ")
    if is_row_index(header) and (columns != row_pages).any():
        raise InputError(
            "the header could be a column index or page names; "
            "remove it if the columns are in the order of the rows, or else write the names with their extension"
        )
    return columns
