"""A method's identity covers its code and libraries, but not comments, docstrings, seeds or file locations."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import writerbench
from support import CLI_COMMAND, ROOT
from writerbench import WriterbenchWarning, stages
from writerbench.methods.loaded_modules import find_loaded_modules, normalize_source
from writerbench.methods.registry import list_baseline_names
from writerbench.methods.spec import MethodSpec
from writerbench.results.store import read_results

NOTEBOOK_CELL = "ROW = 11\nseed = 1\ndef helper(page): return page[ROW]\ndef embed(page): return helper(page) < 9"


def compute_cell_digest(cell):
    """Execute `cell` as a notebook does, and return the code digest of its `embed`."""
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return MethodSpec(namespace["embed"]).code.compute_digest()


@pytest.mark.parametrize(
    ("old", "new"),
    [("ROW = 11", "# a comment\nROW = 11"), ("seed = 1", "seed = 2"), ("embed(page): ", "embed(page): 'Docstring.'; ")],
)
def test_notebook_digest_ignores_comments_seeds_and_docstrings(old, new):
    assert old in NOTEBOOK_CELL
    assert compute_cell_digest(NOTEBOOK_CELL.replace(old, new)) == compute_cell_digest(NOTEBOOK_CELL)


def test_notebook_digest_depends_on_globals_instructions_and_helpers():
    edits = [("", ""), ("11", "12"), ("< 9", "> 9"), ("[ROW]", "[-ROW]")]
    assert len({compute_cell_digest(NOTEBOOK_CELL.replace(*edit)) for edit in edits}) == len(edits)


@pytest.mark.parametrize("name", list_baseline_names())
def test_source_of_each_baseline_is_hashed(name):
    source = MethodSpec.parse(name).source
    assert source.__module__ in find_loaded_modules([source], package="")[0]


def test_source_of_every_public_stage_is_hashed_for_a_method_that_uses_one():
    definitions = [getattr(stages, name) for name in stages.__all__]
    expected = {value.__module__ for value in definitions if inspect.isfunction(value) or isinstance(value, type)}
    assert stages.binarise.__module__ in expected
    assert find_loaded_modules([stages.binarise], package="")[0].keys() >= expected


def test_normalized_source_can_ignore_a_nested_import():
    sources = [f"def embed():\n    from {module} import draw\n    draw()".encode() for module in ("old", "new")]
    assert len({normalize_source(source) for source in sources}) == 2
    assert len({normalize_source(source, keep_imports=False) for source in sources}) == 1


def test_result_records_the_version_of_a_library_that_the_method_imports(toy_dataset, monkeypatch):
    Path("site-packages/inkwell-2.5.dist-info").mkdir(parents=True)
    Path("site-packages/inkwell-2.5.dist-info/METADATA").write_text("Name: inkwell\nVersion: 2.5\n")
    Path("site-packages/inkwell-2.5.dist-info/top_level.txt").write_text("ink_tools\n")
    Path("site-packages/ink_tools.py").write_text("ROW = 11")
    Path("m.py").write_text("def embed(page):\n    import ink_tools\n    return page[ink_tools.ROW] < 9")
    monkeypatch.setenv("PYTHONPATH", "site-packages", prepend=os.pathsep)
    command = [*CLI_COMMAND, "run", toy_dataset, "-m", "m.py:embed", "--format", "json"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(output)[0]["provenance"]["versions"]["ink_tools"] == "2.5"


def test_imported_function_has_the_same_identity_as_its_file_reference(toy_dataset, monkeypatch):
    Path("m.py").write_text("from helper import ROW\ndef embed(page, weights='w.txt', seed=0): return page[ROW] < 9")
    Path("helper.py").write_text("ROW = 11")
    Path("w.txt").write_text("1")
    monkeypatch.syspath_prepend(Path.cwd())
    (expected,) = writerbench.run("m.py:embed", toy_dataset)
    from m import embed

    try:
        actual = writerbench.run(embed, toy_dataset)[0].provenance.identity
        assert actual.modules.keys() > {"m", "helper"}
        assert actual.list_differences(expected.provenance.identity) == []
    finally:
        del sys.modules["m"], sys.modules["helper"]


def test_renaming_a_built_in_module_does_not_supersede_results(toy_dataset):
    for package in ("benchmark/writerbench", "baselines/writerbench_baselines"):
        shutil.copytree(ROOT / package, Path("moved", Path(package).name))
    module_name = stages.binarise.__module__
    new_module_name = f"{module_name.rpartition('.')[0]}.renamed"
    stage_path = Path("moved", *module_name.split(".")).with_suffix(".py")
    stage_path.rename(stage_path.with_stem("renamed"))
    for path in Path("moved").rglob("*.py"):
        if f"{module_name} " in (source := path.read_text()):
            path.write_text(source.replace(f"{module_name} ", f"{new_module_name} "))
    writerbench.run("hinge", toy_dataset, out="out", jobs=1)
    command = [*CLI_COMMAND, "run", toy_dataset, "-m", "hinge", "--seed", "1", "--jobs", "1", "-o", "../out"]
    subprocess.run(command, cwd="moved", check=True)
    assert [result.seed for result in read_results("out")] == [0, 1]


def test_editing_a_built_in_stage_supersedes_the_results_of_a_baseline(toy_dataset, monkeypatch):
    writerbench.run("hinge", toy_dataset, out="out", jobs=1)
    module = sys.modules[stages.binarise.__module__]
    Path("edited.py").write_text(Path(module.__file__).read_text() + "UNUSED = 1\n")
    monkeypatch.setattr(module, "__file__", str(Path("edited.py").resolve()))
    with pytest.warns(WriterbenchWarning, match="supersedes an earlier result with other code"):
        writerbench.run("hinge", toy_dataset, out="out", seed=1, jobs=1)
    assert [result.seed for result in read_results("out")] == [1]
