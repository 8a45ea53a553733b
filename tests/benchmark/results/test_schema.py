"""`Result.run_key` and `Result.split_key` decode the stored `method` and `protocol`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import writerbench
from support import ROOT, SPECIAL_CHARACTER_NAMES, create_noisy_result, embed_bar, write_toy_dataset
from writerbench import Feature
from writerbench.datasets.split_key import SplitKey
from writerbench.methods.run_key import RunKey
from writerbench.results.store import read_results

FORMATS_DIRECTORY = ROOT / "tests" / "formats"
NAME_FRAGMENTS = ["a", "b", "+", ":", ",", "@", "=", " ", ",train-on=", "m.py:M", "1e+20", *SPECIAL_CHARACTER_NAMES]

special_names = st.lists(st.sampled_from(NAME_FRAGMENTS), min_size=1, max_size=4).map("".join)
names_without_plus = special_names.map(lambda name: name.replace("+", "-"))
split_keys = st.builds(
    SplitKey,
    dataset=st.none() | special_names,
    protocol=st.sampled_from(["custom", "icdar2013-greek", "line", "pen"]),
    unit=st.sampled_from(["page", "line"]),
    condition=st.sampled_from([None, "pen:1", "tilt:-2.5", "text:16:all"]),
)


def build_run_keys(suffix_names):
    """Return a strategy for keys whose feature and post-processors have `suffix_names`."""
    return st.builds(
        RunKey,
        method=special_names,
        train_on=st.none() | special_names,
        feature=st.none() | suffix_names,
        postprocessors=st.lists(suffix_names, max_size=3).map(tuple),
        seed=st.integers(0, 9),
    )


@pytest.fixture(scope="module")
def template():
    return create_noisy_result("template", noise=1, count=8)


def copy_with_run(template, key, asked_as, train_on):
    provenance = template.provenance.model_copy(update={"asked_as": asked_as, "train_on": train_on})
    return template.model_copy(update={"method": key.name, "seed": key.seed, "provenance": provenance})


def test_run_key_name_joins_all_fields_but_the_seed():
    assert RunKey("m,a=1", "iam", "slant", ("whiten", "rerank"), 3).name == "m,a=1,train-on=iam:slant+whiten+rerank"
    assert RunKey("m", seed=3).name == "m"


@given(key=build_run_keys(names_without_plus))
def test_run_key_round_trips_unless_a_suffix_contains_a_plus(template, key):
    assert copy_with_run(template, key, key.method, key.train_on).run_key == key


@given(key=build_run_keys(names_without_plus), train_on=special_names)
def test_run_key_omits_a_train_on_that_the_name_omits(template, key, train_on):
    key = replace(key, train_on=None)
    assert copy_with_run(template, key, key.method, train_on).run_key == key


@given(key=build_run_keys(special_names))
@example(key=RunKey("m", "iam", "+45"))
def test_run_key_recovers_name_method_and_train_on_for_any_suffix(template, key):
    actual = copy_with_run(template, key, key.method, key.train_on).run_key
    assert (actual.name, actual.method, actual.train_on) == (key.name, key.method, key.train_on)


@given(key=build_run_keys(special_names), asked_as=special_names, train_on=st.none() | special_names)
def test_run_key_name_equals_method_for_any_provenance(template, key, asked_as, train_on):
    result = copy_with_run(template, key, asked_as, train_on)
    assert (result.run_key.name, result.run_key.seed) == (result.method, result.seed)


@given(key=split_keys)
def test_split_key_round_trips(template, key):
    pages = template.pages.model_copy(update={"dataset": key.dataset, "unit": key.unit, "condition": key.condition})
    result = template.model_copy(update={"protocol": key.name, "pages": pages})
    assert (result.split_key, result.split_key.name) == (key, result.protocol)


@pytest.mark.parametrize("path", ["v1/result.json", "v1/submitted.json", "v1/failed.json", "v2/results.json"])
def test_key_names_equal_the_stored_names_in_released_formats(path):
    results = read_results(FORMATS_DIRECTORY / path)
    assert results
    for result in results:
        assert (result.run_key.name, result.split_key.name) == (result.method, result.protocol)


def test_run_key_of_a_version_1_result_has_its_train_on():
    (result,) = read_results(FORMATS_DIRECTORY / "v1/result.json")
    assert result.run_key == RunKey("orientation-features", "training", seed=result.seed)


class TrainableMethod:
    features = (Feature("cos", own_row=True), Feature("sin"))

    def fit(self, pages):
        pass

    def embed(self, page):
        return embed_bar(page)


@pytest.mark.parametrize(
    ("name", "method", "train_on"), [(None, "TrainableMethod", "a+b"), ("x+y:z@1", "x+y:z@1", None)]
)
def test_run_returns_results_with_the_expected_keys(name, method, train_on, toy_dataset):
    training = write_toy_dataset(Path("a+b"), range(8, 11))
    results = writerbench.run(
        TrainableMethod, toy_dataset, name=name, train_on=training, then=np.tanh, condition="pen:1", seed=2, jobs=1
    )
    key = RunKey(method, train_on, seed=2)
    run_keys = key, replace(key, feature="cos"), replace(key, postprocessors=("tanh",))
    expected = {
        (run_key, SplitKey(toy_dataset.name, "custom", "page", condition))
        for run_key in run_keys
        for condition in (None, "pen:1")
    }
    assert {(result.run_key, result.split_key) for result in results} == expected
    for result in results:
        assert (result.run_key.name, result.split_key.name) == (result.method, result.protocol)
