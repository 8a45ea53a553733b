"""HisFrag20, of the ICFHR 2020 contest: fragments on black. The training fragments are cut from HisIR19's pages."""

from collections.abc import Iterator

from writerbench.datasets.declaration import DatasetDeclaration, Origin, Source, ZenodoRecord
from writerbench.datasets.samples import Sample
from writerbench_protocols.definitions.historical import HISFRAG20 as PROTOCOLS


def read_samples(source: Source) -> Iterator[Sample]:
    """Yield a sample for each image named `<writer>_<page>_<fragment>`, with the split of its directory."""
    get_split = source.create_directory_classifier("test", test="test", train="train|^hisfrag20$")
    for page, match in source.matching(r"(\d+)_\d+_\d+"):
        yield Sample(page.stem, match[1], get_split(page), collection=f"hisfrag20-{get_split(page)}", image=page.image)


HISFRAG20 = DatasetDeclaration(
    "hisfrag20",
    read_samples,
    PROTOCOLS,
    layout="hisfrag20_test/ and, for training, hisfrag20/, with names like <writer>_<page>_<fragment>.jpg",
    origin=Origin(
        "the ICFHR 2020 competition on image retrieval for historical handwritten fragments",
        "see https://zenodo.org/record/3893807",
        (ZenodoRecord(3893807, (r"hisfrag20_test\.zip", r"hisfrag20_train\.zip")),),
    ),
    ink="dark",
    folders=r"hisfrag20_(test|train)",
    overlaps={"hisfrag20-train": ["hisir19-test", "hisir19-train"]},
)
