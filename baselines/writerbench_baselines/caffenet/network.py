"""CaffeNet for 56 x 56 windows (Fiel and Sablatnig 2015, 3.2), its input windows, and a page's mean activations."""

import copy
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from writerbench_baselines.caffenet.windows import STRIP_HEIGHT, WINDOW_SIZE, LineStrip
from writerbench_baselines.network_training import move_to_device, select_dtype, select_memory_format

FEATURE_COUNT = 4096
MIN_CLASS_COUNT = 1000
FC7_RANK = 256  # pool5 has 256 values at this window size, so a full fc7 adds cost and no accuracy
FC7_INITIAL_BIAS = -1.0
FC7_THRESHOLD = 1.0  # sparser activations make the mean a histogram, which suits chi-square
LOG_SCALE_RANGE = 0.2  # natural logarithm
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def build_convolution_block(
    in_channels: int, out_channels: int, kernel: int, stride: int, groups: int, pool: bool
) -> nn.Sequential:
    """Return one of CaffeNet's five convolution blocks, with batch norm in place of local response normalisation."""
    padding = kernel // 2 if stride == 1 else 0
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, padding, groups=groups, bias=False),
        nn.MaxPool2d(3, 2, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def build_caffenet() -> nn.Sequential:
    """Return CaffeNet's layers up to fc7, without fc7's ReLU."""
    fc7_norm = nn.BatchNorm1d(FEATURE_COUNT)
    nn.init.constant_(fc7_norm.bias, FC7_INITIAL_BIAS)
    layers: dict[str, nn.Module] = {
        "conv1": build_convolution_block(1, 96, kernel=11, stride=4, groups=1, pool=True),
        "conv2": build_convolution_block(96, 256, kernel=5, stride=1, groups=2, pool=True),
        "conv3": build_convolution_block(256, 384, kernel=3, stride=1, groups=1, pool=False),
        "conv4": build_convolution_block(384, 384, kernel=3, stride=1, groups=2, pool=False),
        "conv5": build_convolution_block(384, 256, kernel=3, stride=1, groups=2, pool=True),
        "flatten": nn.Flatten(),
        "fc6": nn.Sequential(
            nn.Linear(256, FEATURE_COUNT, bias=False), nn.BatchNorm1d(FEATURE_COUNT), nn.ReLU(inplace=True)
        ),
        "bottleneck": nn.Linear(FEATURE_COUNT, FC7_RANK, bias=False),
        "fc7": nn.Sequential(nn.Linear(FC7_RANK, FEATURE_COUNT, bias=False), fc7_norm),
    }
    return nn.Sequential(OrderedDict(layers))


def build_classifier_head(writer_count: int) -> nn.Sequential:
    """Return fc8 for `writer_count` classes. Only training uses it."""
    return nn.Sequential(nn.ReLU(), nn.Linear(FEATURE_COUNT, max(MIN_CLASS_COUNT, writer_count)))


def optimise_for_inference(network: nn.Sequential, device: torch.device) -> nn.Module:
    """Return a copy of `network` on `device`, in its fastest dtype, with batch norms folded into preceding layers."""
    folded: Any = copy.deepcopy(network).eval().requires_grad_(False)
    for block in folded[:5]:
        if (block[2].weight >= 0).all():  # a negative scale does not commute with max pooling
            block[0] = nn.utils.fuse_conv_bn_eval(block[0], block.pop(2))
    for block in (folded.fc6, folded.fc7):
        block[0] = nn.utils.fuse_linear_bn_eval(block[0], block.pop(1))
    return move_to_device(folded, device).to(select_dtype(device))


def extract_windows(
    columns: Tensor, centres: Tensor, scales: Tensor, angles: Tensor | None = None, shifts: Tensor | None = None
) -> Tensor:
    """Return the (N, 1, 56, 56) windows at `centres` of a line strip's `columns`.

    Each is resampled by its entry in `scales`, `angles` (radians) and `shifts` ((x, y) in pixels).
    """
    crops = columns.unfold(0, STRIP_HEIGHT, 1)[centres - STRIP_HEIGHT // 2].unsqueeze(1) / 255
    angles = torch.zeros_like(scales) if angles is None else angles
    x, y = torch.zeros(2, len(scales), device=scales.device) if shifts is None else shifts.T * 2 / STRIP_HEIGHT
    cosine, sine = (function(angles) * scales * WINDOW_SIZE / STRIP_HEIGHT for function in (torch.cos, torch.sin))
    transforms = torch.stack([cosine, -sine, x, sine, cosine, y], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(transforms, [len(centres), 1, WINDOW_SIZE, WINDOW_SIZE], align_corners=False)
    windows = functional.grid_sample(crops, grid, align_corners=False)
    return windows.contiguous(memory_format=select_memory_format(windows.device))


@torch.inference_mode()
def compute_mean_activations(network: nn.Module, strips: list[LineStrip], batch_size: int) -> NDArray[np.floating]:
    """Return the (len(`strips`), 4096) means of the L2-normalised fc7 activations of each strip's windows.

    Consecutive windows use slightly different scales, which reduces the effect of an error in the x-height.
    """
    device = next(network.parameters()).device
    joined, counts = LineStrip.from_strips(strips), np.array([len(strip.window_centres) for strip in strips])
    positions = np.concatenate([np.arange(count) for count in counts])
    scales = np.exp(LOG_SCALE_RANGE * (2 * (positions * GOLDEN_RATIO_CONJUGATE % 1) - 1)).astype(np.float32)
    page_indices = np.repeat(np.arange(len(strips)), counts)
    arrays = joined.columns, joined.window_centres, scales, page_indices
    columns, *per_window = (torch.as_tensor(array, device=device) for array in arrays)
    sums = torch.zeros(len(strips), FEATURE_COUNT, device=device)
    for start in range(0, len(page_indices), batch_size):
        centres, batch_scales, batch_pages = (tensor[start : start + batch_size] for tensor in per_window)
        fc7 = network(extract_windows(columns, centres, batch_scales).to(select_dtype(device))).float()
        fc7.sub_(FC7_THRESHOLD).relu_()
        # One product both normalises the windows and sums them by page.
        sums.addmm_(functional.one_hot(batch_pages, len(strips)).T / fc7.norm(dim=1).clamp(min=1e-6), fc7)
    return sums.cpu().numpy() / np.maximum(counts, 1).astype(np.float32)[:, None]
