"""Table layout: assign column widths, and split the columns that exceed the page width into further blocks.

Widths are in em, and are upper estimates for Computer Modern.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import TypeVar

from writerbench.utils.tables.table_model import Table, TableCell

T = TypeVar("T")

CHARACTER_WIDTHS = {
    **dict.fromkeys("abdeghknopquvxy0123456789_/*", 0.54),
    **dict.fromkeys("crsz", 0.45),
    **dict.fromkeys("fijlt .,:;'[]|-()", 0.35),
    **dict.fromkeys("mwMW%", 1.0),
}
NUMERAL_WIDTHS = {**dict.fromkeys("0123456789", 0.5), ".": 0.28}
DEFAULT_WIDTH, CODE_POINT_WIDTH, NOT_SIGNIFICANT_MARK_WIDTH = 0.8, 5.5, 0.75
BOLD_SCALE, SCRIPT_SIZE_SCALE = 1.15, 0.88
MIN_TEXT_WIDTH, MIN_GROUP_WIDTH = 7.5, 5.5


@lru_cache(maxsize=4096)
def estimate_text_width(text: str) -> float:
    """Return the width of `text`. A character beyond Latin-1 counts as its code point, which pdfLaTeX may print."""
    return sum(CHARACTER_WIDTHS.get(char, DEFAULT_WIDTH if char < "Ā" else CODE_POINT_WIDTH) for char in text)


def estimate_cell_width(cell: TableCell) -> float:
    """Return the width of `cell` without wrapping."""
    if cell.value is None:
        return estimate_text_width(cell.text)
    scale = BOLD_SCALE if cell.is_best else 1
    number_width = scale * sum(NUMERAL_WIDTHS.get(char, DEFAULT_WIDTH) for char in cell.text)
    script_width = SCRIPT_SIZE_SCALE * estimate_text_width(cell.flags + cell.std_text.replace(" ", ""))
    return number_width + script_width + (NOT_SIGNIFICANT_MARK_WIDTH if cell.is_not_significant else 0)


def sum_widths(widths: Sequence[float], indices: Iterable[int], spacing: float) -> float:
    """Return the total width of the columns at `indices`, with `spacing` between them."""
    return sum(widths[index] + spacing for index in indices) - spacing


def estimate_column_widths(table: Table, page_width: float, spacing: float) -> tuple[list[float], list[float]]:
    """Return each column's minimum width, with text and headers wrapped, and its natural width, without wrapping."""
    minimum, natural = [], []
    for column, *cells in zip(table.columns, *table.rows, strict=True):
        cell_width = max(map(estimate_cell_width, cells), default=0)
        word_width = min(max(map(estimate_text_width, column.header.split()), default=0), MIN_TEXT_WIDTH)
        natural.append(max(cell_width, estimate_text_width(column.header)))
        numeric_width = min(max(cell_width, word_width), page_width / 2)
        minimum.append(numeric_width if column.is_numeric else min(natural[-1], MIN_TEXT_WIDTH))
    for name, span in table.group_spans:
        deficit = min(estimate_text_width(name), MIN_GROUP_WIDTH) - sum_widths(minimum, span, spacing)
        minimum[span[-1]] += max(0, deficit)
    return minimum, natural


def split_batches(items: Iterable[T], sizes: Iterable[float], capacity: float) -> list[list[T]]:
    """Split `items` greedily into consecutive batches of total size <= `capacity`. An oversized item is alone."""
    batches: list[list[T]] = [[]]
    total = 0.0
    for item, size in zip(items, sizes, strict=True):
        total += size
        if batches[-1] and total > capacity:
            batches.append([])
            total = size
        batches[-1].append(item)
    return batches


def split_column_indices(table: Table, page_width: float, spacing: float) -> list[list[int]]:
    """Return the column indices of the fewest blocks of `table` that fit `page_width`, of about equal width.

    Every block repeats the key columns. A column group is split only if it is too wide alone.
    """
    widths, _ = estimate_column_widths(table, page_width, spacing)
    key_indices = range(table.key_column_count)
    capacity = page_width - sum_widths(widths, key_indices, spacing)
    groups: list[list[int]] = []
    for name, span in table.group_spans:
        indices = [index for index in span if index not in key_indices]
        fits_page = sum_widths(widths, [*key_indices, *indices], spacing) <= page_width
        groups += [indices] if name and indices and fits_page else [[index] for index in indices]
    sizes = [sum_widths(widths, group, spacing) + spacing for group in groups]
    # Reduce the capacity in steps of 1 em for as long as that needs no further block.
    candidates = [split_batches(groups, sizes, capacity - step) for step in range(round(page_width / 2) + 1)]
    batches = [candidate for candidate in candidates if len(candidate) == len(candidates[0])][-1]
    return [[*key_indices, *chain(*batch)] for batch in batches]


def split_columns(table: Table, page_width: float, spacing: float) -> list[Table]:
    """Return the blocks of `split_column_indices` as tables, with the column widths set."""
    blocks = map(table.select_columns, split_column_indices(table, page_width, spacing))
    return [assign_widths(block, page_width, spacing) for block in blocks]


def assign_widths(table: Table, page_width: float, spacing: float) -> Table:
    """Return `table` with the column widths set. Spare width goes to text columns, then headers, then groups."""
    widths, natural = estimate_column_widths(table, page_width, spacing)
    indices = sorted(range(len(widths)), key=lambda index: table.columns[index].is_numeric)
    requests = [(range(index, index + 1), natural[index]) for index in indices]
    requests += [(span, estimate_text_width(name)) for name, span in table.group_spans]
    for span, requested in requests:
        extra = min(page_width - sum_widths(widths, indices, spacing), requested - sum_widths(widths, span, spacing))
        for index in span:
            widths[index] += max(0, extra) / len(span)
    return replace(table, columns=[replace(column, width=widths[index]) for index, column in enumerate(table.columns)])
