"""Radial kernels, which decrease with the distance between a patch x and a filter w.

The unnormalized forms are `k(d)`. They underflow to 0 in a layer with a large fan-in, where every distance is large.
The normalized forms are

    |x| |w| (k(d) - k(d0)) / (1 - k(d0))

where d is the distance between x and w scaled to unit norm, and d0 is the distance between orthogonal unit vectors.
Like `x.w`, this is 0 for an orthogonal patch and `|x| |w|` for a parallel one. The norms preserve the input's magnitude
through pooling layers, and keep logits from being confined to the range of k.
"""

import math

import torch
from torch import Tensor

from fer_kernels.nn._radial_ops import (
    Exponential,
    NormalizedRadialOp,
    RadialProfile,
    SquaredExponential,
    UnnormalizedRadialOp,
)
from fer_kernels.nn._validation import validate_positive
from fer_kernels.nn.geometry import Geometry
from fer_kernels.nn.kernel import Kernel

# Lower bound of a squared norm, which keeps the gradient of its square root finite. It is applied with a clamp, because
# the ONNX exporter removes the addition of so small a constant.
MIN_SQUARED_NORM = 1e-12


def _upcast_half(x: Tensor) -> Tensor:
    """Convert float16 to float32, because squares overflow float16."""
    return x.float() if x.dtype == torch.float16 else x


def _compute_squared_norms(x: Tensor, weight: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor]:
    """Return the squared L2 norms of the patches and of the filters."""
    return geometry.patch_sum(_upcast_half(x).square()), geometry.weight_sum(_upcast_half(weight).square())


def _compute_norms(x: Tensor, weight: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor]:
    """Return the L2 norms of the patches and of the filters."""
    patch_squared_norm, filter_squared_norm = _compute_squared_norms(x, weight, geometry)
    return patch_squared_norm.clamp_min(MIN_SQUARED_NORM).sqrt(), filter_squared_norm.clamp_min(MIN_SQUARED_NORM).sqrt()


class _EuclideanKernel(Kernel):
    """Base class of kernels of the Euclidean distance. `d^2 = x.x - 2 x.w + w.w` avoids materializing the patches."""

    takes_bias = True
    normalize: bool

    def _build_profile(self) -> RadialProfile:
        raise NotImplementedError

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry, bias: Tensor | None = None) -> Tensor:
        dot = geometry.dot(x, weight)
        output_bias = geometry.per_filter(weight.new_zeros(1) if bias is None else bias)
        profile = self._build_profile()
        if self.normalize:
            norms = _compute_norms(x, weight, geometry)
            response = NormalizedRadialOp(profile)(_upcast_half(dot), *norms, output_bias)
        else:
            squared_norms = _compute_squared_norms(x, weight, geometry)
            response = UnnormalizedRadialOp(profile)(_upcast_half(dot), *squared_norms, output_bias)
        return response.to(dot.dtype)


class Gaussian(_EuclideanKernel):
    """The kernel `exp(-d^2 / (2 sigma^2))` of the Euclidean distance d.

    Args:
        sigma: The bandwidth.
        normalize: Whether to use the normalized form instead of the equation above.

    Raises:
        ValueError: If `sigma` is not finite and positive.
    """

    def __init__(self, sigma: float = 0.9, normalize: bool = True) -> None:
        super().__init__()
        self.sigma = validate_positive("sigma", sigma)
        self.normalize = normalize

    def _build_profile(self) -> RadialProfile:
        return SquaredExponential(0.5 / self.sigma**2)

    def extra_repr(self) -> str:
        return f"sigma={self.sigma}, normalize={self.normalize}"


class Laplacian(_EuclideanKernel):
    """The kernel `exp(-alpha d)` of the Euclidean distance d. Its gradient at d = 0 is defined as 0.

    Args:
        alpha: The decay rate.
        normalize: Whether to use the normalized form instead of the equation above.

    Raises:
        ValueError: If `alpha` is not finite and positive.
    """

    def __init__(self, alpha: float = 1.0, normalize: bool = True) -> None:
        super().__init__()
        self.alpha = validate_positive("alpha", alpha)
        self.normalize = normalize

    def _build_profile(self) -> RadialProfile:
        return Exponential(self.alpha)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, normalize={self.normalize}"


class Abel(Kernel):
    """The kernel `exp(-alpha d)` of the L1 distance d. It is slow, because no matrix product computes that distance.

    The L1 distance between orthogonal unit vectors is not constant, so the normalized form subtracts the kernel of the
    negated filter instead: `|x| |w| (k(x, w) - k(x, -w))` between unit vectors, with d divided by `sqrt(fan_in)`.

    Args:
        alpha: The decay rate.
        normalize: Whether to use the normalized form.

    Raises:
        ValueError: If `alpha` is not finite and positive.
    """

    def __init__(self, alpha: float = 1.0, normalize: bool = True) -> None:
        super().__init__()
        self.alpha = validate_positive("alpha", alpha)
        self.normalize = normalize

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
        if not self.normalize:
            return torch.exp(-self.alpha * geometry.l1(x, weight))
        patch_norm, filter_norm = _compute_norms(x, weight, geometry)
        unit_weight = _upcast_half(weight) / geometry.like_weight(filter_norm, weight)
        negated_weight = -unit_weight
        decay_rate = self.alpha / math.sqrt(geometry.fan_in)
        response = torch.exp(-decay_rate * geometry.l1(x, unit_weight, 1 / patch_norm))
        negated_response = torch.exp(-decay_rate * geometry.l1(x, negated_weight, 1 / patch_norm))
        return ((response - negated_response) * patch_norm * filter_norm).to(x.dtype)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, normalize={self.normalize}"
