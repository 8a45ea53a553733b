"""Render self-contained HTML pages from the Jinja templates, which escape every value."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from writerbench import __version__
from writerbench.reporting.leaderboard_table import ReportSection
from writerbench.reporting.plotting import ChartFiles
from writerbench.results.schema import Result
from writerbench.results.store import get_thumbnail_filename
from writerbench.utils.filesystem import make_unique_slugs
from writerbench.utils.tables import render_tables
from writerbench.utils.tables.column_layout import split_column_indices
from writerbench_protocols.metrics.registry import get_metric, get_metric_sort_key

# In the em units of `split_column_indices`. This width fits an A4 page at 7 pt, in the widest common font.
PRINT_WIDTH_EM, COLUMN_SPACING_EM = 54, 0.9
TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("writerbench.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template_name: str, **variables: Any) -> str:
    """Return the template `template_name` rendered with `variables`, `version` and `encode_data_url`."""
    template = TEMPLATE_ENVIRONMENT.get_template(template_name)
    return template.render(version=__version__, encode_data_url=encode_data_url, **variables)


def encode_data_url(content: bytes | str, media_type: str = "image/webp") -> str:
    """Return `content` as a base64 `data:` URL. Text is encoded as UTF-8."""
    payload = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(payload).decode()}"


class ThumbnailLoader:
    """Reads the thumbnails that `run` and `score` saved, and deduplicates them so that a page embeds each once.

    Attributes:
        paths: The path of each thumbnail, by file name.
        image_ids: The ID of each image that has been loaded, by its content.
    """

    def __init__(self, result_directories: Sequence[Path]) -> None:
        directories = [path if path.is_dir() else path.parent for path in result_directories]
        self.paths = {path.name: path for directory in directories for path in directory.rglob("pictures/*.webp")}
        self.image_ids: dict[bytes, int] = {}

    def load_thumbnail(self, result: Result, page_name: str) -> tuple[int | None, bytes | None]:
        """Return the ID of the thumbnail of `page_name`, and its content on first use; (None, None) if missing."""
        if not self.paths or not (path := self.paths.get(get_thumbnail_filename(result, page_name))):
            return None, None
        content = path.read_bytes()
        is_new = content not in self.image_ids
        return self.image_ids.setdefault(content, len(self.image_ids)), content if is_new else None


def render_report_page(
    sections: Sequence[ReportSection],
    result_directories: Sequence[Path],
    charts: dict[str, dict[str, ChartFiles]],
    template_name: str = "report.html",
    **variables: Any,
) -> str:
    """Return the HTML report of `sections`, with the tables that combine leaderboards first.

    Args:
        sections: The report's sections.
        result_directories: The directories to search for thumbnails. A file stands for its parent.
        charts: The charts, by section name and then by file stem.
        template_name: `report.html`, or a template that extends it and overrides any of its blocks `title`,
            `introduction` and `after_sections`.
        variables: Further variables for that template.
    """
    metric_keys = {key for _, _, leaderboard in sections if leaderboard for key in leaderboard.displayed_metrics}
    metrics = dict.fromkeys(map(get_metric, sorted(metric_keys, key=get_metric_sort_key)))
    sections = sorted(sections, key=lambda section: section[2] is not None)
    return render_template(
        template_name,
        sections=sections,
        file_stems=make_unique_slugs([name for name, _, _ in sections]),
        charts=charts,
        metrics=[metric for metric in metrics if metric.meaning],
        split_for_print=lambda table: split_column_indices(table, PRINT_WIDTH_EM, COLUMN_SPACING_EM),
        render_tables=render_tables,
        load_thumbnail=ThumbnailLoader(result_directories).load_thumbnail,
        **variables,
    )
