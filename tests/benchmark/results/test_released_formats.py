"""Files written by an earlier release can be read without loss by every later release."""

import json
import shutil
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import writerbench
from support import ROOT, embed_bar, write_icdar2013, write_toy_dataset
from writerbench.results.migrations import parse_training_description
from writerbench.results.schema import TrainingProvenance
from writerbench.results.store import read_results
from writerbench.results.store_writer import save_results
from writerbench.runner.fit_file import FittedState
from writerbench.utils.filesystem import prepare_output_directory

V1_DIRECTORY = ROOT / "tests" / "formats" / "v1"
V2_DIRECTORY = ROOT / "tests" / "formats" / "v2"


def contains_all_fields(new, old):
    """Return whether the JSON value `new` has every field of `old` with an equal value, except `format_version`."""
    if isinstance(old, dict):
        return all(key == "format_version" or contains_all_fields(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains_all_fields, new, old))
    return new == old


@pytest.mark.parametrize("name", ["result.json", "submitted.json", "failed.json"])
def test_version_1_result_retains_every_field(name):
    (result,) = read_results(V1_DIRECTORY / name)
    assert contains_all_fields(json.loads(result.model_dump_json()), json.loads((V1_DIRECTORY / name).read_text()))
    assert result.provenance.submitted == (name == "submitted.json")


@pytest.mark.parametrize(
    "description",
    [
        "unknown",
        "none",
        "IAM; CVL (some of it)",
        "iam (664 pages, 287 writers)",
        "ImageNet; my pages (2):train (12 pages, unlabelled)",
        "ImageNet; unlabelled test pages",
        "unlabelled other pages",
    ],
)
def test_version_1_training_description_round_trips(description):
    training = TrainingProvenance(**parse_training_description(description), saw_test="test pages" in description)
    assert training.data == description


def test_version_1_pins_pass_on_the_result_that_they_were_created_from():
    assert writerbench.check(V1_DIRECTORY / "result.json", V1_DIRECTORY / "pins.json")


def test_version_1_fit_is_restored(toy_dataset):
    path = V1_DIRECTORY / "fit.safetensors"
    assert FittedState.from_file(path).state["weights"].shape == (10,)
    result = writerbench.run(f"orientation-features,fitted={path}", toy_dataset, jobs=1)[0]
    assert result.training.data == read_results(V1_DIRECTORY / "result.json")[0].training.data


def test_version_1_export_key_yields_the_scores_of_a_run(tmp_path):
    dataset = writerbench.load(write_icdar2013(tmp_path / "i"))
    vectors = {name: embed_bar(page) for name, page in zip(dataset.names, dataset.pages, strict=True)}
    aliases = json.loads((V1_DIRECTORY / "key.json").read_text())["pages"]
    np.savez("v.npz", names=list(aliases), values=[vectors[label["name"]] for label in aliases.values()])
    actual, expected = writerbench.score(V1_DIRECTORY / "key.json", "v.npz"), writerbench.run(embed_bar, dataset)
    get_split_and_scores = attrgetter("pages.digest", "scores")
    assert list(map(get_split_and_scores, actual)) == list(map(get_split_and_scores, expected))


def test_version_1_results_share_a_leaderboard_with_a_new_result_on_their_pages(tmp_path):
    new = writerbench.run(embed_bar, write_icdar2013(tmp_path / "i"))[0]
    (leaderboard,) = writerbench.table(
        [V1_DIRECTORY / "submitted.json", V1_DIRECTORY / "failed.json", new]
    ).leaderboards
    assert len(leaderboard.results) == 3


@pytest.fixture
def v2_project():
    """Recreate the pages and the method that the files of v2/ were written for."""
    shutil.copy(V2_DIRECTORY.with_name("method.py"), "method.py")
    write_toy_dataset(Path("own/test"))
    write_toy_dataset(Path("own/train"), range(8, 11))


def test_version_2_results_retain_every_field():
    results = [json.loads(result.model_dump_json()) for result in read_results(V2_DIRECTORY / "results.json")]
    assert contains_all_fields(results, json.loads((V2_DIRECTORY / "results.json").read_text()))


def test_version_2_pins_pass_after_a_rerun_in_a_version_2_results_directory(v2_project):
    for result in read_results(V2_DIRECTORY / "results.json"):
        save_results(prepare_output_directory("out"), [result])
    with pytest.warns(writerbench.WriterbenchWarning, match="unrecorded code"):
        writerbench.run(
            "method.py:Centred,scale=0.5", "own", then="whiten", verification=True, condition="pen:1", out="out"
        )
    assert writerbench.check("out", V2_DIRECTORY / "pins.json", tolerance=0)


def test_version_2_fit_is_restored_with_its_options(v2_project):
    path = V2_DIRECTORY / "fit.safetensors"
    (result,) = writerbench.run(f"method.py:Centred,fitted={path}", "own", verification=True)
    expected = read_results(V2_DIRECTORY / "results.json")[0]
    assert {key: result.scores[key] for key in expected.scores} == expected.scores
    assert result.provenance.options == {"scale": "0.5"}


def test_version_2_embedding_file_yields_the_scores_of_a_run(v2_project):
    actual = writerbench.score("own", V2_DIRECTORY / "embeddings.npz", then="whiten")
    expected = writerbench.run("method.py:embed", "own", then="whiten")
    assert [result.scores for result in actual] == [result.scores for result in expected]


def test_version_2_export_key_yields_the_scores_of_a_run(v2_project):
    vectors = dict(zip(*writerbench.embed("method.py:embed", "own", condition="pen:1"), strict=True))
    names = json.loads((V2_DIRECTORY / "key.json").read_text())["names"]
    np.savez("v.npz", names=list(names), values=[vectors[name] for name in names.values()])
    expected = writerbench.run("method.py:embed", "own", condition="pen:1")[1]
    assert writerbench.score(V2_DIRECTORY / "key.json", "v.npz")[0].scores == expected.scores
