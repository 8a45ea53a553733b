"""The `resnet-vlad` baseline."""

from pathlib import Path

import numpy as np
import pytest
import torch

import writerbench
from support import get_handwriting_page, save_image, write_handwriting
from writerbench.stages import binarise, contour_patches
from writerbench_baselines.resnet_vlad.network import build_resnet, compute_centre_features
from writerbench_baselines.resnet_vlad.pseudo_labels import compute_pseudo_labels

FAST_METHOD = "resnet-vlad,steps=10,points=400,cells=8"


@pytest.fixture
def pages(tmp_path):
    return write_handwriting(tmp_path / "pages", range(1, 7), (1, 2))


def test_pseudo_labels_group_similar_patches():
    patches = contour_patches(binarise(get_handwriting_page(1)), most=1500)
    labels, pixels = compute_pseudo_labels(patches, seed=0), patches.reshape(len(patches), -1).astype(float)
    within_cluster_variance = np.mean([pixels[labels == label].var(axis=0).mean() for label in np.unique(labels)])
    assert within_cluster_variance < 0.9 * pixels.var(axis=0).mean()


def test_unsupervised_fit_beats_chance_and_is_restored_exactly(pages):
    (original,) = writerbench.run(FAST_METHOD, pages, out="out", jobs=1)
    (restored,) = writerbench.run(f"resnet-vlad,fitted={next(Path('out/fits').iterdir())}", pages, jobs=1)
    assert original.training.saw_test
    assert restored.scores == original.scores
    assert original.scores["map"] > 2 * original.pages.chance


def test_validation_logs_map_of_held_out_writers(pages, tmp_path, caplog):
    caplog.set_level("INFO")
    test_pages = write_handwriting(tmp_path / "test", (11, 12), (1, 2))
    writerbench.run(f"{FAST_METHOD},validation=0.5", test_pages, train_on=pages, jobs=1)
    assert "mAP on 3 held-out writers" in caplog.text


def test_page_without_strokes_gets_a_warning_and_a_zero_vector(pages):
    save_image(pages / "w1/speck.png", np.pad(np.zeros((1, 1), np.uint8), 40, constant_values=255))
    with pytest.warns(writerbench.WriterbenchWarning, match=r"speck\.png: no strokes"):
        names, values = writerbench.embed(FAST_METHOD, pages, jobs=1)
    assert not values[names.index("w1/speck.png")].any()


def test_centre_features_match_the_unfolded_network():
    torch.manual_seed(0)
    network, patches = build_resnet(), torch.rand(16, 1, 32, 32).round()
    network(patches)  # sets the batch norms' running statistics
    actual = compute_centre_features(network.eval(), patches)
    network.train()
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.eval()
    expected = network[:3](patches)[:, :, 3:5, 3:5].flatten(1), network[:4](patches)[:, :, 2, 2]
    torch.testing.assert_close(actual, expected)
