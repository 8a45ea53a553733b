"""The footnote on the background-only baseline in a wide table."""

import writerbench
from support import embed_bar

ALTO_XML = '<alto><Page WIDTH="120" HEIGHT="40"><TextLine HPOS="0" VPOS="0" WIDTH="120" HEIGHT="40"/></Page></alto>'


def test_wide_table_has_one_background_footnote_for_pages_and_their_lines(toy_dataset):
    for path in list(toy_dataset.rglob("*.png")):
        path.with_suffix(".xml").write_text(ALTO_XML)
    results = [writerbench.run(embed_bar, toy_dataset, unit=unit, jobs=1)[0] for unit in ("page", "line")]
    for result in results:
        result.pages.paper_alone = {"soft@1": 1, "map": 1}
    assert writerbench.table(results, wide=True).render().count("The paper alone") == 1
