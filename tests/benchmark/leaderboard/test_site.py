import csv
import json
from pathlib import Path

import numpy as np
import pytest

import writerbench
from contest_support import create_contest, list_page_names, submit_values
from support import SPECIAL_CHARACTER_NAMES, save_image

pytestmark = pytest.mark.charts
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture
def site(key_path):
    submit_values("plain", code_url="https://example.org/code", paper_url="javascript:alert(3)")
    submit_values("official", seed=1, trained_on="secret:train")
    submit_values("outside", seed=2, trained_on="secret:train; ImageNet", saw_test=True)
    submit_values("undeclared", seed=3, trained_on=None, reranked=True)
    submit_values(SPECIAL_CHARACTER_NAMES[1], seed=4, author="=cmd|x", description=SCRIPT, hardware=SCRIPT)
    Path("board/submissions/<b>invalid").mkdir()
    with pytest.warns(writerbench.WriterbenchWarning):
        writerbench.build_leaderboard("board", key_path, "site")
    return Path("site")


def test_downloads_have_flags_intervals_and_inert_text(site):
    (protocol,) = json.loads((site / "leaderboard.json").read_text())["protocols"]
    flags = {row["name"]: row["flags"] for row in protocol["rows"] if row["flags"]}
    assert flags == {"outside": ["U", "O"], "undeclared": ["R", "O"]}
    assert all({"intervals", "p_values", "curve", "soft_curve"} <= row.keys() for row in protocol["rows"])
    lines = (site / "leaderboard.csv").read_text("utf-8").splitlines()
    records = {record["method"]: record for record in csv.DictReader(lines)}
    assert records[SPECIAL_CHARACTER_NAMES[1]]["author"] == "'=cmd|x"
    assert (records["outside"]["outside_data"], records["official"]["outside_data"]) == ("True", "False")
    assert float(records["plain"]["map_low"]) <= float(records["plain"]["map"])


def test_site_names_no_opaque_page_and_shows_no_image(site):
    text = "".join(path.read_text("utf-8") for path in site.iterdir())
    assert [name for name in list_page_names() if name in text] == []
    assert "image/webp" not in text


def test_entrants_text_is_inert_and_only_web_urls_are_links(site, browser):
    page = browser.open(site / "index.html")
    page.get_by_role("link", name=SPECIAL_CHARACTER_NAMES[1]).click()
    assert page.locator("#entries details[open] p").inner_text() == SCRIPT
    assert page.locator("#entries a").evaluate_all("links => links.map(link => link.href)") == [
        "https://example.org/code"
    ]
    assert page.locator("#invalid-entries b").inner_text() == "<b>invalid"
    assert browser.events == [(site / "index.html").resolve().as_uri()]


def test_flagged_entries_are_shown_until_filtered(site, browser):
    page = browser.open(site / "index.html", width=390)
    rows = page.locator("tr[data-name]:visible")
    assert rows.count() == 5
    page.get_by_label("(O)").uncheck()
    names = rows.evaluate_all("rows => rows.map(row => row.dataset.name)")
    assert sorted(names) == [SPECIAL_CHARACTER_NAMES[1], "official", "plain"]
    assert "Hidden rows: 2" in page.locator("#filters output").inner_text()
    assert page.locator("[data-series^=outside]:visible").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_board_without_entries_has_a_site(key_path):
    writerbench.build_leaderboard("board", key_path, "site")
    assert "no entries yet" in Path("site/index.html").read_text("utf-8")


def test_public_dataset_has_published_rows():
    rng = np.random.default_rng(0)
    for writer in range(1, 27):
        for text in range(1, 9):
            save_image(Path(f"icdar/{writer}-{text}.png"), (255 * (rng.random((24, 24)) > 0.2)).astype(np.uint8))
    key_path = create_contest("icdar2011=icdar")
    submit_values("m")
    writerbench.build_leaderboard("board", key_path, "site")
    (protocol,) = json.loads(Path("site/leaderboard.json").read_text())["protocols"]
    assert "Tsinghua" in [row["name"] for row in protocol["published"]]
    assert "Tsinghua" in Path("site/index.html").read_text("utf-8")
