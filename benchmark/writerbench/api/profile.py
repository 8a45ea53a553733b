"""`profile`: compute the perceptual features of pages, and render them with their meanings."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from writerbench.datasets.inspection import report_inverted_pages
from writerbench.datasets.samples import Sample
from writerbench.images.context import RunContext
from writerbench.images.image_file import list_pages_in_file, validate_ink
from writerbench.indexing.query import DEFAULT_DESCRIPTION_METHOD
from writerbench.methods.spec import MethodSpec
from writerbench.reporting.plotting import save_figure
from writerbench.utils.errors import InputError
from writerbench.utils.logs import progress
from writerbench.utils.tables import (
    TABLE_RENDERERS,
    TEXT_FORMATS,
    Table,
    TableCell,
    TableColumn,
    render_records,
    validate_output_format,
)

PLOT_FORMATS = (".png", ".pdf", ".svg")
MAX_PLOTTED_PAGES = 60


def render_profile(image_paths: list[Path], plot_path: Path | None, output_format: str, ink: str | None = None) -> str:
    """Return the features of each page in `image_paths` in `output_format`, and save their plot to `plot_path`."""
    validate_output_format(output_format, TEXT_FORMATS)
    if plot_path:
        validate_plot_path(plot_path, image_paths)
    method = MethodSpec.parse(DEFAULT_DESCRIPTION_METHOD).method
    samples = [
        Sample(name, "", image=replace(file, ink=validate_ink(ink or "auto")))
        for path in dict.fromkeys(image_paths)
        for name, file in list_pages_in_file(str(path), path.absolute()).items()
    ]
    files = [sample.file for sample in samples]
    has_unique_names = len({path.name for path in image_paths}) == len(set(image_paths))
    titles = [Path(sample.name).name if has_unique_names else sample.name for sample in samples]
    with RunContext.open(cache=False) as context:
        context.compute_fingerprints(files)
        report_inverted_pages(samples, context)
        if blank_files := [file for file in files if context.fingerprints[file].is_blank]:
            raise InputError(f"{blank_files[0]} is blank, and has no profile")
        pages = context.create_pages(files, method.colour)
        values = np.stack(list(progress(method.embed_pages(pages), "Measuring", len(pages))))
        if plot_path and method.plot:
            save_figure(method.plot(pages, titles), plot_path)
    if output_format in ("csv", "json"):
        keys = ["image", *(feature.name for feature in method.features)]
        records = [
            dict(zip(keys, [sample.name, *row], strict=True))
            for sample, row in zip(samples, values.tolist(), strict=True)
        ]
        return render_records(records, output_format)
    columns = [
        TableColumn("Feature"),
        *(TableColumn(title, is_numeric=True) for title in titles),
        TableColumn("Meaning"),
    ]
    rows = [
        [TableCell(feature.name), *(TableCell(f"{value:.4g}") for value in column), TableCell(feature.meaning)]
        for feature, column in zip(method.features, values.T, strict=True)
    ]
    return TABLE_RENDERERS[output_format](Table("Perceptual features of the contour's orientation", columns, [rows]))


def validate_plot_path(plot_path: Path, image_paths: list[Path]) -> None:
    """Raise `InputError` if `plot_path` has an unsupported suffix or is in `image_paths`, or those are too many."""
    if plot_path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"--plot must end in one of {', '.join(PLOT_FORMATS)}, got {plot_path}")
    if len(image_paths) > MAX_PLOTTED_PAGES:
        raise InputError(f"--plot shows at most {MAX_PLOTTED_PAGES} pages, got {len(image_paths)}")
    if plot_path.resolve() in [path.resolve() for path in image_paths]:
        raise InputError(f"--plot {plot_path} would overwrite one of the pages; specify another path")
