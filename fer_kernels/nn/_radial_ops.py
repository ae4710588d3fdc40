"""Elementwise ops of the Euclidean radial kernels, with their derivatives."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from fer_kernels.nn.blockwise import ElementwiseOp

# Lower bound of a squared distance, which keeps the derivative of its square root finite.
MIN_SQUARED_DISTANCE = 1e-24


class RadialProfile(Protocol):
    """A radial kernel as a function k of the squared distance.

    Attributes:
        epsilon: Added to the squared distance between unit vectors, so that k is differentiable at distance 0.
    """

    epsilon: float

    def compute_log2(self, squared_distance: Tensor) -> Tensor:
        """Return log2(k) in a new tensor. The base is 2 because `exp2` can be four times as fast as `exp` on a CPU."""

    def compute_log_derivative(self, squared_distance: Tensor) -> Tensor | float:
        """Return the derivative of ln(k) with respect to the squared distance."""

    def evaluate_orthogonal(self) -> float:
        """Return k for orthogonal unit vectors, whose squared distance is 2."""


@dataclass
class SquaredExponential:
    """The profile `exp(-decay_rate d^2)`."""

    decay_rate: float
    epsilon: float = 0.0

    def compute_log2(self, squared_distance: Tensor) -> Tensor:
        return squared_distance * (-self.decay_rate / math.log(2))

    def compute_log_derivative(self, squared_distance: Tensor) -> float:
        return -self.decay_rate

    def evaluate_orthogonal(self) -> float:
        return math.exp(-2 * self.decay_rate)


@dataclass
class Exponential:
    """The profile `exp(-decay_rate d)`. It is not differentiable at d = 0, where its gradient is defined as 0."""

    decay_rate: float
    epsilon: float = 1e-4

    def compute_log2(self, squared_distance: Tensor) -> Tensor:
        return squared_distance.clamp_min(MIN_SQUARED_DISTANCE).sqrt() * (-self.decay_rate / math.log(2))

    def compute_log_derivative(self, squared_distance: Tensor) -> Tensor:
        return squared_distance.rsqrt().nan_to_num_(posinf=0).mul_(-self.decay_rate / 2)

    def evaluate_orthogonal(self) -> float:
        return math.exp(-self.decay_rate * math.sqrt(2 + self.epsilon))


@dataclass
class UnnormalizedRadialOp(ElementwiseOp):
    """`k(x.x - 2 x.w + w.w) + bias`, from the operands `x.w`, `x.x`, `w.w` and `bias`."""

    profile: RadialProfile

    def forward(
        self,
        dot: Tensor,
        patch_squared_norm: Tensor,
        filter_squared_norm: Tensor,
        bias: Tensor,
        out: Tensor | None = None,
    ) -> Tensor:
        squared_distance = self._compute_squared_distance(dot, patch_squared_norm, filter_squared_norm)
        return torch.add(self.profile.compute_log2(squared_distance).exp2_(), bias, out=out)

    def backward(
        self,
        grad_output: Tensor,
        dot: Tensor,
        patch_squared_norm: Tensor,
        filter_squared_norm: Tensor,
        bias: Tensor,
        out: Tensor,
    ) -> tuple[Tensor, ...]:
        squared_distance = self._compute_squared_distance(dot, patch_squared_norm, filter_squared_norm)
        grad_log_kernel = self.profile.compute_log2(squared_distance).exp2_().mul_(grad_output)
        grad_squared_distance = grad_log_kernel.mul_(self.profile.compute_log_derivative(squared_distance))
        torch.mul(grad_squared_distance, -2, out=out)
        return (
            grad_squared_distance.sum_to_size(patch_squared_norm.shape),
            grad_squared_distance.sum_to_size(filter_squared_norm.shape),
            grad_output.sum_to_size(bias.shape),
        )

    @staticmethod
    def _compute_squared_distance(dot: Tensor, patch_squared_norm: Tensor, filter_squared_norm: Tensor) -> Tensor:
        # Rounding errors can make the sum negative.
        return torch.add(filter_squared_norm, dot, alpha=-2).add_(patch_squared_norm).relu_()


@dataclass
class NormalizedRadialOp(ElementwiseOp):
    """`|x| |w| (k - k0) / (1 - k0) + bias`, from the operands `x.w`, `|x|`, `|w|` and `bias`.

    k is evaluated between x and w scaled to unit norm, where `d^2 = 2 - 2 cos`. k0 is its value for orthogonal vectors.
    """

    profile: RadialProfile

    def forward(
        self, dot: Tensor, patch_norm: Tensor, filter_norm: Tensor, bias: Tensor, out: Tensor | None = None
    ) -> Tensor:
        # Writing to `out` also gives the product the output's memory format.
        norm_product = torch.mul(patch_norm, filter_norm, out=out)
        k0 = self.profile.evaluate_orthogonal()
        centered_kernel = self.profile.compute_log2(self._compute_squared_distance(dot / norm_product)).exp2_() - k0
        return torch.addcmul(bias, centered_kernel, norm_product, value=1 / (1 - k0), out=out)

    def backward(
        self, grad_output: Tensor, dot: Tensor, patch_norm: Tensor, filter_norm: Tensor, bias: Tensor, out: Tensor
    ) -> tuple[Tensor, ...]:
        k0 = self.profile.evaluate_orthogonal()
        norm_product = torch.mul(patch_norm, filter_norm, out=torch.empty_like(dot))
        cosine = dot / norm_product
        squared_distance = self._compute_squared_distance(cosine)
        weighted_kernel = self.profile.compute_log2(squared_distance).exp2_().mul_(grad_output)
        grad_dot = torch.mul(
            weighted_kernel, self.profile.compute_log_derivative(squared_distance) * (-2 / (1 - k0)), out=out
        )
        # The gradient of |x| |w|, times (1 - k0) |x| |w|. Both norms' gradients are sums of this one tensor.
        scaled_grad = weighted_kernel.sub_(grad_output, alpha=k0).addcmul_(grad_dot, cosine, value=k0 - 1)
        scaled_grad.mul_(norm_product)
        grad_patch_norm = scaled_grad.sum_to_size(patch_norm.shape) / (patch_norm * (1 - k0))
        grad_filter_norm = scaled_grad.sum_to_size(filter_norm.shape) / (filter_norm * (1 - k0))
        return grad_patch_norm, grad_filter_norm, grad_output.sum_to_size(bias.shape)

    def _compute_squared_distance(self, cosine: Tensor) -> Tensor:
        squared_distance = torch.rsub(cosine, 2, alpha=2)
        if self.profile.epsilon:
            return squared_distance.relu().add(self.profile.epsilon)
        return squared_distance
