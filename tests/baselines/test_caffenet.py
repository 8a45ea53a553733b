"""The `caffenet` baseline."""

import numpy as np
import pytest
import torch

import writerbench
from support import get_handwriting_page, save_image, write_handwriting
from writerbench_baselines import network_training
from writerbench_baselines.caffenet import network, training_data
from writerbench_baselines.caffenet.method import Caffenet
from writerbench_baselines.caffenet.network import (
    build_caffenet,
    build_classifier_head,
    extract_windows,
    optimise_for_inference,
)
from writerbench_baselines.caffenet.training_data import LabelledWindows
from writerbench_baselines.caffenet.windows import WINDOW_SIZE, extract_line_strip

CPU = torch.device("cpu")


@pytest.fixture
def dataset(monkeypatch, tmp_path):
    monkeypatch.setattr(training_data, "BATCH_SIZE", 16)
    return writerbench.load(write_handwriting(tmp_path / "train", (11, 12), (1, 2)))


def fit_caffenet(dataset, steps, checkpoints=None):
    method = Caffenet(steps=steps, checkpoints=checkpoints)
    method.fit(dataset.pages, dataset.writers)
    return method


def test_layers_have_caffenet_shapes():
    shapes, values = [], torch.zeros(2, 1, WINDOW_SIZE, WINDOW_SIZE)
    for layer in build_caffenet():
        values = layer(values)
        shapes.append(tuple(values.shape[1:]))
    assert shapes[:5] == [(96, 6, 6), (256, 3, 3), (384, 3, 3), (384, 3, 3), (256, 1, 1)]
    assert shapes[-1] == (4096,)
    assert build_classifier_head(100)(values).shape[1] == 1000
    assert build_classifier_head(1200)(values).shape[1] == 1200


def test_windows_have_stride_20_centred_x_height_and_original_slant():
    strip = extract_line_strip(get_handwriting_page(1))
    assert np.median(np.diff(strip.window_centres)) == 20
    centres = torch.tensor(strip.window_centres)
    windows = extract_windows(torch.tensor(strip.columns), centres, torch.ones(len(centres)))[:, 0]
    row_means = windows.mean(dim=(0, 2))
    assert row_means[16:40].min() > 1.5 * max(row_means[:10].max(), row_means[46:].max())
    assert min(row_means[:10].mean(), row_means[46:].mean()) > 0
    right_slant_correlation = (windows[:, 4:, 2:-2] * windows[:, :-4, 4:]).sum()
    left_slant_correlation = (windows[:, 4:, 2:-2] * windows[:, :-4, :-4]).sum()
    assert right_slant_correlation > 1.3 * left_slant_correlation


def test_windows_are_capped_at_700_per_writer(tmp_path):
    dataset = writerbench.load(write_handwriting(tmp_path / "many", (1, 2), range(12)))
    windows = LabelledWindows.from_pages(dataset.pages[:14], dataset.writers[:14], seed=0)
    assert np.bincount(windows.labels)[0] == 700 > np.bincount(windows.labels)[1]


def test_default_step_count_grows_with_window_count(dataset):
    few_windows = LabelledWindows.from_pages(dataset.pages, dataset.writers, seed=0)
    many_windows = LabelledWindows(few_windows.strip, np.zeros(30_000, int))
    assert few_windows.default_step_count < many_windows.default_step_count < training_data.MAX_STEPS


def test_resumed_training_matches_uninterrupted_training(dataset, tmp_path, monkeypatch):
    expected = fit_caffenet(dataset, 6).network.state_dict()
    sample_batch, calls = training_data.sample_augmented_batch, []

    def interrupt_fourth_batch(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return sample_batch(*arguments)

    monkeypatch.setattr(network_training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("writerbench_baselines.caffenet.method.sample_augmented_batch", interrupt_fourth_batch)
    with pytest.raises(KeyboardInterrupt):
        fit_caffenet(dataset, 6, tmp_path / "checkpoints")
    resumed = fit_caffenet(dataset, 6, tmp_path / "checkpoints").network.state_dict()
    assert len(calls) == 4 + 3 + 5  # before the interrupt, the remaining steps, and the batch norm statistics
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)


def test_folding_batch_norms_preserves_activations(dataset, monkeypatch):
    monkeypatch.setattr(network, "select_dtype", lambda _: torch.float32)
    model, windows = fit_caffenet(dataset, 3).network.eval(), torch.rand(4, 1, WINDOW_SIZE, WINDOW_SIZE)
    model.conv2[2].weight.data[0] = -1
    torch.testing.assert_close(optimise_for_inference(model, CPU)(windows), model(windows), rtol=1e-3, atol=1e-3)


def test_vector_is_robust_to_batch_composition_and_dtype(dataset, monkeypatch):
    method = fit_caffenet(dataset, 3)
    _, expected = method.embed_pages(dataset.pages[1:3])
    (in_separate_batch,) = method.embed_pages(dataset.pages[2:3])
    assert np.abs(in_separate_batch - expected).sum() < 0.01 * expected.sum()
    monkeypatch.setattr(network, "select_dtype", lambda _: torch.bfloat16)
    (in_bfloat16,) = method.embed_pages(dataset.pages[2:3])
    assert np.abs(in_bfloat16 - expected).sum() < 0.1 * expected.sum()


def test_page_without_lines_gets_a_warning_and_a_zero_vector(dataset, tmp_path):
    pages = write_handwriting(tmp_path / "test", (1, 2), (1, 2))
    save_image(pages / "w1" / "blot.png", np.pad(np.zeros((5, 5), np.uint8), 40, constant_values=255))
    with pytest.warns(writerbench.WriterbenchWarning, match=r"blot\.png: no text line"):
        names, values = writerbench.embed("caffenet,steps=2", pages, train_on=tmp_path / "train", jobs=1)
    assert np.isfinite(values).all()
    assert [name for name, vector in zip(names, values, strict=True) if not vector.any()] == ["w1/blot.png"]
