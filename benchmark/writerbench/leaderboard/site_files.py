"""Write the static site of a leaderboard: one page, and its tables as CSV and JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from writerbench import __version__
from writerbench.leaderboard.board import BoardConfig
from writerbench.leaderboard.entry import Entry
from writerbench.leaderboard.validation import InvalidEntry
from writerbench.reporting.html_page import render_report_page
from writerbench.reporting.leaderboard import FLAG_DESCRIPTIONS, Leaderboard, LeaderboardRow
from writerbench.reporting.report import Report
from writerbench.reporting.report_builder import table
from writerbench.reporting.row_records import build_csv_records
from writerbench.results.schema import Result
from writerbench.utils.filesystem import write_atomically
from writerbench.utils.tables import render_records

MAX_CHART_SERIES = 12  # the number of colours in the palette
CSV_ENTRY_FIELDS = ("author", "code_url", "paper_url", "hardware")


def is_web_url(text: str) -> bool:
    """Return whether `text` is an http or https URL. Only those become links."""
    return bool(re.fullmatch(r"https?://[^\s/?#\\]+\S*", text, re.IGNORECASE))


def build_csv(report: Report, entries: Sequence[Entry], config: BoardConfig) -> str:
    """Return the CSV of `table`, with further columns on each entry."""
    fields_by_name = {
        entry.name: entry.model_dump(include=set(CSV_ENTRY_FIELDS))
        | {"outside_data": entry.has_outside_data(config.contest_training_data)}
        for entry in entries
    }
    records = [
        record | (fields_by_name[record["method"]] if record["kind"] == "measured" else {})
        for record in build_csv_records(report.leaderboards)
    ]
    return render_records(records) + "\n"


def build_row_record(row: LeaderboardRow) -> dict[str, Any]:
    """Return `row` for the JSON file. It has no per-query scores, from which labels could be inferred."""
    record = {"name": row.method, "flags": row.flags, "scores": row.scores}
    if row.source:
        return record | {"source": row.source, "note": row.footnote}
    curves = {"soft_curve": row.result.soft_curve, "curve": row.result.curve}
    return record | {"intervals": row.intervals, "p_values": row.p_values, **curves}


def build_protocol_record(leaderboard: Leaderboard) -> dict[str, Any]:
    """Return the sizes and the rows of `leaderboard` for the JSON file."""
    return {
        "protocol": leaderboard.results[0].protocol,
        **leaderboard.pages.model_dump(include={"title", "count", "writers", "queries"}),
        "rows": list(map(build_row_record, leaderboard.measured_rows)),
        "published": list(map(build_row_record, leaderboard.reported_rows)),
    }


def write_site(
    site_directory: Path,
    config: BoardConfig,
    results: Sequence[Result],
    entries: Sequence[Entry],
    invalid_entries: Sequence[InvalidEntry],
) -> Report:
    """Write `index.html`, `leaderboard.csv` and `leaderboard.json`, and return the report of `results`."""
    report = table(results, drop=["time", "worst"]) if results else Report([])
    document = {
        "format_version": 1,
        "title": config.title,
        "writerbench": __version__,
        "protocols": list(map(build_protocol_record, report.leaderboards)),
        "entries": [entry.model_dump(mode="json") for entry in entries],
        "invalid_entries": list(map(vars, invalid_entries)),
    }
    write_atomically(site_directory / "leaderboard.json", json.dumps(document, indent=1) + "\n")
    write_atomically(site_directory / "leaderboard.csv", build_csv(report, entries, config))
    write_atomically(site_directory / "index.html", render_site_page(report, config, entries, invalid_entries))
    return report


def render_site_page(
    report: Report, config: BoardConfig, entries: Sequence[Entry], invalid_entries: Sequence[InvalidEntry]
) -> str:
    """Return the HTML page. Its tables have every entry, and its charts the best `MAX_CHART_SERIES` of each table."""
    chart_report = Report([leaderboard.drop_reported_rows() for leaderboard in report.leaderboards])
    for leaderboard in chart_report.leaderboards:
        leaderboard.measured_rows = leaderboard.measured_rows[:MAX_CHART_SERIES]
    used_flags = {flag for leaderboard in report.leaderboards for row in leaderboard.rows for flag in row.flags}
    return render_report_page(
        report.sections,
        [],
        {name: chart_report.render_charts(name) for name, _, _ in report.sections},
        "site.html",
        config=config,
        entries=sorted(entries, key=lambda entry: entry.comparable_name),
        invalid_entries=invalid_entries,
        flags={flag: description for flag, description in FLAG_DESCRIPTIONS.items() if flag in used_flags},
        max_chart_series=MAX_CHART_SERIES,
        is_web_url=is_web_url,
    )
