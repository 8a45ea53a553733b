"""Read the `--quoted` file: results from publications, with protocol, method, source and scores in percent."""

from collections import defaultdict
from pathlib import Path

from fastnumbers import try_float

from writerbench.utils.delimited import DelimitedFile, normalize_header
from writerbench.utils.errors import InputError, format_truncated_list
from writerbench.utils.logs import emit_warning
from writerbench_protocols.definitions.protocol import Published
from writerbench_protocols.metrics.registry import parse_metric_key

REQUIRED_COLUMNS = ("protocol", "method")
OPTIONAL_COLUMNS = ("source", "trainedon", "sawtest", "reranked", "note")
BOOLEAN_VALUES = {"": False, "0": False, "no": False, "false": False, "1": True, "yes": True, "true": True}
MISSING_VALUES = ("", "-", "–", "—", "n/a", "na")
HEADER_HINT = (
    "the header must have the columns protocol and method, and scores such as soft@1 or map; "
    "source, trained_on, saw_test, reranked and note are optional"
)


def read_reported_results(path: Path) -> dict[str, list[Published]]:
    """Return the rows of the file at `path` by case-folded protocol name. Lines before the header are skipped."""
    rows = iter(DelimitedFile(path).read_normalized_rows())
    header = next((row.cells for row in rows if set(REQUIRED_COLUMNS) <= set(map(normalize_header, row.cells))), None)
    if header is None:
        raise InputError(f"{path}: {HEADER_HINT}")
    data_rows = list(rows)
    columns = [parse_metric_key(cell) or normalize_header(cell) for cell in header]
    metric_keys = [column for column in columns if parse_metric_key(column)]
    if not data_rows or not metric_keys or len(set(metric_keys)) < len(metric_keys):
        raise InputError(f"{path}: no data rows, no score column, or a duplicate score column; {HEADER_HINT}")
    valid_columns = (*metric_keys, *REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, "")
    if unknown_columns := [cell for cell, column in zip(header, columns, strict=True) if column not in valid_columns]:
        emit_warning(f"{path}: unknown columns are ignored: {format_truncated_list(unknown_columns)}")
    rows_by_protocol = defaultdict(list)
    for row in data_rows:
        if row.cells[0].startswith("#"):
            continue
        location = f"{path}, line {row.line_number}"
        if len(row.cells) > len(columns):
            raise InputError(
                f"{location}: {len(row.cells)} cells, but the header has {len(columns)}; quote text that has a comma"
            )
        fields = defaultdict(str, zip(columns, row.cells, strict=False))
        published = parse_reported_row(fields, metric_keys, location, path.name)
        rows_by_protocol[fields["protocol"].casefold()].append(published)
    return dict(rows_by_protocol)


def parse_reported_row(fields: dict[str, str], metric_keys: list[str], location: str, default_source: str) -> Published:
    """Return the row whose cells by column name are `fields`. Raise `InputError` with `location` if it is invalid."""
    score_texts = {key: fields[key] for key in metric_keys if fields[key].lower() not in MISSING_VALUES}
    if not score_texts or not all(fields[column] for column in REQUIRED_COLUMNS):
        raise InputError(f"{location}: a protocol, a method and at least one score are required")
    percentages = {key: parse_percentage(text, location) for key, text in score_texts.items()}
    if max(percentages.values()) <= 1 and not any("%" in text for text in score_texts.values()):
        raise InputError(
            f"{location}: all scores are at most 1, so they may be fractions; "
            "specify percentages, with a % sign if they are below 1 %"
        )
    reranked, saw_test = (BOOLEAN_VALUES.get(fields[column].lower()) for column in ("reranked", "sawtest"))
    if reranked is None or saw_test is None:
        invalid_value = fields["reranked" if reranked is None else "sawtest"]
        raise InputError(f"{location}: reranked and saw_test must be yes or no, got {invalid_value!r}")
    source = fields["source"] or default_source
    return Published(fields["method"], source, percentages, reranked, saw_test, fields["trainedon"], fields["note"])


def parse_percentage(text: str, location: str) -> float:
    """Parse `text`, with a decimal point or comma. Raise `InputError` with `location` unless it is from 0 to 100."""
    percentage = try_float(text.removesuffix("%").replace(",", "."), on_fail=-1.0)
    if not 0 <= percentage <= 100:
        raise InputError(f"{location}: a score must be a percentage from 0 to 100, got {text!r}")
    return percentage
