"""Parse numbers with a decimal point or a decimal comma, and reject those that could have a thousands separator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from fastnumbers import try_array, try_float

from writerbench.utils.errors import InputError
from writerbench_protocols.array_types import Floats

UNAMBIGUOUS_DECIMAL = re.compile(r"(?<![\d.,])(0|\d{4,})?[.,]\d|[.,](?!\d{3}(?![\deE]))")  # 0,123 or 1234,567 or 1,23
INTEGER_PATTERN = re.compile(r"(?<![\d.,])[1-9]\d*(?![\d.,])")
LEADING_ZERO = re.compile(r"(?<!\d)0\d")
DECIMAL_COMMA_ERROR = (
    "decimal commas or thousands separators seem to be mixed with comma delimiters; use decimal points only"
)


@dataclass
class NumberParser:
    """Parses the rows of one file, which must all use the same number format.

    Attributes:
        separators: Which of `.` and `,` have occurred inside numbers.
        is_decimal: Whether a number has shown that the separator is not a thousands separator.
        invalid_cell_error: The error message for the first cell that is not a finite number.
    """

    delimiter: str
    separators: set[str] = field(default_factory=set)
    is_decimal: bool = False
    has_integers: bool = False
    invalid_cell_error: str | None = None

    def parse_row(self, cells: list[str], location: str) -> Floats:
        """Return the values of `cells`. One cell may be invalid, as it could be on the diagonal of a matrix."""
        if self.is_decimal and "." in self.separators:
            values = try_array(cells, on_fail=np.nan)
            if np.isfinite(values).all():  # then the checks below cannot fail
                return values
        text = " ".join(cells)
        self.separators |= {separator for separator in ".," if separator in text}
        if len(self.separators) > 1:
            raise InputError(f"{location}numbers contain both points and commas; remove the thousands separators")
        if not self.separators and self.delimiter == "," and LEADING_ZERO.search(text) and "e" not in text.lower():
            raise InputError(location + DECIMAL_COMMA_ERROR)
        if not self.is_decimal:
            self.is_decimal = bool(self.separators and UNAMBIGUOUS_DECIMAL.search(text))
            self.has_integers = self.has_integers or bool(INTEGER_PATTERN.search(text))
        values = try_array([cell.replace(",", ".") for cell in cells] if "," in text else cells, on_fail=np.nan)
        if len(invalid_columns := np.flatnonzero(~np.isfinite(values))):
            cause = f"{cells[invalid_columns[-1]]!r} is NaN, infinite or not a number (without thousands separators)"
            if len(invalid_columns) > 1:
                raise InputError(f"{location}{cause}; correct or remove it, or complete a triangular matrix")
            self.invalid_cell_error = self.invalid_cell_error or f"{location}{cause}; correct or remove it"
        return values

    def validate_separator(self) -> None:
        """Raise `InputError` for `1,234` beside `987`. If every number has the separator, both readings rank alike."""
        if self.separators and self.has_integers and not self.is_decimal:
            raise InputError(
                f"in numbers like 1{min(self.separators)}234 the separator could be decimal or for thousands; "
                "save them without separators, or all with the same number of decimals"
            )


def reject_split_numbers(values: Floats) -> None:
    """Raise `InputError` if integer columns alternate in sign or magnitude, as numbers split at a comma do."""
    if values.shape[1] % 2 or values.shape[1] < 8 or len(values) < 8:
        return
    integers, fractions = values[:, ::2], values[:, 1::2]
    signs_alternate = (integers.min(axis=0) < 0).all()
    maxima = integers.max(axis=0), fractions.max(axis=0)
    magnitudes_alternate = maxima[0].max() < maxima[1].min() or maxima[1].max() < maxima[0].min()
    if fractions.min() >= 0 and (signs_alternate or magnitudes_alternate):
        raise InputError(f"{DECIMAL_COMMA_ERROR}, or pass --kind embeddings")


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with a decimal point or a decimal comma."""
    return try_float(cell.replace(",", "."), on_fail=None) is not None


def is_row_index(cells: Sequence[str]) -> bool:
    """Return whether `cells` are consecutive integers from 0 or from 1."""
    return cells[0] in ("0", "1") and list(cells) == [str(int(cells[0]) + step) for step in range(len(cells))]
