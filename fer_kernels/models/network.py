"""The base class of all networks."""

import torch
from torch import Tensor, nn

from fer_kernels.models.input_transform import InputTransform
from fer_kernels.nn import Kernel, kernelize
from fer_kernels.nn.convert import LayerType, Placement
from fer_kernels.nn.layers import PoolWeights


class Network(nn.Module):
    """An image classifier: an input transform, then a body whose standard layers can be replaced by kernel layers.

    Args:
        body: A module of standard layers, which is modified in place. Its last Linear layer outputs the logits.
        channels: The number of input channels: 1 for grayscale, 3 for RGB.
        size: The height and width, in pixels, to which images are resized.
        standardize: Whether to scale each image to mean 0 and standard deviation 1.
        conv_kernel: The kernel for convolution layers. None keeps the standard layers.
        conv_where: Which convolution layers to replace.
        pool_kernel: The kernel for pooling layers. None keeps the standard layers.
        pool_where: Which pooling layers to replace.
        pool_weights: Whether pooling weights are per channel, shared by all channels, or per channel and location.
        dense_kernel: The kernel for dense layers. None keeps the standard layers.
        dense_where: Which dense layers to replace.
        share_kernels: Whether all kernel layers of one type share their kernel's parameters.

    Raises:
        ValueError: If `channels` is not 1 or 3, or a kernel is given for a layer type that `body` does not contain.
    """

    def __init__(
        self,
        body: nn.Module,
        channels: int,
        size: int,
        standardize: bool = False,
        conv_kernel: Kernel | None = None,
        conv_where: Placement = "everywhere",
        pool_kernel: Kernel | None = None,
        pool_where: Placement = "everywhere",
        pool_weights: PoolWeights = "channel",
        dense_kernel: Kernel | None = None,
        dense_where: Placement = "everywhere",
        share_kernels: bool = False,
    ) -> None:
        super().__init__()
        self.input_transform = InputTransform(channels, size, standardize)
        conversions: list[tuple[LayerType, Kernel | None, Placement]] = [
            ("pool", pool_kernel, pool_where),
            ("conv", conv_kernel, conv_where),
            ("dense", dense_kernel, dense_where),
        ]
        example = torch.zeros(1, channels, size, size)
        for layer_type, kernel, placement in conversions:
            if kernel is None:
                continue
            if share_kernels:
                kernel = kernel.shared()
            kernelize(body, kernel, layer_type, placement, weights=pool_weights, example=example)
        self.body = body
        for layer in body.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)

    @property
    def head_name(self) -> str:
        """The module name of the last Linear layer, which has one output per class."""
        linear_names = [name for name, layer in self.named_modules() if isinstance(layer, nn.Linear)]
        return linear_names[-1]

    def forward(self, images: Tensor) -> Tensor:
        """Classify a batch of images.

        Args:
            images: A tensor of shape (N, 1 or 3, H, W) with values in [0, 1].

        Returns:
            Logits of shape (N, num_classes).
        """
        return self.body(self.input_transform(images))
