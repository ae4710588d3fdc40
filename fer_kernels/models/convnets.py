"""The convolutional networks of Mahmoudi et al. and of Perez.

Mahmoudi et al. do not publish layer widths, filter sizes or a dropout probability, so those are this project's choices.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

from torch import nn

from fer_kernels.models.dropout import Dropout
from fer_kernels.models.network import Network
from fer_kernels.nn import Kervolution2d

PoolType = Literal["max", "average"]

POOLING_CLASSES = {"max": nn.MaxPool2d, "average": nn.AvgPool2d}
LENET_WIDTHS = (10, 20)
LENET_HIDDEN_UNITS = 320


def _build_conv_blocks(
    channel_counts: Sequence[int], dropout: float, relu: bool, pool_type: PoolType
) -> list[nn.Module]:
    """Build one block of Model-2 for each consecutive pair of `channel_counts`."""
    return [
        nn.Sequential(
            nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1),
            nn.BatchNorm2d(out_channels),
            Dropout(dropout),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
            POOLING_CLASSES[pool_type](kernel_size=2),
        )
        for in_channels, out_channels in itertools.pairwise(channel_counts)
    ]


def _build_body(
    blocks: list[nn.Module], feature_channels: int, input_size: int, hidden_units: int, num_classes: int
) -> nn.Sequential:
    """Append two dense layers to `blocks`, each of which halves the height and width."""
    downsampling_factor = 2 ** len(blocks)
    feature_size = input_size // downsampling_factor
    if feature_size < 1:
        raise ValueError(f"size must be >= {downsampling_factor} for {len(blocks)} blocks, got {input_size}")
    return nn.Sequential(
        *blocks,
        nn.Flatten(),
        nn.Linear(feature_channels * feature_size**2, hidden_units),
        nn.ReLU(),
        nn.Linear(hidden_units, num_classes),
    )


class Model2(Network):
    """Mahmoudi's Model-2: five blocks of convolution, batch norm, dropout, ReLU and pooling, then two dense layers.

    Args:
        num_classes: The number of output logits.
        channels: The number of input channels: 1 for grayscale, 3 for RGB.
        size: The height and width, in pixels, to which images are resized.
        widths: The number of filters in each block.
        hidden: The number of units in the first dense layer.
        dropout: The dropout probability in each block.
        relu: Whether the blocks have a ReLU activation.
        pooling: The type of the pooling layers that `pool_kernel` does not replace.
        standardize_features: Whether to add a batch norm without affine parameters before the dense layers.
            Unnormalized elementwise polynomial pooling needs it: its large constant term otherwise leaves every
            hidden ReLU inactive within a few steps.
        **kwargs: Passed to `Network`.

    Raises:
        ValueError: If `size` is less than `2 ** len(widths)`.
    """

    def __init__(
        self,
        num_classes: int = 7,
        channels: int = 3,
        size: int = 100,
        widths: Sequence[int] = (32, 64, 128, 256, 512),
        hidden: int = 128,
        dropout: float = 0.1,
        relu: bool = True,
        pooling: PoolType = "max",
        standardize_features: bool = False,
        **kwargs: Any,
    ) -> None:
        blocks = _build_conv_blocks([channels, *widths], dropout, relu, pooling)
        if standardize_features:
            blocks[-1].add_module("standardize", nn.BatchNorm2d(widths[-1], affine=False))
        body = _build_body(blocks, widths[-1], size, hidden, num_classes)
        super().__init__(body, channels, size, **kwargs)


class Model1(Model2):
    """Mahmoudi's Model-1: two blocks of Model-2, then two dense layers with 320 hidden units.

    Args:
        num_classes: The number of output logits.
        channels: The number of input channels: 1 for grayscale, 3 for RGB.
        size: The height and width, in pixels, to which images are resized.
        widths: The number of filters in each block.
        hidden: The number of units in the first dense layer.
        **kwargs: Passed to `Model2`.
    """

    def __init__(
        self,
        num_classes: int = 10,
        channels: int = 1,
        size: int = 28,
        widths: Sequence[int] = (16, 32),
        hidden: int = 320,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, channels, size, widths, hidden, **kwargs)


class LeNet(Network):
    """Perez's LeNet: convolutions of 10 and 20 filters, each with ReLU and max pooling, then 320 hidden units.

    As in Perez's code, weights use Glorot uniform initialization, and kervolution layers have no bias and share one
    kernel.

    Args:
        num_classes: The number of output logits.
        channels: The number of input channels: 1 for grayscale, 3 for RGB.
        size: The height and width, in pixels, to which images are resized.
        share_kernels: Whether all kernel layers of one type share their kernel's parameters.
        **kwargs: Passed to `Network`.

    Raises:
        ValueError: If `size` is less than 4.
    """

    def __init__(
        self, num_classes: int = 10, channels: int = 1, size: int = 28, share_kernels: bool = True, **kwargs: Any
    ) -> None:
        blocks: list[nn.Module] = [
            nn.Sequential(
                nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1),
                nn.ReLU(inplace=True),
                nn.MaxPool2d(kernel_size=2),
            )
            for in_channels, out_channels in itertools.pairwise((channels, *LENET_WIDTHS))
        ]
        body = _build_body(blocks, LENET_WIDTHS[-1], size, LENET_HIDDEN_UNITS, num_classes)
        for layer in body.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        super().__init__(body, channels, size, share_kernels=share_kernels, **kwargs)
        for layer in body.modules():
            if isinstance(layer, Kervolution2d):
                layer.bias = None
