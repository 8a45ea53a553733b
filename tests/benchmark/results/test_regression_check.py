"""`check` compares results with pinned scores, and `--update` writes the pins."""

import json
from pathlib import Path

import numpy as np
import pytest

import writerbench
from support import draw_toy_page, embed_bar, embed_dot, save_image, write_handwriting, write_toy_dataset
from writerbench import InputError, MethodError

PINS_PATH = Path("pins.json")
pytestmark = pytest.mark.filterwarnings("ignore:.*supersedes")


@pytest.fixture
def run_check(run_cli, toy_dataset):
    """Pin a perfect result named `m` in `out`, and return a function that checks `out` with further options."""
    writerbench.run(embed_bar, toy_dataset, name="m", out="out")
    assert run_cli("check", "out", "--against", PINS_PATH, "--update").exit_code == 0
    return lambda *options: run_cli("check", "out", "--against", PINS_PATH, *options)


def read_pins():
    return json.loads(PINS_PATH.read_text())["pins"]


def edit_pins_file(edit):
    contents = json.loads(PINS_PATH.read_text())
    edit(contents)
    PINS_PATH.write_text(json.dumps(contents))


def test_check_passes_an_unchanged_baseline_and_fails_a_broken_filter_bank(run_cli, tmp_path, monkeypatch):
    from writerbench_baselines.atanasiu import orientation

    dataset = write_handwriting(tmp_path / "pages")

    def run_and_check(*options):
        writerbench.run("orientation-pdf", dataset, out="results", cache=False, jobs=1)
        return run_cli("check", "results", "--against", PINS_PATH, *options).exit_code

    assert (run_and_check("--update"), run_and_check()) == (0, 0)
    row_offsets, column_offsets, weights = orientation.build_filter_taps()
    broken_taps = row_offsets, column_offsets, weights * (np.arange(180) == 89)
    monkeypatch.setattr(orientation, "build_filter_taps", lambda: broken_taps)
    assert run_and_check() == 1


def test_regression_is_reported_with_old_and_new_score_and_change(run_check, toy_dataset):
    new_score = 100 * writerbench.run(embed_dot, toy_dataset, name="m", out="out")[0].scores["map"]
    outcome = run_check("--format", "markdown")
    assert outcome.exit_code == 1
    assert f"map|100.00|{new_score:.2f}|{new_score - 100:.2f}|dropped" in outcome.stdout.replace(" ", "")
    assert not writerbench.check("out", PINS_PATH)


def test_regression_within_tolerance_passes(run_check, toy_dataset):
    writerbench.run(embed_dot, toy_dataset, name="m", out="out")
    assert (run_check().exit_code, run_check("--tolerance", 100).exit_code) == (1, 0)


def test_metric_tolerance_overrides_the_argument_and_is_retained_by_update(run_check, toy_dataset):
    edit_pins_file(lambda contents: contents["pins"][0].update(tolerances={"map": 1}))
    writerbench.run(embed_dot, toy_dataset, name="m", out="out")
    assert [change.score for change in writerbench.check("out", PINS_PATH, tolerance=100).regressions] == ["map"]
    assert run_check("--update").exit_code == 0
    (pin,) = read_pins()
    assert pin["scores"]["map"] < 100
    assert pin["tolerances"] == {"map": 1}


def test_improvement_passes_and_is_reported(run_check):
    edit_pins_file(lambda contents: contents["pins"][0]["scores"].update(map=90))
    outcome = run_check()
    assert (outcome.exit_code, "pin them" in outcome.stdout) == (0, True)


def test_update_is_idempotent(run_check):
    expected = PINS_PATH.read_bytes()
    outcome = run_check("--update")
    assert (outcome.exit_code, "Wrote 1 pins" in outcome.stdout) == (0, True)
    assert PINS_PATH.read_bytes() == expected


def test_update_pins_a_supplementary_score_only_if_the_earlier_pin_has_it(toy_dataset):
    (result,) = writerbench.run(embed_bar, toy_dataset)
    result.scores |= {"mrr": 1, "ndcg": 1}
    writerbench.check(result, PINS_PATH, update=True)
    assert read_pins()[0]["scores"].keys() == result.scores.keys() - {"mrr", "ndcg"}
    edit_pins_file(lambda contents: contents["pins"][0]["scores"].update(mrr=50))
    writerbench.check(result, PINS_PATH, update=True)
    scores = read_pins()[0]["scores"]
    assert (scores["mrr"], "ndcg" in scores) == (100, False)
    result.scores["mrr"] = 0.5
    assert [change.score for change in writerbench.check(result, PINS_PATH).regressions] == ["mrr"]


def test_absent_result_is_a_regression(run_check):
    next(Path("out").rglob("m.seed0.json")).unlink()
    outcome = run_check()
    assert (outcome.exit_code, "absent" in outcome.stdout) == (1, True)


@pytest.mark.parametrize(
    "edit_page", [Path.unlink, lambda path: save_image(path, draw_toy_page(0, 30))], ids=["deleted", "changed pixels"]
)
def test_check_rejects_an_in_memory_result_on_different_pages(edit_page, run_check, toy_dataset):
    edit_page(toy_dataset / "w0/0.png")
    results = writerbench.run(embed_bar, toy_dataset, name="m")
    with pytest.raises(InputError, match="other pages or pixels"):
        writerbench.check(results, PINS_PATH)


def test_failed_method_can_neither_pass_nor_be_pinned(run_check, toy_dataset):
    with pytest.raises(MethodError):
        writerbench.run(lambda page: 1 / 0, toy_dataset, name="m", out="out")
    for outcome in (run_check(), run_check("--update")):
        assert (outcome.exit_code, "ZeroDivisionError" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda contents: contents.update(pins=[]), "nothing is pinned"),
        (lambda contents: contents["pins"][0].update(scores={}), "has no scores"),
        (lambda contents: contents.update(tolerance=float("nan")), "tolerance: Input should be"),
        (lambda contents: contents.update(tolerence=1), "tolerence: Extra inputs"),
        (lambda contents: contents["pins"][0].update(tolerances={"mAP": 1}), "tolerance for 'mAP'"),
    ],
)
def test_check_rejects_an_empty_or_invalid_pins_file(edit, message, run_check):
    edit_pins_file(edit)
    outcome = run_check()
    assert (outcome.exit_code, message in outcome.stderr) == (2, True)


def test_check_rejects_nan_tolerance(run_check):
    outcome = run_check("--tolerance", "nan")
    assert (outcome.exit_code, "percentage points, got nan" in outcome.stderr) == (2, True)


def test_run_on_another_dataset_or_seed_does_not_make_a_result_stale(run_check, tmp_path, toy_dataset):
    writerbench.run(embed_dot, write_toy_dataset(tmp_path / "second", range(3)), name="m", out="out")
    writerbench.run(embed_bar, toy_dataset, name="m", out="out", seed=1)
    assert run_check().exit_code == 0


def test_two_labels_files_in_one_directory_are_pinned_separately(toy_dataset):
    for fold, writers in (("first", (0, 1)), ("second", (2, 3))):
        rows = [f"w{writer}/{page}.png,{writer}" for writer in writers for page in range(3)]
        (toy_dataset / f"{fold}.csv").write_text("\n".join(rows))
        writerbench.run(embed_bar, toy_dataset / f"{fold}.csv", out="out")
    writerbench.check("out", PINS_PATH, update=True)
    assert len(read_pins()) == 2


def test_update_after_deleting_a_page_pins_only_the_new_split(run_check, toy_dataset):
    (toy_dataset / "w0/0.png").unlink()
    (result,) = writerbench.run(embed_bar, toy_dataset, name="m", out="out")
    assert run_check("--update").exit_code == 0
    assert [pin["pages"] for pin in read_pins()] == [result.pages.digest]


@pytest.mark.parametrize(
    ("pinned_method", "checked_method"), [("support:embed_bar", embed_bar), (embed_bar, "support:embed_bar")]
)
def test_pin_matches_an_alias_of_its_method_but_no_other_method(pinned_method, checked_method, toy_dataset):
    writerbench.check(writerbench.run(pinned_method, toy_dataset, then="whiten"), PINS_PATH, update=True)
    assert writerbench.check(writerbench.run(checked_method, toy_dataset, then="whiten"), PINS_PATH)
    assert not writerbench.check(writerbench.run(lambda page: embed_bar(page), toy_dataset, then="whiten"), PINS_PATH)


def test_failed_check_logs_its_table(run_check, toy_dataset, caplog):
    report = writerbench.check(writerbench.run(embed_dot, toy_dataset, name="m"), PINS_PATH)
    assert not report
    assert report.render() in caplog.text
