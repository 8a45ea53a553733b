"""Historical-WI, of the ICDAR 2017 contest: binarised and in colour."""

from collections.abc import Iterator

from writerbench.datasets.declaration import DatasetDeclaration, Origin, Source, ZenodoRecord
from writerbench.datasets.samples import Sample
from writerbench_protocols.definitions.historical import HISTORICAL_WI as PROTOCOLS

RECORD_URL = "https://zenodo.org/record/1324999"


def read_samples(source: Source) -> Iterator[Sample]:
    """Yield a sample for each image named `<writer>-<page>`, with the split and the variant of its directory."""
    get_split = source.create_directory_classifier("test", train="train", test="scriptnet|test")
    get_variant = source.create_directory_classifier("binarised", color="colou?r", binarised="binar")
    for page, match in source.matching(r"(\d+)-.+"):
        split, variant = get_split(page), get_variant(page)
        name = f"color/{page.stem}" if variant == "color" else page.stem
        yield Sample(name, match[1], split, variant=variant, image=page.image)


HISTORICAL_WI = DatasetDeclaration(
    "historical-wi",
    read_samples,
    PROTOCOLS,
    layout="ScriptNet-HistoricalWI-2017-binarized/ (or -color/) and icdar2017-training-binary/ (or -color/), "
    "with names like 1001-IMG_MAX_116403.png",
    origin=Origin(
        "the ICDAR 2017 competition on historical document writer identification",
        f"see {RECORD_URL}",
        (ZenodoRecord(1324999, (r"ScriptNet-HistoricalWI-2017-binarized\.zip", r".*training-binar\w+\.zip")),),
        instructions=f"Those are the binarised pages. For the colour ones, unpack their archives from {RECORD_URL} "
        "or from record 854353 into the same directory",
    ),
    ink=lambda sample: "dark" if sample.variant == "color" else "light",
    folders=r"ScriptNet-HistoricalWI-2017-\w+|icdar2017-training-\w+",
)
