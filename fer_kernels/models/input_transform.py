"""The first stage of every network: channel conversion, resizing and standardization."""

import torch
from torch import Tensor, nn

# ITU-R BT.601 weights of red, green and blue.
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
# Added to an image's variance, so that a constant image does not cause a division by zero.
VARIANCE_EPSILON = 1e-4


def _build_resize_matrix(source_size: int, target_size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Build the (target_size, source_size) matrix of an antialiased bilinear resize along one axis.

    Resizing by matrix product gives the same result in torch and in ONNX Runtime.
    """
    scale = source_size / target_size
    target_centers = (torch.arange(target_size, device=device, dtype=dtype) + 0.5) * scale
    source_centers = torch.arange(source_size, device=device, dtype=dtype) + 0.5
    distances = (source_centers - target_centers[:, None]).abs()
    weights = (1 - distances / max(scale, 1)).clamp_min(0)
    return weights / weights.sum(1, keepdim=True)


class InputTransform(nn.Module):
    """Converts images to the channel count, size and value range that a network expects.

    Args:
        channels: The number of output channels: 1 for grayscale, 3 for RGB.
        size: The output height and width in pixels.
        standardize: Whether to scale each image to mean 0 and standard deviation 1.

    Raises:
        ValueError: If `channels` is not 1 or 3.

    Shape:
        (N, 1 or 3, H, W) with values in [0, 1] to (N, channels, size, size) in `channels_last` memory format.
    """

    def __init__(self, channels: int, size: int, standardize: bool) -> None:
        super().__init__()
        if channels not in (1, 3):
            raise ValueError(f"channels must be 1 or 3, got {channels!r}")
        self.channels = channels
        self.size = size
        self.standardize = standardize

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            x = images
            if x.shape[1] == 3 and self.channels == 1:
                x = x[:, :1] * LUMA_WEIGHTS[0] + x[:, 1:2] * LUMA_WEIGHTS[1] + x[:, 2:] * LUMA_WEIGHTS[2]
            if x.shape[2:] != (self.size, self.size):
                x = _build_resize_matrix(x.shape[2], self.size, x.device, x.dtype) @ x
                x = x @ _build_resize_matrix(x.shape[3], self.size, x.device, x.dtype).T
            if self.standardize:
                x = x - x.mean((1, 2, 3), keepdim=True)
                variance = x.square().mean((1, 2, 3), keepdim=True)
                x = x / (variance + VARIANCE_EPSILON).sqrt()
            return x.expand(-1, self.channels, -1, -1).contiguous(memory_format=torch.channels_last)

    def extra_repr(self) -> str:
        return f"channels={self.channels}, size={self.size}, standardize={self.standardize}"
