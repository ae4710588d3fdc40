"""The polynomial kernel."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fer_kernels.nn._polynomial_ops import ClippedPowerOp, PowerOp
from fer_kernels.nn._validation import validate_int, validate_positive
from fer_kernels.nn.geometry import Geometry
from fer_kernels.nn.kernel import Kernel, add_bias

# The value of `x.w` at which the normalized form saturates, while the offset has its initial value.
DOT_CLIP_LIMIT = 6.0
# The elementwise form has no single base to clip, so it clips `x / degree` to this magnitude.
INPUT_CLIP_LIMIT = 10.0
# Lower bound of the offset relative to its initial value. Softplus alone can underflow to 0.
MIN_OFFSET_SCALE = 1e-6


class Polynomial(Kernel):
    """The kernel `(x.w + c)^n`, or with `elementwise` the sum of `(x_i w_i + c)^n` published by Mahmoudi et al.

    The normalized form divides the product by n and subtracts the output for a zero input, so that it is initially
    close to `x.w` for any degree. It also clips outliers, which keeps the activations of stacked layers finite.

    Args:
        degree: The exponent n.
        offset: The initial value of c, which is learned and stays positive.
        elementwise: Whether to apply the exponent to each term instead of the sum.
        normalize: Whether to use the normalized form instead of the equation above.

    Raises:
        ValueError: If `degree` is not a positive integer, or `offset` is not finite and positive.

    Example:
        >>> from fer_kernels.nn import KernelLinear
        >>> KernelLinear(8, 4, kernel=Polynomial(degree=2))(torch.zeros(5, 8)).shape
        torch.Size([5, 4])
    """

    takes_bias = True

    def __init__(self, degree: int = 3, offset: float = 1.0, elementwise: bool = False, normalize: bool = True) -> None:
        super().__init__()
        self.degree = validate_int("degree", degree)
        self.initial_offset = validate_positive("offset", offset)
        self.elementwise = elementwise
        self.normalize = normalize
        self.raw_offset = nn.Parameter(torch.zeros(()))

    @property
    def offset(self) -> Tensor:
        """The current value of c."""
        scale = F.softplus(self.raw_offset, beta=math.log(2))  # equals 1 at raw_offset = 0
        return self.initial_offset * scale.clamp_min(MIN_OFFSET_SCALE)

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry, bias: Tensor | None = None) -> Tensor:
        degree, offset = self.degree, self.offset
        is_clipped = self.normalize and degree > 1
        output_bias = offset.new_zeros(1) if bias is None else bias
        if self.normalize:
            term_count = geometry.fan_in if self.elementwise else 1
            output_bias = output_bias - term_count * offset**degree

        if self.elementwise:
            if is_clipped:
                x = F.hardtanh(x, -INPUT_CLIP_LIMIT * degree, INPUT_CLIP_LIMIT * degree)
            if self.normalize:
                weight = weight / degree
            response = geometry.power_sum(x, weight, offset, degree)
            if bias is None and not self.normalize:
                return response
            return add_bias(response, geometry, output_bias)

        if is_clipped:
            op = ClippedPowerOp(degree, limit=self.initial_offset + DOT_CLIP_LIMIT / degree)
            return op(geometry.dot(x, weight, degree * offset), geometry.per_filter(output_bias))
        return PowerOp(degree)(geometry.dot(x, weight, offset), geometry.per_filter(output_bias))

    def extra_repr(self) -> str:
        return (
            f"degree={self.degree}, offset={self.initial_offset}, "
            f"elementwise={self.elementwise}, normalize={self.normalize}"
        )
