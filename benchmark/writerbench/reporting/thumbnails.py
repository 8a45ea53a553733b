"""Save the thumbnails that the HTML report shows for the worst queries and their matches."""

from collections.abc import Sequence
from pathlib import Path

from writerbench.datasets.evaluation_split import EvaluationSplit
from writerbench.images.context import RunContext
from writerbench.images.image_file import ImageFile
from writerbench.reporting import excerpts
from writerbench.results.schema import Result
from writerbench.results.store import get_split_directory, get_thumbnail_filename
from writerbench.utils.filesystem import compute_digest, write_atomically

THUMBNAIL_WIDTH = 800


def save_thumbnails(
    output_directory: Path, results: Sequence[Result], split: EvaluationSplit, context: RunContext
) -> None:
    """Write an excerpt of each page of `split` that is in a failure case of `results`, unless the file exists.

    Excerpts are cached by pixel content, so a page that two protocols share is encoded once.
    """
    names = {page.name for result in results for case in result.worst for page in (case, *case.matches, *case.missed)}
    directory = get_split_directory(output_directory, results[0]) / "pictures"
    required_files = {
        directory / get_thumbnail_filename(results[0], sample.name): sample.file
        for sample in split.samples
        if sample.name in names
    }
    missing_files = {path: file for path, file in required_files.items() if not path.exists()}
    context.compute_fingerprints(missing_files.values())
    cache = context.cache.get_section("excerpts", compute_digest(THUMBNAIL_WIDTH, Path(excerpts.__file__).read_bytes()))

    def encode_thumbnail(file: ImageFile) -> bytes:
        """Return the WebP excerpt of `file`, from the cache if it is there."""
        key = context.fingerprints[file].content_digest
        if (thumbnail := cache.read_entry(key)) is None:
            thumbnail = excerpts.encode_excerpt(context.resolve_polarity(file).read(colour=True), THUMBNAIL_WIDTH)
            cache.write_entry(key, thumbnail)
        return thumbnail

    thumbnails = context.workers.map_in_threads(encode_thumbnail, missing_files.values())
    for path, thumbnail in zip(missing_files, thumbnails, strict=True):
        write_atomically(path, thumbnail)
