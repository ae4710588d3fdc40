"""Geometries: how each layer type divides its input into patches, and the reductions over a patch that kernels use."""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fer_kernels.nn._polynomial_ops import TiledPowerSumOp

# The number of |x_i - w_i| terms in one chunk of an L1 distance computation.
L1_CHUNK_TERMS = 2**24

IntPair = tuple[int, int]


class Geometry(ABC):
    """Reductions over the patches of a layer's input. Every result broadcasts against the layer's output.

    In every method, `x` has the shape of the layer's batched input and `weight` has the shape of its weight, whose
    first dimension indexes the filters. The output has shape (N, filters, H_out, W_out) in convolution and pooling
    layers, and (N, filters) in dense layers.
    """

    @property
    @abstractmethod
    def fan_in(self) -> int:
        """The number of values in one patch."""

    @abstractmethod
    def dot(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Compute the sum of `x_i * w_i` for each patch and filter.

        Args:
            x: The input, or an elementwise function of it.
            weight: The weight, or an elementwise function of it.
            bias: Added to the sum. A scalar, or of shape (filters,).

        Returns:
            A tensor of the output's shape.
        """

    @abstractmethod
    def patch_sum(self, x: Tensor) -> Tensor:
        """Compute the sum of `x_i` for each patch.

        Args:
            x: The input, or an elementwise function of it.

        Returns:
            A tensor of the output's shape. Its filter dimension has size 1 if all filters read the same patch.
        """

    @abstractmethod
    def l1(self, x: Tensor, weight: Tensor, scale: Tensor | None = None) -> Tensor:
        """Compute the L1 distance, the sum of `|scale * x_i - w_i|`, for each patch and filter.

        Args:
            x: The input, or an elementwise function of it.
            weight: The weight, or an elementwise function of it.
            scale: A factor for each patch, with the shape of a `patch_sum` result. None means 1.

        Returns:
            A tensor of the output's shape.
        """

    def weight_sum(self, weight: Tensor) -> Tensor:
        """Compute the sum of `w_i` for each filter.

        Args:
            weight: The weight, or an elementwise function of it.

        Returns:
            A tensor that broadcasts against the output.
        """
        return self.per_filter(weight.sum(tuple(range(1, weight.ndim))))

    def per_filter(self, values: Tensor) -> Tensor:
        """Reshape per-filter values to broadcast against the output.

        Args:
            values: A scalar, or a tensor of shape (filters,).

        Returns:
            The reshaped values.
        """
        return values.reshape(-1, 1, 1)

    def like_weight(self, values: Tensor, weight: Tensor) -> Tensor:
        """Reshape per-filter values to broadcast against the weight.

        Args:
            values: A scalar, a tensor of shape (filters,), or a `weight_sum` result.
            weight: The layer's weight.

        Returns:
            The values, with trailing dimensions of size 1.
        """
        return values.reshape(*values.shape, *[1] * (weight.ndim - values.ndim))

    def power_sum(self, x: Tensor, weight: Tensor, offset: Tensor, degree: int) -> Tensor:
        """Compute the sum of `(x_i * w_i + offset) ** degree` for each patch and filter.

        The binomial expansion reduces this to one `dot` for each power of x.

        Args:
            x: The input, or an elementwise function of it.
            weight: The weight, or an elementwise function of it.
            offset: A scalar, or a tensor of shape (filters,).
            degree: The exponent, at least 1.

        Returns:
            A tensor of the output's shape.
        """
        filter_offset = self.like_weight(offset, weight)
        result = self.dot(x, weight * (degree * filter_offset ** (degree - 1)), self.fan_in * offset**degree)
        x_power, weight_power = x, weight
        for exponent in range(2, degree + 1):
            x_power, weight_power = x_power * x, weight_power * weight
            coefficient = math.comb(degree, exponent) * filter_offset ** (degree - exponent)
            result = result.add_(self.dot(x_power, weight_power * coefficient))
        return result


def _sum_tensors(terms: Iterable[Tensor]) -> Tensor:
    """Add tensors without the extra pass that the built-in `sum` spends on its initial 0."""
    return functools.reduce(operator.add, terms)


def _expand_bias(bias: Tensor | None, filter_count: int) -> Tensor | None:
    """Expand a scalar or per-filter bias to the contiguous vector that `F.conv2d` expects."""
    return None if bias is None else bias.expand(filter_count).contiguous()


def _iter_window_slices(
    x: Tensor, window_size: IntPair, stride: IntPair, dilation: IntPair = (1, 1)
) -> Iterator[Tensor]:
    """For each position in the window, yield an (N, C, H_out, W_out) view of the input values at that position."""
    height = x.shape[2] - dilation[0] * (window_size[0] - 1)
    width = x.shape[3] - dilation[1] * (window_size[1] - 1)
    for top in range(0, window_size[0] * dilation[0], dilation[0]):
        for left in range(0, window_size[1] * dilation[1], dilation[1]):
            yield x[:, :, top : top + height : stride[0], left : left + width : stride[1]]


def _compute_l1_distances(patches: Tensor, filters: Tensor) -> Tensor:
    """Compute the (..., P, O) distances between (..., P, fan_in) patches and (..., O, fan_in) filters."""
    if torch.compiler.is_compiling():  # ONNX has no cdist operator, and the compiler fuses this expression
        return (patches.unsqueeze(-2) - filters.unsqueeze(-3)).abs().sum(-1)
    compute_dtype = torch.promote_types(filters.dtype, torch.float32)
    return torch.cdist(patches.to(compute_dtype), filters.to(compute_dtype), p=1).to(filters.dtype)


def _run_in_chunks(
    l1_fn: Callable[..., Tensor], terms_per_sample: int, weight: Tensor, *batched_inputs: Tensor
) -> Tensor:
    """Call `l1_fn(weight, *batched_inputs)` on chunks of samples, with activation checkpointing to bound memory."""
    if torch.compiler.is_compiling():
        return l1_fn(weight, *batched_inputs)
    samples_per_chunk = max(1, L1_CHUNK_TERMS // terms_per_sample)
    chunks = zip(*(tensor.split(samples_per_chunk) for tensor in batched_inputs), strict=True)
    return torch.cat([checkpoint(l1_fn, weight, *chunk, use_reentrant=False) for chunk in chunks])


@dataclass
class ConvGeometry(Geometry):
    """A patch is a window across the channels of one group. Weights are (filters, group channels, height, width)."""

    weight_shape: tuple[int, ...]
    stride: IntPair
    padding: IntPair
    dilation: IntPair
    groups: int

    @property
    def fan_in(self) -> int:
        return math.prod(self.weight_shape[1:])

    @property
    def _filters_per_group(self) -> int:
        return self.weight_shape[0] // self.groups

    def dot(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        bias = _expand_bias(bias, len(weight))
        return F.conv2d(x, weight, bias, self.stride, self.padding, self.dilation, self.groups)

    def patch_sum(self, x: Tensor) -> Tensor:
        if self.groups == 1:
            return _sum_tensors(self._iter_padded_slices(x.sum(1, keepdim=True)))
        channel_sums = x.unflatten(1, (self.groups, -1)).sum(2)
        group_sums = _sum_tensors(self._iter_padded_slices(channel_sums))
        return group_sums.repeat_interleave(self._filters_per_group, dim=1)

    def l1(self, x: Tensor, weight: Tensor, scale: Tensor | None = None) -> Tensor:
        batched_inputs = [x]
        if scale is not None:
            batched_inputs.append(scale[:, :: self._filters_per_group])  # one scale per group
        terms_per_sample = weight.numel() * x.shape[2] * x.shape[3]
        return _run_in_chunks(self._compute_chunk_l1, terms_per_sample, weight, *batched_inputs)

    def _compute_chunk_l1(self, weight: Tensor, x: Tensor, scale: Tensor | None = None) -> Tensor:
        patches = torch.stack(list(self._iter_padded_slices(x)), dim=2)
        patches = patches.flatten(1, 2).unflatten(1, (self.groups, -1))  # (N, groups, fan_in, H_out, W_out)
        if scale is not None:
            patches = patches * scale.unsqueeze(2)
        distances = _compute_l1_distances(patches.flatten(3).mT, weight.reshape(self.groups, -1, self.fan_in))
        return distances.mT.flatten(1, 2).unflatten(2, patches.shape[3:])

    def _iter_padded_slices(self, x: Tensor) -> Iterator[Tensor]:
        vertical_padding, horizontal_padding = self.padding
        padded = F.pad(x, (horizontal_padding, horizontal_padding, vertical_padding, vertical_padding))
        window_size = self.weight_shape[2], self.weight_shape[3]
        return _iter_window_slices(padded, window_size, self.stride, self.dilation)


@dataclass
class PoolGeometry(Geometry):
    """A patch is a window within one channel. Weights are (channels, height, width)."""

    window_size: IntPair
    stride: IntPair

    @property
    def fan_in(self) -> int:
        return self.window_size[0] * self.window_size[1]

    def dot(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        bias = _expand_bias(bias, len(weight))
        return F.conv2d(x, weight.unsqueeze(1), bias, self.stride, groups=len(weight))

    def patch_sum(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, self.window_size, self.stride) * self.fan_in

    def l1(self, x: Tensor, weight: Tensor, scale: Tensor | None = None) -> Tensor:
        slice_pairs = self._iter_slice_pairs(x, weight)
        if scale is not None:
            slice_pairs = ((x_slice * scale, weight_slice) for x_slice, weight_slice in slice_pairs)
        return _sum_tensors((x_slice - weight_slice).abs() for x_slice, weight_slice in slice_pairs)

    def weight_sum(self, weight: Tensor) -> Tensor:
        return self._flatten_windows(weight).sum(-1)

    def power_sum(self, x: Tensor, weight: Tensor, offset: Tensor, degree: int) -> Tensor:
        # TiledPowerSumOp needs non-overlapping windows of at least two columns, and the same weights at every location.
        if self.window_size == self.stride and self.window_size[1] > 1 and weight.ndim == 3:
            return TiledPowerSumOp(degree, self.window_size).pool_images(x, weight, offset)
        return super().power_sum(x, weight, offset, degree)

    def _flatten_windows(self, weight: Tensor) -> Tensor:
        """Reshape the weight so that it broadcasts to (channels, H_out, W_out, fan_in)."""
        return weight.reshape(len(weight), 1, 1, self.fan_in)

    def _iter_slice_pairs(self, x: Tensor, weight: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """For each position in the window, yield the input values and the weights at that position."""
        x_slices = _iter_window_slices(x, self.window_size, self.stride)
        return zip(x_slices, self._flatten_windows(weight).unbind(-1), strict=True)


class LocalPoolGeometry(PoolGeometry):
    """Pooling with separate weights at each output location. Weights are (channels, H_out, W_out, height, width)."""

    def dot(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        result = _sum_tensors(x_slice * weight_slice for x_slice, weight_slice in self._iter_slice_pairs(x, weight))
        return result if bias is None else result + self.per_filter(bias)

    def _flatten_windows(self, weight: Tensor) -> Tensor:
        return weight.flatten(3)


@dataclass
class LinearGeometry(Geometry):
    """A patch is one row of an (N, in_features) matrix. Weights are (filters, in_features)."""

    in_features: int

    @property
    def fan_in(self) -> int:
        return self.in_features

    def dot(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(x, weight, None if bias is None else bias.expand(len(weight)))

    def patch_sum(self, x: Tensor) -> Tensor:
        return x.sum(1, keepdim=True)

    def l1(self, x: Tensor, weight: Tensor, scale: Tensor | None = None) -> Tensor:
        if scale is not None:
            x = x * scale
        return _run_in_chunks(lambda filters, rows: _compute_l1_distances(rows, filters), weight.numel(), weight, x)

    def per_filter(self, values: Tensor) -> Tensor:
        return values.reshape(-1)
