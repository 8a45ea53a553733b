"""Training a network on any device, with progress, and resuming from a checkpoint."""

import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from writerbench import progress

BatchSampler = Callable[[np.random.Generator], tuple[Tensor, Tensor]]
"""A function that samples a batch of inputs and their class labels, on the device."""

WARM_UP_FRACTION = 0.1
WEIGHT_DECAY = 0.05
LABEL_SMOOTHING = 0.1
CHECKPOINT_INTERVAL_SECONDS = 60
CHECKSUM_BYTES = 4


def select_memory_format(device: torch.device) -> torch.memory_format:
    """Return the fastest memory format for convolutions on `device`. On MPS, channels-last gave wrong gradients."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def move_to_device(network: nn.Module, device: torch.device) -> nn.Module:
    """Move `network` to `device`, in the memory format of `select_memory_format`, and return it."""
    return network.to(device, memory_format=select_memory_format(device))  # type: ignore[call-overload]


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32, which is faster than emulation."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


@contextmanager
def use_deterministic_cudnn() -> Iterator[None]:
    """Restrict cuDNN to deterministic algorithms within the block, so that a seed always gives the same weights."""
    cudnn = torch.backends.cudnn
    previous = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = previous


@dataclass(kw_only=True)
class NetworkTrainer:
    """The options and the training loop of a method that trains a network. The harness sets all options but `steps`."""

    steps: int | None = None
    """The number of batches; by default it depends on the size of the training set. 0 leaves the network untrained."""
    seed: int = 0
    device: str = "cpu"
    checkpoints: Path | None = field(default=None, repr=False)

    @use_deterministic_cudnn()
    def train_classifier(
        self, model: nn.Module, sample_batch: BatchSampler, learning_rate: float, default_steps: int
    ) -> None:
        """Minimise the cross-entropy of `model`. Each step is seeded separately, so resuming changes no weight."""
        device, steps = torch.device(self.device), default_steps if self.steps is None else self.steps
        model, dtype = move_to_device(model, device).train(), select_dtype(device)
        is_fused = device.type in ("cpu", "cuda")
        optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=is_fused)
        checkpoint = TrainingCheckpoint(self.checkpoints, model, optimiser)
        first_step, last_save_time = checkpoint.load_state(), time.monotonic()
        for step in progress(range(first_step, steps), "Training the network", steps, unit="step", done=first_step):
            inputs, labels = sample_batch(np.random.default_rng([self.seed, step]))
            schedule = min((step + 1) / WARM_UP_FRACTION, (steps - step) / (1 - WARM_UP_FRACTION), steps)
            optimiser.param_groups[0]["lr"] = learning_rate * schedule / steps
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = nn.functional.cross_entropy(model(inputs), labels, label_smoothing=LABEL_SMOOTHING)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if time.monotonic() - last_save_time >= CHECKPOINT_INTERVAL_SECONDS:
                checkpoint.save_state(step + 1)
                last_save_time = time.monotonic()
        # Running statistics lag the weights after a short training, and are unset after none.
        rng = np.random.default_rng([self.seed, steps])
        update_bn((sample_batch(rng) for _ in range(min(steps // 20 + 5, 50))), model)


@dataclass(frozen=True)
class TrainingCheckpoint:
    """The latest weights and optimiser moments, with a checksum. If `directory` is None, nothing is saved."""

    directory: Path | None
    model: nn.Module
    optimiser: torch.optim.Optimizer

    def save_state(self, completed_steps: int) -> None:
        """Atomically replace the checkpoint with the state after `completed_steps`. Write errors are ignored."""
        tensors = self.model.state_dict(prefix="model/") | {"steps/done": torch.tensor(completed_steps)}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        if self.directory:
            content = save({name: value.cpu().contiguous() for name, value in tensors.items()})
            with suppress(OSError):  # a full disk should not end the training
                self.directory.mkdir(parents=True, exist_ok=True)
                (self.directory / "next").write_bytes(zlib.crc32(content).to_bytes(CHECKSUM_BYTES) + content)
                (self.directory / "next").replace(self.directory / "latest")

    def load_state(self) -> int:
        """Load the checkpoint and return its number of completed steps; return 0 if it is missing or corrupt."""
        if not self.directory or not (self.directory / "latest").is_file():
            return 0
        content = (self.directory / "latest").read_bytes()
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != zlib.crc32(payload).to_bytes(CHECKSUM_BYTES):
            return 0
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in load(payload).items():
            group, _, name = key.partition("/")
            groups[group][name] = value
        self.model.load_state_dict(groups["model"])
        # The fused optimiser reads raw memory, so each moment must have its parameter's layout.
        state = self.optimiser.state_dict()
        for index, parameter in enumerate(self.model.parameters()):
            moments = state["state"][index] = groups[str(index)]
            moments |= {name: torch.empty_like(parameter).copy_(value) for name, value in moments.items() if value.ndim}
        self.optimiser.load_state_dict(state)
        return int(groups["steps"]["done"])
