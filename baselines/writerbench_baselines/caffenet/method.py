"""The `caffenet` method: training the network, and embedding pages with it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from writerbench import InputError, Pages
from writerbench_baselines.cache_keys import compute_cache_key
from writerbench_baselines.caffenet.network import (
    build_caffenet,
    build_classifier_head,
    compute_mean_activations,
    optimise_for_inference,
)
from writerbench_baselines.caffenet.training_data import LEARNING_RATE, LabelledWindows, sample_augmented_batch
from writerbench_baselines.caffenet.windows import extract_line_strip
from writerbench_baselines.network_training import NetworkTrainer

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 256, 8192


@dataclass
class Caffenet(NetworkTrainer):
    """Fiel and Sablatnig's CNN. Needs labelled training pages; options: steps, rotation."""

    rotation: int = 5
    """The maximum rotation of a training window, in degrees; the paper has 25."""
    binarisation: str = "edges"

    metric = "chi2"
    cache_key = property(compute_cache_key)

    def __post_init__(self) -> None:
        for name, value in (("steps", self.steps or 0), ("rotation", self.rotation)):
            if not isinstance(value, int) or value < 0:
                raise InputError(f"{name} must be a non-negative integer, got {value!r}")

    def fit(self, pages: Pages, writers: Sequence[str]) -> None:
        """Train the network to classify the `writers` of `pages`, from scratch or from the last checkpoint."""
        windows = LabelledWindows.from_pages(pages, writers, self.seed, self.binarisation)
        torch.manual_seed(self.seed)
        self.network = build_caffenet()
        model = torch.nn.Sequential(self.network, build_classifier_head(int(windows.labels.max()) + 1))
        columns = torch.as_tensor(windows.strip.columns, device=self.device)
        sample_batch = partial(sample_augmented_batch, windows, columns, self.rotation)
        self.train_classifier(model, sample_batch, LEARNING_RATE, windows.default_step_count)

    def state(self) -> Mapping[str, Any]:
        """Return the network's weights up to fc7."""
        return self.network.state_dict()

    def restore(self, state: Mapping[str, Any]) -> None:
        """Rebuild the network from the weights in `state`."""
        self.network = build_caffenet()
        self.network.load_state_dict({name: torch.as_tensor(array) for name, array in state.items()})

    def embed_pages(self, pages: Pages) -> Iterator[NDArray[np.floating]]:
        """Yield each page's mean activations, or zeros if it has no window. Batches span pages, to fill a GPU."""
        network = optimise_for_inference(self.network, torch.device(self.device))
        batch_size = CPU_BATCH_SIZE if self.device.startswith("cpu") else GPU_BATCH_SIZE
        strips = []
        for count, strip in enumerate(pages.map(partial(extract_line_strip, binarisation=self.binarisation)), 1):
            strips.append(strip)
            if count == len(pages) or sum(len(pending.window_centres) for pending in strips) >= 4 * batch_size:
                yield from compute_mean_activations(network, strips, batch_size)
                strips = []
