"""A small ResNet for 32 x 32 patches."""

from itertools import pairwise
from typing import Any, cast

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

CHANNEL_COUNTS = (16, 32, 64)
FEATURE_COUNT = 64


class ConvBatchNorm(nn.Sequential):
    """A convolution followed by batch norm, which is folded into the weights in evaluation mode."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int) -> None:
        padding = (kernel - stride + 1) // 2
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=False), nn.BatchNorm2d(out_channels)
        )

    def forward(self, values: Tensor, padded: bool = True) -> Tensor:
        """Apply the convolution and the batch norm. In evaluation mode, `padded=False` omits the padding."""
        layer: Any = self[0]
        norm: Any = self[1]
        if self.training:
            return norm(layer(values))
        folded = fuse_conv_bn_weights(
            layer.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        return nn.functional.conv2d(values, *folded, layer.stride, layer.padding if padded else 0)


class ResidualBlock(nn.Module):
    """He et al.'s basic residual block, with a stride of 2."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = ConvBatchNorm(in_channels, out_channels, 3, 2)
        self.second = ConvBatchNorm(out_channels, out_channels, 3, 1)
        self.shortcut = ConvBatchNorm(in_channels, out_channels, 1, 2)

    def forward(self, values: Tensor) -> Tensor:
        """Return the ReLU of the residual branch plus the shortcut, at half the resolution of `values`."""
        return (self.second(self.first(values).relu_()) + self.shortcut(values)).relu_()

    def compute_centre_output(self, values: Tensor) -> Tensor:
        """Return the (N, channels) output whose receptive field is the 7 x 7 `values`, at a quarter of the cost."""
        residual = self.second(self.first(values, padded=False).relu_(), padded=False)
        return (residual + self.shortcut(values[:, :, 3:4, 3:4])).relu_().flatten(1)


def build_resnet() -> nn.Sequential:
    """Return a network from (N, 1, 32, 32) patches to the (N, 64) pooled features that the classifier reads."""
    stem = ConvBatchNorm(1, CHANNEL_COUNTS[0], 4, 2)
    blocks = [ResidualBlock(*channel_counts) for channel_counts in pairwise(CHANNEL_COUNTS)]
    return nn.Sequential(stem, nn.ReLU(inplace=True), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def compute_centre_features(network: nn.Sequential, patches: Tensor) -> tuple[Tensor, Tensor]:
    """Return each block's activations at the centre of `patches`: (N, 128) and (N, 64).

    Their receptive field is smaller than a letter, so they generalise to other scripts better than pooled features.
    """
    feature_map, last_block = network[:3](patches), cast(ResidualBlock, network[3])
    return feature_map[:, :, 3:5, 3:5].flatten(1), last_block.compute_centre_output(feature_map[:, :, 1:, 1:])
