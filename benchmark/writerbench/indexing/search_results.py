"""The results of a search, and their rendering as a table, as records and as an HTML page with thumbnails."""

import os
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from writerbench.images.image_file import ImageFile
from writerbench.indexing.calibration import MIN_CORPUS_SIZE, MatchCalibration, MatchConfidence
from writerbench.indexing.corpus import Corpus
from writerbench.indexing.search_index import IndexedPage
from writerbench.utils.filesystem import AnyPath
from writerbench.utils.parallel import WorkerPool
from writerbench.utils.tables import (
    TABLE_RENDERERS,
    Table,
    TableCell,
    TableColumn,
    render_records,
    validate_output_format,
)
from writerbench.utils.tables.latex import escape_latex
from writerbench.utils.tables.output_formats import escape_markdown
from writerbench.utils.tables.table_model import replace_unprintable

EXCERPT_WIDTH = 1200
VERDICT_FOOTNOTE = (
    "A page is likely by the same writer if it is much nearer to the example than other writers' pages in this archive "
    "are to either of them, unlikely if it is not, and unsure in between; inspect it before you rely on the verdict."
)
TEXT_ESCAPERS = {"text": replace_unprintable, "markdown": escape_markdown, "latex": escape_latex}


@dataclass(frozen=True)
class Hit:
    """One page in the results of a search.

    Attributes:
        rank: The position in the results, from 1.
        name: The path within the archive, with `#2` for the second page of a file.
        writer: The writer's label; None unless a labels file or a data set specifies it.
        distance: The distance to the query. Smaller is more similar.
        path: The path of the original file.
        folder: The subdirectory of the archive that contains the file, if any.
        verdict: Whether it is by the example's writer: "likely", "unsure" or "unlikely". None for a description.
    """

    rank: int
    name: str
    writer: str | None
    distance: float
    path: str
    folder: str | None
    verdict: MatchConfidence | None


@dataclass(repr=False, eq=False)
class SearchResults(list[Hit]):
    """The hits of a search, best first. They can be printed, displayed in a notebook, or formatted with `render`.

    Attributes:
        example: The page or region that was searched by; None for a description.
        calibration: The statistics behind the verdicts; None for a description, or if the corpus is too small.
        files: The image of each hit.
    """

    title: str
    example: ImageFile | None = None
    calibration: MatchCalibration | None = None
    files: dict[Hit, ImageFile] = field(default_factory=dict)

    def add_hit(self, corpus: Corpus, page: IndexedPage, distance: float, verdict: MatchConfidence | None) -> None:
        """Append `page` of `corpus` as the next hit."""
        sample, directory = corpus.labelled_samples.get(page.file_name), page.file_name.rpartition("/")[0] or None
        file = sample.file if sample else ImageFile(Path(corpus.file_paths[page.file_name]), frame=page.frame)
        writer = sample.writer if sample else None
        self.append(Hit(len(self) + 1, page.name, writer, distance, str(file.path), directory, verdict))
        self.files[self[-1]] = replace(file, ink="light" if page.is_inverted else "dark")

    @property
    def headline(self) -> str:
        """A one-line summary of the verdicts; empty for a description."""
        if not self.example:
            return ""
        likely_hits = [hit for hit in self if hit.verdict == "likely"]
        if not self.calibration:
            summary = (
                f"No page can be rated likely: calibration requires an archive of {MIN_CORPUS_SIZE} pages or more."
            )
        elif likely_hits:
            summary = f"Likely by the same writer: {len(likely_hits)} of the {len(self)} nearest pages."
        else:
            summary = "No page found is likely to be by the same writer."
        best = (likely_hits or self)[0]
        label = best.writer or best.folder
        if label and best.verdict != "unlikely":
            summary += f" Nearest {'writer' if best.writer else 'directory'}: {label} ({best.verdict})."
        return summary

    def list_footnotes(self) -> list[str]:
        """Return the footnotes that explain the verdict and the distance."""
        if not self.example:
            return ["Distance: smaller fits the description better."]
        footnote = "Distance: how different the method finds two pages' writing. 0 is the same page"
        if self.calibration:
            footnote += (
                f"; here, a page's nearest neighbour is typically at {self.calibration.typical_nearest_distance:.4f}"
            )
        return [VERDICT_FOOTNOTE, f"{footnote}."]

    def to_table(self) -> Table:
        """Return the hits as a table, without the columns that are empty for every hit."""
        labels = ("Rank", "Page", "Writer", "Verdict", "Distance")
        columns = [TableColumn(label, is_numeric=label in ("Rank", "Distance")) for label in labels]
        texts = [(str(hit.rank), hit.name, hit.writer, hit.verdict, f"{hit.distance:.4f}") for hit in self]
        rows = [[TableCell(text or "") for text in row] for row in texts]
        table = Table(self.title, columns, [rows], self.list_footnotes(), key_column_count=2)
        return table.select_columns([index for index in range(len(columns)) if any(row[index] for row in texts)])

    def render(self, format: str = "text") -> str:  # noqa: A002
        """Return the hits in `format`: "text", "markdown", "latex", "csv", "json", or "html" with thumbnails."""
        if validate_output_format(format) in ("csv", "json"):
            return render_records(list(map(asdict, self)), format)
        if format == "html":
            return self.render_html()
        headline = TEXT_ESCAPERS[format](self.headline)
        return "\n\n".join(filter(None, [headline, TABLE_RENDERERS[format](self.to_table())]))

    def render_html(self, page_directory: AnyPath = ".") -> str:
        """Return a self-contained HTML page. Its only external references are the links to the original files.

        Args:
            page_directory: The directory in which the page will be saved. The links are relative to it.
        """
        from writerbench.reporting.html_page import render_template

        with WorkerPool() as workers:
            thumbnails = workers.map_in_threads(render_thumbnails, [self.files[hit] for hit in self])
            pages = list(zip(self, thumbnails, strict=True))
        example = self.example and render_thumbnails(self.example, replace(self.example, crop=None))
        return render_template(
            "search.html",
            search_results=self,
            example=example,
            pages=pages,
            build_link=partial(build_link, page_directory=page_directory),
        )

    def __repr__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str:
        return self.render("markdown")


def render_thumbnails(file: ImageFile, full_page: ImageFile | None = None) -> dict[str, Any]:
    """Return `file` with its encoded excerpt and full page. A crop's full page is `full_page`."""
    from writerbench.reporting.excerpts import encode_excerpt, encode_full_page

    page = file.read(colour=True)
    return {
        "excerpt": encode_excerpt(page, EXCERPT_WIDTH),
        "full_page": encode_full_page(full_page.read(colour=True) if full_page and file.crop else page),
        "file": file,
    }


def build_link(file: ImageFile, page_directory: AnyPath) -> tuple[str, str]:
    """Return the URL and the text of a link to `file`, relative to `page_directory`.

    The path is percent-encoded, so that no file name can be parsed as a scheme, a query or a fragment.
    """
    try:
        path = Path(os.path.relpath(file.path, page_directory))
        url = quote(os.fsencode(path.as_posix()))
    except ValueError:  # Windows has no relative path between two drives
        path, url = file.path, file.path.as_uri()
    fragment = f"#page={file.frame + 1}" if file.frame and file.path.suffix.lower() == ".pdf" else ""
    return url + fragment, str(replace(file, path=path))
