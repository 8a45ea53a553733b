"""NumPy files, zip archives, unsupported formats and size limits."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from submission_data import EXPECTED_SCORES, MATRIX, NAMES, PERMUTATION, RANKINGS, VECTORS, format_lines, score_file
from writerbench import InputError


def write_zip(text):
    with zipfile.ZipFile("file.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file.csv", text)
    return "file.zip"


@pytest.mark.parametrize("values", [VECTORS, MATRIX], ids=["embeddings", "distances"])
def test_score_reads_npy_in_dataset_order(values):
    np.save("file.npy", values)
    assert score_file("file.npy") == pytest.approx(EXPECTED_SCORES)


@pytest.mark.parametrize(
    ("name_dtype", "values"), [(str, VECTORS[PERMUTATION]), ("S", MATRIX[np.ix_(PERMUTATION, PERMUTATION)])]
)
def test_score_matches_npz_rows_by_name(name_dtype, values):
    np.savez("file.npz", names=np.array(NAMES, name_dtype)[PERMUTATION], values=values)
    assert score_file("file.npz") == pytest.approx(EXPECTED_SCORES)


def test_score_rejects_pickled_array():
    np.savez("file.npz", names=np.array(NAMES, object), values=VECTORS)
    with pytest.raises(InputError, match="Python objects"):
        score_file("file.npz")


def test_score_reads_zipped_file():
    assert score_file(write_zip("\n".join(format_lines(RANKINGS)))) == pytest.approx(EXPECTED_SCORES)


@pytest.mark.parametrize(
    ("name", "format_name"),
    [("v.xlsx", "spreadsheet"), ("v.parquet", "Parquet"), ("v.mat", "MATLAB"), ("v.pt", "PyTorch")],
)
def test_score_names_unsupported_format(name, format_name):
    Path(name).write_bytes(b"\0\1")
    with pytest.raises(InputError, match=f"{format_name}.*np.savez"):
        score_file(name)


def test_score_rejects_text_row_over_width_limit():
    with pytest.raises(InputError, match="limit of 1,000,000"):
        score_file(write_zip(NAMES[0] + ",0" * 1_100_000))


def test_score_rejects_npz_row_over_width_limit():
    np.savez_compressed("file.npz", names=NAMES[:2], values=np.zeros((2, 1_000_001), bool))
    with pytest.raises(InputError, match="limit of 1,000,000"):
        score_file("file.npz")


def test_score_rejects_zip_over_unpacked_size_limit(monkeypatch):
    monkeypatch.setattr("writerbench.submissions.submission_loader.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        score_file(write_zip("\n".join(format_lines(VECTORS))))
