"""Decimal and thousands separators in text submissions."""

import pytest

import writerbench
from submission_data import VECTORS, WRITERS, format_lines, score_lines
from writerbench import InputError

COUNTS = ((VECTORS + 6) * 170).astype(int)


def format_numbers(values, format_number, delimiter):
    return format_lines([map(format_number, row) for row in values], delimiter=delimiter)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (format_numbers(COUNTS, "{:,}".format, "\t"), "thousands"),
        (format_numbers(COUNTS, '"{:,}"'.format, ","), "thousands"),
        (format_numbers(COUNTS, lambda count: f"{count:,}".replace(",", "."), ";"), "thousands"),
        (format_numbers(COUNTS, lambda count: f"{count:,}".replace(",", " "), ";"), "thousands"),
        (format_numbers(COUNTS + 0.5, "{:,}".format, "\t"), "thousands"),
        (format_numbers(VECTORS, lambda value: f"{value:.4f}".replace(".", ","), ","), "decimal commas"),
        (format_numbers(VECTORS + 20, lambda value: f"{value:.1f}".replace(".", ","), ","), "decimal commas"),
    ],
)
def test_score_rejects_ambiguous_number_format(lines, message):
    with pytest.raises(InputError, match=message):
        score_lines(lines)


@pytest.mark.parametrize("template", ["{:.3f}", "{:+.4E}", "{:g}", " {:9.4f}"])
@pytest.mark.parametrize("separator", ".,")
def test_score_reads_unambiguous_number_format(template, separator):
    values = (VECTORS + 6).round(3)
    lines = format_numbers(values, lambda value: template.format(value).replace(".", separator), ";")
    assert score_lines(lines) == pytest.approx(writerbench.evaluate(values, WRITERS).scores)
