"""The baselines' `binarisation` option."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import writerbench
from support import ROOT, get_handwriting_page, save_image
from writerbench import InputError
from writerbench.methods.registry import get_method_entry_points, list_baseline_names

FAST_OPTIONS = {
    "caffenet": {"steps": 0},
    "contour-vlad": {"cells": 2, "points": 100},
    "hinge": {"leg": 5},
    "resnet-vlad": {"steps": 0, "cells": 2, "points": 100},
    "rootsift-vlad": {"cells": 2, "points": 100},
}


@pytest.fixture(scope="module")
def grey_pages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("grey")
    for writer, text in np.ndindex(2, 2):
        page = cv2.GaussianBlur(get_handwriting_page(writer, text)[:130, :500] // 2 + 80, (0, 0), 1)
        save_image(directory / f"w{writer}/{text}.png", page)
    return directory


@pytest.mark.parametrize("name", ["hinge", "contour-vlad"])
def test_unknown_binarisation_is_rejected(name, toy_dataset):
    with pytest.raises(InputError, match="got 'niblack'"):
        writerbench.run(f"{name},binarisation=niblack", toy_dataset, jobs=1)


@pytest.mark.parametrize("name", [name for name in list_baseline_names() if name != "random"])
def test_baseline_fits_and_embeds_with_only_the_selected_binarisation(name, grey_pages, monkeypatch):
    monkeypatch.setattr("writerbench.stages.binarisation.BINARISATION_METHODS", ("otsu",))
    dataset = writerbench.load(grey_pages)
    method = get_method_entry_points()[name].load()(binarisation="otsu", **FAST_OPTIONS.get(name, {}))
    if name == "caffenet":
        method.fit(dataset.pages, dataset.writers)
    elif hasattr(method, "fit"):
        method.fit(dataset.pages)
    if hasattr(method, "plot"):
        method.plot(dataset.pages[:1], ["title"])
    vectors = np.stack(list(method.embed_pages(dataset.pages)))
    assert np.isfinite(vectors).all()
    assert vectors.any(axis=1).all()


def test_specified_binarisation_changes_row_name_and_cached_vectors(grey_pages):
    methods = ["hinge", "hinge,binarisation=otsu"]
    assert [result.method for result in writerbench.run(methods, grey_pages, jobs=1)] == methods
    assert not np.array_equal(*(writerbench.embed(method, grey_pages, jobs=1).values for method in methods))


def test_saved_fit_keeps_its_binarisation_and_rejects_another(grey_pages):
    method = "orientation-features,binarisation=otsu"
    writerbench.run(method, grey_pages, out="out", jobs=1)
    restored = f"orientation-features,fitted={next(Path('out/fits').iterdir())}"
    actual, expected = (writerbench.embed(spec, grey_pages, jobs=1).values for spec in (restored, method))
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(InputError, match="binarisation=otsu"):
        writerbench.embed(f"{restored},binarisation=edges", grey_pages, jobs=1)


def test_fit_that_predates_the_option_accepts_only_the_default(toy_dataset):
    restored = f"orientation-features,fitted={ROOT}/tests/formats/v1/fit.safetensors"
    assert writerbench.run(f"{restored},binarisation=edges", toy_dataset, jobs=1)
    with pytest.raises(InputError, match="binarisation=edges"):
        writerbench.run(f"{restored},binarisation=otsu", toy_dataset, jobs=1)
