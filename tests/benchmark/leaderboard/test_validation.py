import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import writerbench
from contest_support import list_page_names, submit_values
from writerbench import InputError, WriterbenchWarning

ENTRY = Path("board/submissions/entry")


def edit_metadata(old, new, directory=ENTRY):
    text = (directory / "submission.toml").read_text("utf-8")
    assert old in text
    (directory / "submission.toml").write_text(text.replace(old, new), "utf-8")


def write_data(names=None, values=None, **arrays):
    names = list_page_names() if names is None else names
    np.savez(ENTRY / "data.npz", names=names, values=np.eye(len(names), 3) if values is None else values, **arrays)


def write_distances(values):
    edit_metadata('"embeddings"\nmetric = "cosine"', '"distances"')
    write_data(values=values)


def write_oversized_archive():
    with zipfile.ZipFile(ENTRY / "data.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("values.npy", bytes(51_000_000))


def replace_by_link(name):
    (ENTRY / name).unlink()
    (ENTRY / name).symlink_to(Path("pages.key.json").resolve())


INVALID_ENTRY_CASES = {
    "claimed score": (lambda: edit_metadata("saw_test", "map = 1.0\nsaw_test"), "submission.toml: unknown key 'map'"),
    "missing flag": (lambda: edit_metadata("reranked = false", ""), "submission.toml: reranked: Field required"),
    "flag as text": (lambda: edit_metadata("reranked = false", 'reranked = "no"'), "submission.toml: reranked: "),
    "code as metric": (lambda: edit_metadata('"cosine"', '"m.py:metric"'), "submission.toml: metric: must be one of"),
    "other name": (lambda: edit_metadata('"entry"', '"other"'), "submission.toml: name: .* directory other"),
    "not TOML": (lambda: edit_metadata("saw_test =", "saw_test"), "submission.toml is not TOML"),
    "long metadata": (lambda: edit_metadata("saw_test", "#" * 70_000 + "\nsaw_test"), "submission.toml: size: "),
    "extra file": (lambda: (ENTRY / "run.py").touch(), "only submission.toml and data.npz are allowed, got run.py"),
    "missing file": (lambda: (ENTRY / "data.npz").unlink(), "data.npz: the file is missing"),
    "linked metadata": (lambda: replace_by_link("submission.toml"), "submission.toml: .*not a regular file"),
    "linked data": (lambda: replace_by_link("data.npz"), "data.npz: .*not a regular file"),
    "not npz": (lambda: (ENTRY / "data.npz").write_text("version 1"), "data.npz: not an npz file"),
    "LFS pointer": (lambda: (ENTRY / "data.npz").write_text("version https://git-lfs"), "data.npz: a Git LFS pointer"),
    "empty author": (lambda: edit_metadata("An author", " "), "submission.toml: author: must not be empty"),
    "pickle": (lambda: write_data(values=np.array([{}] * 15)), "data.npz: not an npz file"),
    "extra array": (lambda: write_data(about="{}"), "data.npz: expected exactly the arrays"),
    "large when unpacked": (write_oversized_archive, "data.npz: size: at most 50 MB"),
    "missing page": (lambda: write_data(list_page_names()[1:]), "data.npz: names: missing pages"),
    "unknown page": (lambda: write_data([*list_page_names(), "x"]), "data.npz: names: unknown pages: x"),
    "repeated page": (lambda: write_data(list_page_names() * 2), "data.npz: names: duplicate pages"),
    "text values": (lambda: write_data(values=np.full((15, 2), "1")), "data.npz: values must be real numbers"),
    "short values": (lambda: write_data(values=np.ones((14, 2))), "data.npz: values: embeddings must have shape"),
    "infinite vector": (lambda: write_data(values=np.full((15, 2), np.inf)), "data.npz: values: NaN or infinite"),
    "short triangle": (lambda: write_distances(np.ones(104)), "data.npz: values: distances must have shape"),
    "NaN distance": (lambda: write_distances(np.full(105, np.nan)), "data.npz: values: NaN or infinite"),
}


@pytest.mark.parametrize(("corrupt_entry", "message"), INVALID_ENTRY_CASES.values(), ids=INVALID_ENTRY_CASES)
def test_invalid_entry_fails_validation_and_does_not_stop_the_build(corrupt_entry, message, key_path):
    submit_values("entry")
    submit_values("valid", seed=1)
    corrupt_entry()
    with pytest.raises(InputError, match=f"^submissions/entry.*{message}"):
        writerbench.validate_leaderboard("board")
    with pytest.warns(WriterbenchWarning, match=f"not scored: submissions/entry.*{message}"):
        (leaderboard,) = writerbench.build_leaderboard("board", key_path, "site").leaderboards
    assert [row.method for row in leaderboard.rows] == ["valid"]


def test_row_order_of_the_data_file_does_not_matter(key_path):
    matrix = np.random.default_rng(0).random((15, 15))
    submit_values("entry", matrix, kind="distances")
    expected = writerbench.build_leaderboard("board", key_path, "site").render("csv")
    write_data(list_page_names()[::-1], matrix[::-1, ::-1])
    assert writerbench.build_leaderboard("board", key_path, "site").render("csv") == expected


@pytest.mark.parametrize(("name", "seed", "field"), [("copy", 0, "data.npz: values"), ("En try", 1, "toml: name")])
def test_later_duplicate_is_invalid(name, seed, field, key_path):
    submit_values("entry")
    edit_metadata("created = 2", "created = 1")
    ENTRY.rename("other-pull-request")
    directory = submit_values(name, seed=seed)
    Path("other-pull-request").rename(ENTRY)
    with pytest.raises(InputError, match=f"^submissions/{directory.name}/.*{field}: a duplicate of the entry 'entry'$"):
        writerbench.validate_leaderboard("board")


@pytest.mark.parametrize(("path", "message"), [("submissions/notes.txt", "only a directory"), ("x.key.json", "labels")])
def test_stray_file_is_rejected(path, message, key_path):
    Path("board", path).write_text("text")
    with pytest.raises(InputError, match=f"{path}: .*{message}"):
        writerbench.validate_leaderboard("board")


def test_build_rejects_the_key_of_another_export(key_path):
    with pytest.raises(InputError, match=r"other pages than pages\.txt"):
        writerbench.build_leaderboard("board", writerbench.export("secret", "other"), "site")


def test_build_rejects_a_site_directory_that_contains_the_key(key_path):
    with pytest.raises(InputError, match="must be outside"):
        writerbench.build_leaderboard("board", key_path, ".")


@pytest.fixture
def base(key_path):
    submit_values("entry", github_user="Anna")
    submit_values("anonymous", seed=1)
    return shutil.copytree("board", "base")


CHANGES = {
    "replaced entry": lambda: submit_values("entry", seed=5, github_user="ben", replace=True),
    "edited entry": lambda: edit_metadata("An author", "Another"),
    "deleted entry": lambda: shutil.rmtree(ENTRY),
}


@pytest.mark.filterwarnings("ignore:.*cannot change this entry later")
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_only_the_owner_may_change_an_entry(change, base):
    change()
    for github_user in ("ben", None):
        with pytest.raises(InputError, match="submissions/entry: this entry exists"):
            writerbench.validate_leaderboard("board", base=base, github_user=github_user)
    expected = ["entry"] if ENTRY.exists() else []
    assert writerbench.validate_leaderboard("board", base=base, github_user="anna") == expected


def test_author_of_a_pull_request_is_warned_of_another_login(base):
    submit_values("new", seed=5, github_user="karol")
    with pytest.warns(WriterbenchWarning, match="github_user is 'karol', so carol cannot"):
        assert writerbench.validate_leaderboard("board", base=base, github_user="carol") == ["new"]


def test_github_user_requires_a_base(key_path):
    with pytest.raises(InputError, match="github_user requires base"):
        writerbench.validate_leaderboard("board", github_user="anna")


def test_entry_without_an_owner_cannot_be_changed(base):
    submit_values("anonymous", seed=5, replace=True)
    with pytest.raises(InputError, match="this entry exists"):
        writerbench.validate_leaderboard("board", base=base, github_user="")


@pytest.mark.parametrize("path", ["leaderboard.toml", ".github/workflows/leaderboard.yml", "evaluator/new.whl"])
def test_pull_request_may_not_change_other_files(path, base):
    with Path("board", path).open("a") as file:
        file.write("\n")
    with pytest.raises(InputError, match=f"{path}: a submission may change only"):
        writerbench.validate_leaderboard("board", base=base, github_user="anna")


def test_backdated_copy_is_the_duplicate(base):
    edit_metadata("created = 2", "created = 1", submit_values("copy"))
    with pytest.raises(InputError, match=r"^submissions/copy/data\.npz: values: a duplicate"):
        writerbench.validate_leaderboard("board", base=base)


def test_invalid_entry_on_the_base_branch_does_not_fail_other_pull_requests(base):
    for directory in ("board", base):
        Path(directory, "submissions/entry/data.npz").write_text("")
    submit_values("new", seed=7)
    assert writerbench.validate_leaderboard("board", base=base) == ["new"]
