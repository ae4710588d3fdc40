"""Elementwise ops of the polynomial kernel, with their derivatives."""

import functools
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fer_kernels.nn.blockwise import ElementwiseOp

# Above this exponent, `Tensor.pow` is many times slower than repeated multiplication.
MAX_FAST_POW_EXPONENT = 3


def _compute_power(base: Tensor, exponent: int) -> Tensor:
    """Return `base ** exponent` in a new tensor, using exponentiation by squaring."""
    if exponent <= MAX_FAST_POW_EXPONENT:
        return base.pow(exponent)
    result = _compute_power(base * base, exponent // 2)
    if exponent % 2:
        result.mul_(base)
    return result


@dataclass
class PowerOp(ElementwiseOp):
    """`input ** degree + bias`."""

    degree: int

    def forward(self, input: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.add(_compute_power(input, self.degree), bias, out=out)

    def backward(self, grad_output: Tensor, input: Tensor, bias: Tensor, out: Tensor) -> tuple[Tensor]:
        derivative = _compute_power(input, self.degree - 1).mul_(self.degree)
        torch.mul(derivative, grad_output, out=out)
        return (grad_output.sum_to_size(bias.shape),)


@dataclass
class ClippedPowerOp(ElementwiseOp):
    """`clip(input / degree, -limit, limit) ** degree + bias`."""

    degree: int
    limit: float

    def forward(self, input: Tensor, bias: Tensor, out: Tensor | None = None) -> Tensor:
        base = F.hardtanh(input * (1 / self.degree), -self.limit, self.limit, inplace=out is not None)
        return torch.add(_compute_power(base, self.degree), bias, out=out)

    def backward(self, grad_output: Tensor, input: Tensor, bias: Tensor, out: Tensor) -> tuple[Tensor]:
        base = input * (1 / self.degree)
        grad_unclipped = _compute_power(base, self.degree - 1).mul_(grad_output)
        torch.ops.aten.hardtanh_backward.grad_input(grad_unclipped, base, -self.limit, self.limit, grad_input=out)
        return (grad_output.sum_to_size(bias.shape),)


@dataclass
class TiledPowerSumOp(ElementwiseOp):
    """The sum of `(x * weight + offset) ** degree` over non-overlapping windows.

    Each input value is multiplied by exactly one weight, so direct evaluation takes fewer passes over memory than the
    binomial expansion. The op's input is a batch of strips of shape (window height, W, C), each one row of windows.
    `weight` and `offset` have the shape of one strip.
    """

    degree: int
    window_size: tuple[int, int]
    can_overwrite_input = False  # the strips may be a view of the layer's input

    def pool_images(self, x: Tensor, weight: Tensor, offset: Tensor) -> Tensor:
        """Apply the op to images. Rows and columns that do not fill a window are dropped.

        Args:
            x: Images of shape (N, C, H, W).
            weight: Weights of shape (C, window height, window width).
            offset: Offsets of shape (C,), or a scalar.

        Returns:
            A tensor of shape (N, C, H // window height, W // window width).
        """
        window_height, window_width = self.window_size
        output_height, extra_rows = x.shape[2] // window_height, x.shape[2] % window_height
        output_width, extra_columns = x.shape[3] // window_width, x.shape[3] % window_width
        x = x.permute(0, 2, 3, 1)
        if extra_rows or extra_columns:
            x = F.pad(x, (0, 0, 0, -extra_columns, 0, -extra_rows))
        strip_weight = weight.permute(1, 2, 0).repeat(1, output_width, 1)
        strips = x.contiguous().view(-1, *strip_weight.shape)
        pooled = self(strips, strip_weight, offset.expand_as(strip_weight).contiguous())
        return pooled.view(x.shape[0], output_height, output_width, x.shape[3]).permute(0, 3, 1, 2)

    def allocate_output(self, input: Tensor) -> Tensor:
        strip_count, _, width, channels = input.shape
        return input.new_empty((strip_count, 1, width // self.window_size[1], channels))

    def forward(self, input: Tensor, weight: Tensor, offset: Tensor, out: Tensor | None = None) -> Tensor:
        terms = _compute_power(torch.addcmul(offset, input, weight), self.degree)
        column_sums = functools.reduce(torch.add, terms.split(1, dim=1))
        *leading_columns, last_column = column_sums.unflatten(2, (-1, self.window_size[1])).unbind(3)
        return torch.add(functools.reduce(torch.add, leading_columns), last_column, out=out)

    def backward(
        self, grad_output: Tensor, input: Tensor, weight: Tensor, offset: Tensor, out: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Repeat each window's gradient for every column of the window.
        repeated_grad = torch.cat([grad_output * self.degree] * self.window_size[1], dim=3)
        repeated_grad = repeated_grad.reshape(len(input), 1, *input.shape[2:])
        grad_base = _compute_power(torch.addcmul(offset, input, weight), self.degree - 1).mul_(repeated_grad)
        torch.mul(grad_base, weight, out=out)
        grad_offset = grad_base.sum(0)
        grad_weight = grad_base.mul_(input).sum(0)
        return grad_weight, grad_offset
