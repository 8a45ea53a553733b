"""Queries against a separate gallery, and verification scores, through `evaluate`, `score` and `run`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import writerbench
from support import embed_bar, touch_files, write_toy_dataset
from writerbench import InputError, WriterbenchWarning

RNG = np.random.default_rng(0)
WRITERS = np.arange(80) // 4
VECTORS = (RNG.normal(size=(20, 6))[WRITERS] + 0.7 * RNG.normal(size=(80, 6))).round(4)
NAMES = np.array([f"p{page}.png" for page in range(80)])
IS_QUERY = (np.arange(80) % 4 < 2) | (WRITERS >= 15)  # the last five writers are not in the gallery
MATRIX = cdist(VECTORS, VECTORS, "cosine")
EXPECTED = writerbench.evaluate(
    VECTORS[IS_QUERY],
    WRITERS[IS_QUERY],
    gallery=VECTORS[~IS_QUERY],
    gallery_writers=WRITERS[~IS_QUERY],
    verification=True,
)


def write_labels(is_query=IS_QUERY):
    rows = zip(NAMES, WRITERS, np.where(is_query, "Query", "gallery"), strict=True)
    Path("l.csv").write_text(
        "path,writer,split\n" + "".join(f"{name},{writer},{split}\n" for name, writer, split in rows)
    )
    return "l.csv"


def test_evaluate_ranks_only_gallery_and_counts_non_mated_queries():
    is_mated_query = IS_QUERY & (WRITERS < 15)
    nearest = WRITERS[~IS_QUERY][MATRIX[np.ix_(is_mated_query, ~IS_QUERY)].argmin(axis=1)]
    assert (
        EXPECTED.scores["soft@1"]
        == EXPECTED.scores["writer@1"]
        == pytest.approx(np.mean(nearest == WRITERS[is_mated_query]))
    )
    assert (EXPECTED.pages.queries, EXPECTED.pages.strangers) == (30, 20)


def test_non_mated_queries_affect_only_open_set_score():
    is_mated_query = IS_QUERY & (WRITERS < 15)
    result = writerbench.evaluate(
        VECTORS[is_mated_query],
        WRITERS[is_mated_query],
        gallery=VECTORS[~IS_QUERY],
        gallery_writers=WRITERS[~IS_QUERY],
        verification=True,
    )
    assert [key for key, score in EXPECTED.scores.items() if result.scores[key] != score] == ["open@0.05"]


def test_evaluate_accepts_precomputed_distances_to_gallery():
    block = MATRIX[np.ix_(IS_QUERY, ~IS_QUERY)]
    result = writerbench.evaluate(
        block, WRITERS[IS_QUERY], "precomputed", gallery_writers=WRITERS[~IS_QUERY], verification=True
    )
    assert result.scores == pytest.approx(EXPECTED.scores)


@pytest.mark.parametrize(
    "options",
    [{"gallery": VECTORS}, {"gallery_writers": WRITERS}, {"gallery": VECTORS[:, :3], "gallery_writers": WRITERS}],
)
def test_evaluate_rejects_incomplete_or_mismatched_gallery(options):
    with pytest.raises(InputError, match="gallery"):
        writerbench.evaluate(VECTORS, WRITERS, **options)


NPZ_ARRAYS = {
    "embeddings": {"names": NAMES, "values": VECTORS},
    "a square matrix": {"names": NAMES, "values": MATRIX},
    "queries by gallery": {
        "names": NAMES[IS_QUERY],
        "values": MATRIX[np.ix_(IS_QUERY, ~IS_QUERY)],
        "columns": NAMES[~IS_QUERY],
    },
}


@pytest.mark.parametrize("layout", NPZ_ARRAYS)
def test_score_with_query_and_gallery_labels_equals_evaluate(layout):
    np.savez("v.npz", **NPZ_ARRAYS[layout])
    kind = "distances" if "columns" in NPZ_ARRAYS[layout] else None
    (result,) = writerbench.score(write_labels(), "v.npz", verification=True, kind=kind)
    assert result.scores == pytest.approx(EXPECTED.scores)


def test_score_reads_ranked_gallery_lists_without_verification():
    gallery_names, queries = NAMES[~IS_QUERY], np.flatnonzero(IS_QUERY)
    lists = [[NAMES[query], *gallery_names[MATRIX[query, ~IS_QUERY].argsort()]] for query in queries]
    Path("v.csv").write_text("\n".join(map(",".join, lists)))
    with pytest.warns(WriterbenchWarning, match="ranked lists have no distances"):
        (result,) = writerbench.score(write_labels(), "v.csv", verification=True)
    assert result.scores == pytest.approx({key: EXPECTED.scores[key] for key in result.scores})
    assert "eer" not in result.scores


def test_split_digest_depends_on_query_assignment():
    np.savez("v.npz", **NPZ_ARRAYS["embeddings"])
    (first,) = writerbench.score(write_labels(IS_QUERY), "v.npz")
    (second,) = writerbench.score(write_labels(np.arange(80) % 2 > 0), "v.npz")
    assert first.pages.digest != second.pages.digest


def test_query_and_gallery_directories_define_splits_and_are_both_required(tmp_path):
    write_toy_dataset(tmp_path / "pages/gallery", range(3), 1)
    write_toy_dataset(tmp_path / "pages/query", range(4), 3)
    for path in (tmp_path / "pages/query").glob("*/0.png"):
        path.unlink()
    unperturbed, perturbed = writerbench.run(embed_bar, tmp_path / "pages", condition="resolution:1", jobs=1)
    assert (unperturbed.scores["writer@1"], unperturbed.pages.strangers, perturbed.scores) == (1, 2, unperturbed.scores)
    (tmp_path / "pages/gallery").rename(tmp_path / "pages/test")
    with pytest.raises(InputError, match="use query and gallery"):
        writerbench.load(tmp_path / "pages")


def test_hisfrag20_has_writer_and_page_retrieval_protocols(tmp_path):
    names = [f"{writer}_{page}_{fragment}" for writer in (1, 2) for page in (1, 2) for fragment in (1, 2)]
    touch_files(tmp_path / "hisfrag20_test", [f"{name}.jpg" for name in names])
    np.savez("v.npz", names=names, values=np.eye(2)[np.arange(8) // 4])
    by_writer, by_page = writerbench.score(f"hisfrag20={tmp_path}", "v.npz")
    assert (by_writer.scores["soft@1"], by_page.scores["soft@1"]) == (1, pytest.approx(1 / 3))
