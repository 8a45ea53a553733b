"""A method is looked up, imported and built with the options and the seed that the user specified."""

import functools
import json
from pathlib import Path

import pytest

import writerbench
from support import embed_bar
from writerbench import InputError
from writerbench.methods.spec import MethodSpec, parse_object_reference


def embed_row(page, row=11, name="default"):
    return page[row] < 9


class RowMethod:
    def __init__(self, row=11, seed=0):
        self.row, self.learned = row, object()

    def embed(self, page):
        return embed_row(page, self.row)


@pytest.mark.parametrize(
    ("method", "expected_options"),
    [
        (embed_row, {"row": "11", "name": "default"}),
        (functools.partial(embed_row, row=30), {"row": "30", "name": "default"}),
        (RowMethod, {"row": "11"}),
        (RowMethod(30), {"row": "30"}),
    ],
)
def test_result_records_every_option(method, expected_options, toy_dataset):
    assert writerbench.run(method, toy_dataset)[0].provenance.options == expected_options


def test_options_are_passed_to_the_constructor_with_their_types():
    calls = []

    class Configurable:
        def __init__(self, size=1, rate=0.5, on=True, code="", shape=None, seed=None, device=None):
            calls.append((size, rate, on, code, shape, seed, device))

        embed = staticmethod(embed_bar)

    spec = MethodSpec.parse("x,size=3,rate=1e-3,on=false,code=007,shape=[1,2],name=Custom", seed=5, device="cpu")
    spec.target = Configurable
    assert spec.method
    assert (calls, spec.get_run_name()) == ([(3, 0.001, False, "007", [1, 2], 5, "cpu")], "Custom")


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("models/net.py:Net.embed", (Path("models/net.py"), "Net.embed")),
        ("C:/net.py:Net", (Path("C:/net.py"), "Net")),
        ("package.net:Net", (None, "Net")),
        ("hinge", (None, None)),
        (embed_bar, (None, None)),
    ],
)
def test_object_reference_is_split_into_file_and_object_name(target, expected):
    assert parse_object_reference(target) == expected


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("hinje", "one of.*hinge"),
        ("hinge,arm=3", "no option 'arm'"),
        ("random,seed=x", "option seed must be a number, got the string 'x'"),
        ("random,seed=1,seed=2", "option seed is specified more than once"),
        ("missing.py:embed", "no such file"),
        ("missing:embed", "no module"),
        ("json:embed", "json has no attribute 'embed'"),
        (3, "int is not a method"),
    ],
)
def test_run_rejects_an_invalid_method_or_option(method, message, toy_dataset):
    with pytest.raises(InputError, match=message):
        writerbench.run(method, toy_dataset)


@pytest.mark.parametrize("target", ["custom.py:embed", "custom:embed"])
def test_edited_helper_module_takes_effect_in_the_next_run(target, toy_dataset, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("custom.py").write_text("from helper import ROW\ndef embed(page, scale=1): return scale * (page[ROW] < 128)")
    Path("helper.py").write_text("ROW = 11")
    assert writerbench.run(f"{target},scale=2", toy_dataset, jobs=1)[0].scores["map"] == 1
    Path("helper.py").write_text("ROW = 30")
    assert writerbench.run(f"{target},scale=2", toy_dataset, jobs=1)[0].scores["map"] < 0.5


def test_network_built_on_import_is_seeded(toy_dataset, run_cli):
    Path("net.py").write_text(
        "import torch\nnet = torch.nn.Linear(120, 3)\n"
        "embed = lambda page: net(torch.tensor(page[30] * page[11]).float())"
    )
    arguments = "run", toy_dataset, "-m", "net.py:embed", "--seed", 1, "--jobs", 1, "--format", "json"
    first, second = (json.loads(run_cli(*arguments).stdout)[0] for _ in range(2))
    assert first["scores"] == second["scores"]
    weights = [MethodSpec.parse("net.py:net", seed).source.weight for seed in (1, 1, 2)]
    assert weights[0].equal(weights[1])
    assert not weights[0].equal(weights[2])
