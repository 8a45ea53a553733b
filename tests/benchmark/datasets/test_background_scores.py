import numpy as np
import pytest

import writerbench
from support import get_handwriting_page, save_image


def test_background_score_is_stored_and_has_a_footnote_only_above_chance(tmp_path):
    for writer in range(6):
        for text in range(4):
            page = get_handwriting_page(writer + 1, text)[:200]
            save_image(tmp_path / f"same/w{writer}/{text}.png", np.dstack([page.clip(40, 230)] * 3))
            save_image(
                tmp_path / f"tinted/w{writer}/{text}.png",
                np.dstack([page.clip(40, maximum) for maximum in (230, 230, 170 + 10 * writer)]),
            )
            save_image(tmp_path / f"sized/w{writer}/{text}.png", page[:, : 600 + 30 * writer])
    same, tinted, sized = writerbench.run("random", [tmp_path / name for name in ("same", "tinted", "sized")])
    assert same.pages.paper_alone["soft@1"] == pytest.approx(same.pages.chance) == 3 / 23
    assert tinted.pages.paper_alone == sized.pages.paper_alone == {"soft@1": 1, "map": 1}
    assert ["paper alone" in writerbench.table(result).render() for result in (same, tinted)] == [False, True]
