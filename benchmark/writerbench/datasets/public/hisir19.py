"""HisIR19, of the ICDAR 2019 contest, whose writers are listed in ground-truth CSV files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from writerbench.datasets.declaration import DatasetDeclaration, Origin, Source, ZenodoRecord
from writerbench.datasets.label_tables import read_labels
from writerbench.datasets.page_names import remove_image_extension
from writerbench.datasets.samples import Sample
from writerbench.images.image_file import ImageFile
from writerbench.utils.filesystem import is_output_directory
from writerbench.utils.logs import logger
from writerbench_protocols.definitions.historical import HISIR19 as PROTOCOLS

WRITER_COLUMN_NAME = "id"  # the test set's ground truth also has a category
SECOND_RELEASE_PATTERN = re.compile(r"[_-]v2(?![a-z0-9])", re.IGNORECASE)  # the same names, at a higher resolution


def read_samples(source: Source) -> Iterator[Sample]:
    """Yield the pages of the ground-truth files. Test pages have bare numbers as names; the others are for training."""
    images_by_stem: defaultdict[str, list[ImageFile | None]] = defaultdict(list)
    table_paths = [source.path]
    if tree := source.tree:
        entries = {"/".join([*entry.folders, entry.stem]): entry for entry in source.found}
        for name in select_release(list(entries), is_test_name):
            images_by_stem[entries[name].stem].append(entries[name].image)
        table_names = [name for name, path in tree.files.items() if is_ground_truth(path)]
        table_names = select_release(table_names, lambda name: "val" not in name.rpartition("/")[2].lower())
        table_paths = [tree.files[name] for name in table_names]
    for label in (label for path in table_paths for label in read_labels(path, WRITER_COLUMN_NAME)):
        stem = remove_image_extension(label.name.rpartition("/")[2])
        split = "test" if is_test_name(stem) else "train"
        # All images with this stem are yielded, so that `read_declared_dataset` rejects a second one.
        for image in images_by_stem.get(stem, [] if source.with_images else [None]):
            yield Sample(stem, label.writer, split, collection=f"hisir19-{split}", image=image)


def is_test_name(name: str) -> bool:
    """Return whether the image `name`, without its extension, is a test page."""
    return name.rpartition("/")[2].isdecimal()


def is_ground_truth(path: Path) -> bool:
    """Return whether `path` is a CSV file other than the record's metadata and writerbench's output."""
    is_output = is_output_directory(path.parent) and path.stem == "leaderboard"
    is_output = is_output or path.parent.name == "tables" or path.parent.suffix == ".features"
    return path.suffix.lower() == ".csv" and "_meta" not in path.stem and not is_output


def select_release(names: list[str], is_test: Callable[[str], bool]) -> list[str]:
    """Return the file `names` without those of the test set's second release, unless it is the only release."""
    first_release = [name for name in names if not (is_test(name) and SECOND_RELEASE_PATTERN.search(name))]
    if first_release == names or not any(map(is_test, first_release)):
        return names
    logger.info("hisir19: both releases of the test set are present; using the contest's, and not _v2")
    return first_release


HISIR19 = DatasetDeclaration(
    "hisir19",
    read_samples,
    PROTOCOLS,
    layout="the test images (1.jpg ...) with their ground-truth CSV, "
    "and the validation images (0_0.jpg ...) with theirs",
    origin=Origin(
        "the ICDAR 2019 competition on image retrieval for historical handwritten documents",
        "see https://zenodo.org/record/3262372",
        (ZenodoRecord(3262372, (r"(?!.*[_-]v2).*test.*\.zip", r".*val.*\.zip", r".*ground_truth.*\.csv")),),
    ),
    ink="dark",
    folders=r"wi_comp_19_(test(_full)?(_v2)?|validation)",
    overlaps={"hisir19-test": ["hisfrag20-train"], "hisir19-train": ["hisfrag20-train"]},
)
