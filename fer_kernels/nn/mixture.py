"""Perez's learned mixture of a Gaussian and a polynomial kernel."""

import math

import torch
from torch import Tensor, nn

from fer_kernels.nn.geometry import Geometry
from fer_kernels.nn.kernel import Kernel
from fer_kernels.nn.polynomial import Polynomial
from fer_kernels.nn.radial import Gaussian


class Mixture(Kernel):
    """The kernel `g Gaussian + (1 - g) Polynomial` on the same weights, with a learned gate `g = sigmoid(logit)`.

    Args:
        degree: The polynomial's degree.
        offset: The initial value of the polynomial's learned offset.
        sigma: The Gaussian's bandwidth.
        logit: The initial value of the gate's logit.
        normalize: Whether both kernels use their normalized forms.

    Raises:
        ValueError: If `logit` is not finite, or `Polynomial` or `Gaussian` rejects its argument.
    """

    def __init__(
        self, degree: int = 3, offset: float = 1.0, sigma: float = 0.9, logit: float = 0.5, normalize: bool = True
    ) -> None:
        super().__init__()
        if not math.isfinite(logit):
            raise ValueError(f"logit must be finite, got {logit!r}")
        self.gaussian = Gaussian(sigma, normalize)
        self.polynomial = Polynomial(degree, offset, normalize=normalize)
        self.logit = nn.Parameter(torch.tensor(float(logit)))

    @property
    def gate(self) -> Tensor:
        """The weight g of the Gaussian term, in (0, 1)."""
        return self.logit.sigmoid()

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
        polynomial = self.polynomial(x, weight, geometry)
        gaussian = self.gaussian(x, weight, geometry)
        gate = geometry.per_filter(self.gate).to(gaussian.dtype)
        return polynomial + gate * (gaussian - polynomial)
