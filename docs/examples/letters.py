from writerbench import DatasetDeclaration, Protocol, Published, Sample


def read(source):
    for page, match in source.matching(r"(\d+)_([a-z]+)_\d+"):
        yield Sample(page.stem, writer=match[1], variant=match[2], image=page.image)


REPORTED = Published("Their method", "Their paper, Table 2", {"map": 81.5})
LETTERS = DatasetDeclaration(
    "letters",
    read,
    [
        Protocol("letters", "Letters", criteria=("soft@1", "hard@3"), published=(REPORTED,)),
        Protocol("letters-across", "Letters, across languages", script=lambda page: page.variant),
    ],
    layout="<writer>_<language>_<page>.png",
    ink="dark",
)
