from pathlib import Path

import pytest

from support import get_handwriting_page, save_image
from writerbench import InputError
from writerbench.api.profile import MAX_PLOTTED_PAGES, render_profile


def test_profile_explains_ten_features_and_saves_plot(run_cli):
    paths = [save_image(Path(f"w{writer}/1.png"), get_handwriting_page(writer)) for writer in (1, 2)]
    output = run_cli("profile", *paths, "--plot", "plot.png").stdout
    assert "slant in degrees" in output
    assert len(output.splitlines()) == 4 + 10  # the title and header, and one row for each feature
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("page_count", "plot_name", "message"),
    [(1, "plot.gif", "must end in"), (MAX_PLOTTED_PAGES + 1, "plot.png", "at most"), (1, "0.png", "would overwrite")],
)
def test_profile_rejects_invalid_plot(page_count, plot_name, message):
    with pytest.raises(InputError, match=message):
        render_profile([Path(f"{index}.png") for index in range(page_count)], Path(plot_name), "text")
