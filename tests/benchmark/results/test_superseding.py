"""Seeds are averaged only within one experiment, and no measured result is ever deleted."""

import json
from pathlib import Path

import numpy as np
import pytest

import writerbench
from support import embed_bar, embed_dot
from writerbench import InputError, MethodError, WriterbenchWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*supersedes")
METHOD_SOURCE = '''
"""A method."""
import numpy as np
from helper import ROW

def embed(page, checkpoint="checkpoint", files=None, seed=0):
    """Return a vector."""
    projection = np.random.default_rng(seed).normal(size=(4, 4))
    return np.array([(page[ROW] < 9).sum() / 9, page[30].argmin(), page.mean() / 99, 1]) * np.load("w.npy") @ projection
'''


@pytest.fixture
def run_seeds(toy_dataset):
    """Write a method with a helper module and weight files, and return a function that runs it with some seeds."""
    Path("m.py").write_text(METHOD_SOURCE)
    Path("helper.py").write_text("ROW = 11")
    Path("head.py").write_text("import numpy as np\ndef project(vectors): return vectors * np.load('head.npy')")
    Path("checkpoint/shards").mkdir(parents=True)
    for name in ("checkpoint/shards/unused.npy", "listed.npy", "w.npy", "head.npy"):
        np.save(name, np.ones(4))
    return lambda *seeds, **options: writerbench.run(
        'm.py:embed,files=["listed.npy"]', toy_dataset, seed=seeds, name="m", out="out", **options
    )


def replace_in_file(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def list_seeds(directory="out"):
    frame = writerbench.table(directory).to_pandas()
    return {method: sorted(group.seed) for method, group in frame.groupby("method")}


def list_superseded():
    """Return the seed and the recorded reason of each superseded result."""
    paths = sorted(Path("out/superseded").glob("*/*.json"))
    return [(json.loads(path.read_text())["seed"], path.with_suffix(".txt").read_text()) for path in paths]


IDENTITY_PRESERVING_EDITS = {
    "comment": lambda: replace_in_file("helper.py", "ROW = 11", "# a comment\nROW = (\n    11\n)"),
    "docstrings": lambda: replace_in_file("m.py", '"""Return a vector."""', ""),
    "unused module": lambda: Path("plots.py").write_text("print(1)"),
    "rounding": lambda: np.save("w.npy", np.ones(4) + 1e-7),
    "same contents": lambda: np.save("checkpoint/shards/unused.npy", np.ones(4)),
}
IDENTITY_CHANGING_EDITS = {
    "code": lambda: replace_in_file("helper.py", "ROW = 11", "ROW = 11\nUNUSED = 1"),
    "options or their files: directory": lambda: np.save("checkpoint/shards/unused.npy", np.zeros(4)),
    "options or their files: list": lambda: np.save("listed.npy", np.zeros(4)),
    "weights": lambda: np.save("w.npy", [1, 1.1, 1, 1]),
}


@pytest.mark.parametrize("name", IDENTITY_PRESERVING_EDITS)
def test_edit_that_preserves_the_identity_retains_the_other_seeds(name, run_seeds):
    run_seeds(1, 2)
    IDENTITY_PRESERVING_EDITS[name]()
    run_seeds(3)
    assert (list_seeds(), list_superseded()) == ({"m": [1, 2, 3]}, [])


@pytest.mark.parametrize("name", IDENTITY_CHANGING_EDITS)
def test_identity_change_moves_all_seeds_to_superseded_with_the_reason(name, run_seeds):
    run_seeds(1, 2)
    expected_contents = sorted(path.read_bytes() for path in Path("out").glob("*/*.json"))
    IDENTITY_CHANGING_EDITS[name]()
    with pytest.warns(WriterbenchWarning, match="supersedes an earlier result with other"):
        run_seeds(3)
    assert list_seeds() == {"m": [3]}
    assert sorted(path.read_bytes() for path in Path("out/superseded").glob("*/*.json")) == expected_contents
    assert all(f"other {name.partition(':')[0]}" in reason for _, reason in list_superseded())


def test_new_weights_of_a_post_processor_supersede_only_its_results(run_seeds):
    run_seeds(1, 2, then="head.py:project")
    np.save("head.npy", [1, 2, 1, 1])
    run_seeds(3, then="head.py:project")
    assert list_seeds() == {"m": [1, 2, 3], "m+head.py:project": [3]}


def test_failure_moves_the_scores_of_its_seed_to_superseded(run_seeds):
    run_seeds(1)
    Path("w.npy").unlink()
    with pytest.raises(MethodError):
        run_seeds(1)
    assert [(seed, "a failure" in reason) for seed, reason in list_superseded()] == [(1, True)]
    assert list_seeds("out/superseded") == {"m": [1]}


def test_resubmitted_file_supersedes_the_earlier_one(toy_dataset):
    for method in (embed_bar, embed_dot):
        np.save("v.npy", [method(page) for page in writerbench.load(toy_dataset).pages])
        writerbench.score(toy_dataset, "v.npy", out="out")
    assert [(seed, "other scores" in reason) for seed, reason in list_superseded()] == [(0, True)]


@pytest.mark.parametrize("cache", [True, False])
def test_rerun_with_fewer_metrics_retains_the_other_scores(cache, run_seeds):
    (expected,) = run_seeds(0, verification=True)
    run_seeds(0, cache=cache)
    (actual,) = writerbench.table("out").leaderboards[0].results
    assert (actual.scores, actual.intervals, list_superseded()) == (expected.scores, expected.intervals, [])


@pytest.mark.parametrize("input_type", ["embeddings", "distances"])
def test_earlier_scores_are_merged_only_for_an_unchanged_submission(input_type, toy_dataset):
    vectors = np.random.default_rng(0).random((12, 3))
    values = vectors if input_type == "embeddings" else np.abs(vectors[:, None] - vectors).sum(-1)
    has_eer = []
    for scale, verification in ((1, True), (1, False), (2, False)):
        np.save("v.npy", scale * values)
        has_eer.append("eer" in writerbench.score(toy_dataset, "v.npy", out="out", verification=verification)[0].scores)
    assert (has_eer, len(list_superseded())) == ([True, True, False], 1)


def test_summary_score_that_contradicts_the_query_scores_is_rejected_until_a_rerun(run_seeds):
    (result,) = run_seeds(0)
    path = next(Path("out").glob("*/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"scores": result.scores | {"soft@1": 0.123}}))
    with pytest.raises(InputError, match=r"soft@1 is 0\.123, but the mean over its queries"):
        writerbench.table("out")
    with pytest.warns(WriterbenchWarning, match="moved it to"):
        run_seeds(0)
    assert writerbench.table("out").leaderboards[0].results[0].scores == result.scores


TRAINABLE_SOURCE = """
import os
import numpy as np

class Net:
    def __init__(self, log_directory="logs"):
        self.backbone, self.head, self.log_directory = np.load("w.npy"), np.random.rand(3), log_directory
    def fit(self, pages):
        os.makedirs(self.log_directory, exist_ok=True)
        np.save(f"{self.log_directory}/head.npy", self.head)
        self.row = int(np.load("row.npy"))
    def embed(self, page): return (page[self.row] < 9) * self.backbone[0]
"""


@pytest.mark.parametrize(
    ("edit", "new_seed", "expected_seeds"),
    [
        (lambda: None, 3, [1, 2, 3]),
        (lambda: np.save("w.npy", [2, 1]), 3, [3]),
        (lambda: np.save("row.npy", 30), 1, [1]),
    ],
    ids=["output directory", "initial weights", "file that only fit reads"],
)
def test_seeds_of_a_trainable_method_are_retained_until_it_changes(edit, new_seed, expected_seeds, toy_dataset):
    Path("m.py").write_text(TRAINABLE_SOURCE)
    np.save("w.npy", [1, 1])
    np.save("row.npy", 11)
    for seed in (1, 2):
        writerbench.run("m.py:Net", toy_dataset, seed=seed, out="out", name="m")
    edit()
    writerbench.run("m.py:Net", toy_dataset, seed=new_seed, out="out", name="m")
    assert list_seeds() == {"m": expected_seeds}


NOTEBOOK_SOURCE = """
import dataclasses, functools, numpy as np
CONFIG, log = {"row": 11, "seed": 0, "unused": 0}, []

def project(page, seed):
    log.append(1)
    return (page[CONFIG["row"]] < 9) @ np.random.default_rng(seed).normal(size=(120, 9))

class Projection:
    def __init__(self, seed=0): self.seed = seed
    def embed(self, page): return project(page, self.seed)

@dataclasses.dataclass
class Centred:
    mean: object = None
    def fit(self, pages): self.mean = np.mean([project(page, CONFIG["seed"]) for page in pages], axis=0)
    def embed(self, page): return project(page, CONFIG["seed"]) - self.mean

instance = Centred()
"""


@pytest.mark.parametrize(
    "expression",
    [
        "Projection",
        "Projection(seed)",
        "functools.partial(project, seed=seed)",
        "functools.partial(Projection)",
        "instance",
    ],
)
def test_seeds_of_a_notebook_method_are_retained_until_its_configuration_changes(expression, toy_dataset):
    namespace = {"__name__": "__main__"}
    exec(NOTEBOOK_SOURCE, namespace)
    seeds = []
    for seed, row in ((0, 11), (1, 11), (2, 12)):
        namespace["seed"] = seed
        namespace["CONFIG"].update(seed=seed, unused=seed, row=row)
        writerbench.run(eval(expression, namespace), toy_dataset, seed=seed, name="m", out="out", jobs=1)
        seeds.append(list_seeds()["m"])
    assert seeds == [[0], [0, 1], [2]]
