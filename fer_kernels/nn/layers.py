"""The three kernel layers. Each combines a kernel with a geometry."""

from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fer_kernels.nn._validation import to_2tuple, validate_choice, validate_int
from fer_kernels.nn.geometry import ConvGeometry, IntPair, LinearGeometry, LocalPoolGeometry, PoolGeometry
from fer_kernels.nn.kernel import Kernel
from fer_kernels.nn.polynomial import Polynomial

PoolWeights = Literal["channel", "shared", "location"]


def _clone_kernel(kernel: Kernel | None, filter_count: int, weight: Tensor) -> Kernel:
    """Validate a layer's `kernel` argument, and return the instance that the layer stores."""
    if kernel is None:
        kernel = Polynomial()
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be a Kernel instance, such as Polynomial(degree=3), got {kernel!r}")
    return kernel.clone_for_layer(filter_count, weight)


def _validate_image_input(input: Tensor, parameter_name: str, expected_channels: int | None) -> None:
    """Raise ValueError unless `input` is an image or a batch of images with the expected number of channels."""
    if input.ndim not in (3, 4):
        raise ValueError(f"expected input of shape (N, C, H, W) or (C, H, W), got {tuple(input.shape)}")
    if expected_channels is not None and input.shape[-3] != expected_channels:
        raise ValueError(f"expected input with {parameter_name}={expected_channels}, got {input.shape[-3]} channels")


class Kervolution2d(nn.Conv2d):
    """A 2D convolution whose dot product is replaced by a kernel function. The bias is added after the kernel.

    All arguments other than `kernel` are those of `torch.nn.Conv2d`.

    Args:
        kernel: The kernel function, which the layer copies unless it is shared. None means `Polynomial()`.

    Raises:
        ValueError: If an argument is out of range.
        TypeError: If `kernel` is not a `Kernel` instance.

    Shape:
        (N, in_channels, H, W) to (N, out_channels, H_out, W_out). The batch dimension is optional.

    Example:
        >>> Kervolution2d(3, 8, 3, padding=1, kernel=Polynomial(degree=3))(torch.rand(2, 3, 10, 10)).shape
        torch.Size([2, 8, 10, 10])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | IntPair,
        stride: int | IntPair = 1,
        padding: str | int | IntPair = 0,
        dilation: int | IntPair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        kernel: Kernel | None = None,
    ) -> None:
        super().__init__(
            validate_int("in_channels", in_channels),
            validate_int("out_channels", out_channels),
            to_2tuple("kernel_size", kernel_size),
            to_2tuple("stride", stride),
            padding if isinstance(padding, str) else to_2tuple("padding", padding, minimum=0),
            to_2tuple("dilation", dilation),
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )
        self.kernel = _clone_kernel(kernel, out_channels, self.weight)

    def _compute_padding(self, axis: int) -> IntPair:
        """Return the padding before and after a spatial axis. As in Conv2d, "same" puts an odd remainder after."""
        if not isinstance(self.padding, str):
            return self.padding[axis], self.padding[axis]
        if self.padding == "valid":
            return 0, 0
        total_padding = self.dilation[axis] * (self.kernel_size[axis] - 1)
        return total_padding // 2, total_padding - total_padding // 2

    def forward(self, input: Tensor) -> Tensor:
        _validate_image_input(input, "in_channels", self.in_channels)
        x = input if input.ndim == 4 else input[None]
        top, bottom = self._compute_padding(0)
        left, right = self._compute_padding(1)
        if self.padding_mode == "zeros" and top == bottom and left == right:
            implicit_padding = top, left  # F.conv2d applies this without copying the input
        else:
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            x = F.pad(x, (left, right, top, bottom), mode)
            implicit_padding = 0, 0
        geometry = ConvGeometry(
            weight_shape=tuple(self.weight.shape),
            stride=(self.stride[0], self.stride[1]),
            padding=implicit_padding,
            dilation=(self.dilation[0], self.dilation[1]),
            groups=self.groups,
        )
        output = self.kernel.forward_with_bias(x, self.weight, geometry, self.bias)
        return output if input.ndim == 4 else output[0]


class KernelPool2d(nn.Module):
    """Learnable pooling: a kernel function of each window and learned weights.

    The weights are initialized to those of average pooling. The layer has no bias.

    Args:
        channels: The number of input channels. With `weights="shared"`, None accepts any number.
        kernel_size: The window size.
        stride: The window stride. None means `kernel_size`.
        padding: The zero padding on each side.
        kernel: The kernel function, which the layer copies unless it is shared. None means `Polynomial()`.
        weights: One window of weights per `"channel"`, one `"shared"` by all channels, or one per channel and output
            `"location"`.
        input_size: The input's height and width. Required with `weights="location"`.
        ceil_mode: Whether to keep partial windows at the right and bottom edges, as in MaxPool2d.
        device: The device of the parameters.
        dtype: The dtype of the parameters.

    Raises:
        ValueError: If an argument is out of range, or `weights="location"` is given without `input_size`.
        TypeError: If `kernel` is not a `Kernel` instance.

    Shape:
        (N, channels, H, W) to (N, channels, H_out, W_out). The batch dimension is optional.

    Example:
        >>> KernelPool2d(8, 2)(torch.rand(2, 8, 10, 10)).shape
        torch.Size([2, 8, 5, 5])
    """

    def __init__(
        self,
        channels: int | None,
        kernel_size: int | IntPair = 2,
        stride: int | IntPair | None = None,
        padding: int | IntPair = 0,
        *,
        kernel: Kernel | None = None,
        weights: PoolWeights = "channel",
        input_size: int | IntPair | None = None,
        ceil_mode: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        validate_choice("weights", weights, get_args(PoolWeights))
        accepts_any_channels = channels is None and weights == "shared"
        self.channels = None if accepts_any_channels else validate_int("channels", channels)
        self.kernel_size = to_2tuple("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else to_2tuple("stride", stride)
        self.padding = to_2tuple("padding", padding, minimum=0)
        self.weights = weights
        self.ceil_mode = ceil_mode
        self.input_size = None

        filter_count = 1 if self.channels is None or weights == "shared" else self.channels
        location_shape = []
        if weights == "location":
            if input_size is None:
                raise ValueError("weights='location' requires input_size=(height, width), got input_size=None")
            self.input_size = to_2tuple("input_size", input_size)
            location_shape = [self._compute_output_length(axis, length) for axis, length in enumerate(self.input_size)]
        weight_shape = filter_count, *location_shape, *self.kernel_size
        self.weight = nn.Parameter(torch.empty(weight_shape, device=device, dtype=dtype))
        self.kernel = _clone_kernel(kernel, filter_count, self.weight)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weights to those of average pooling."""
        nn.init.constant_(self.weight, 1 / (self.kernel_size[0] * self.kernel_size[1]))

    def _compute_output_length(self, axis: int, input_length: int) -> int:
        """Return the number of windows along a spatial axis, by the same rule as MaxPool2d."""
        stride, padding = self.stride[axis], self.padding[axis]
        max_window_start = input_length + 2 * padding - self.kernel_size[axis]
        if self.ceil_mode:
            max_window_start += stride - 1
        window_count = max_window_start // stride + 1
        if self.ceil_mode and (window_count - 1) * stride >= input_length + padding:
            window_count -= 1  # the last window would contain only padding
        if window_count < 1:
            raise ValueError(
                f"kernel_size={self.kernel_size} exceeds the input length {input_length} with padding={self.padding}; "
                "reduce kernel_size or use a larger input"
            )
        return window_count

    def _compute_padding(self, axis: int, input_length: int) -> IntPair:
        """Return the padding before and after a spatial axis. The latter extends to the end of the last window."""
        last_window_start = (self._compute_output_length(axis, input_length) - 1) * self.stride[axis]
        last_window_end = last_window_start + self.kernel_size[axis]
        return self.padding[axis], max(0, last_window_end - input_length - self.padding[axis])

    def forward(self, input: Tensor) -> Tensor:
        _validate_image_input(input, "channels", self.channels)
        x = input if input.ndim == 4 else input[None]
        _, channels, height, width = x.shape
        if self.input_size not in (None, (height, width)):
            raise ValueError(f"expected input with input_size={self.input_size}, got {(height, width)}")
        padding = *self._compute_padding(1, width), *self._compute_padding(0, height)
        if any(padding):
            x = F.pad(x, padding)
        geometry_class = LocalPoolGeometry if self.weights == "location" else PoolGeometry
        weight = self.weight.expand(channels, -1, -1) if self.weights == "shared" else self.weight
        output = self.kernel.forward_with_bias(x, weight, geometry_class(self.kernel_size, self.stride), bias=None)
        return output if input.ndim == 4 else output[0]

    def extra_repr(self) -> str:
        return (
            f"{self.channels}, kernel_size={self.kernel_size}, stride={self.stride}, "
            f"padding={self.padding}, weights={self.weights!r}"
        )


class KernelLinear(nn.Linear):
    """A dense layer whose dot product is replaced by a kernel function. The bias is added after the kernel.

    All arguments other than `kernel` are those of `torch.nn.Linear`.

    Args:
        kernel: The kernel function, which the layer copies unless it is shared. None means `Polynomial()`.

    Raises:
        ValueError: If `in_features` or `out_features` is not a positive integer.
        TypeError: If `kernel` is not a `Kernel` instance.

    Shape:
        (..., in_features) to (..., out_features).

    Example:
        >>> KernelLinear(16, 4)(torch.rand(2, 5, 16)).shape
        torch.Size([2, 5, 4])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        kernel: Kernel | None = None,
    ) -> None:
        super().__init__(
            validate_int("in_features", in_features), validate_int("out_features", out_features), bias, device, dtype
        )
        self.kernel = _clone_kernel(kernel, out_features, self.weight)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 0 or input.shape[-1] != self.in_features:
            raise ValueError(f"expected input with in_features={self.in_features}, got shape {tuple(input.shape)}")
        rows = input.reshape(-1, self.in_features)
        output = self.kernel.forward_with_bias(rows, self.weight, LinearGeometry(self.in_features), self.bias)
        return output.reshape(*input.shape[:-1], self.out_features)
